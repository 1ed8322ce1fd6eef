// What the Nx compiler needs, and ONNX has no name for. Only that compiler writes these, so they
// may change in any release.

#include "formats/onnx/operators.h"
#include "ir/ops/indexing.h"

namespace npu::onnx {
namespace {

void import_atan2(NodeReader& reader) {
  reader.give(reader.binary(BinaryFunction::kAtan2, reader.input(0), reader.input(1)));
}

void import_signed_shift(NodeReader& reader) {
  reader.give(reader.binary(BinaryFunction::kShiftRight, reader.input(0), reader.input(1)));
}

void import_update_slice(NodeReader& reader) {
  reader.give(
      reader.compute(ir::kUpdateSlice, {reader.input(0), reader.input(1), reader.input(2)}));
}

}  // namespace

OperatorRows private_operators() {
  return {
      {"cix_p1.Atan2", "", "Only for the Nx compiler", import_atan2},
      {"cix_p1.SignedShiftRight", "", "Only for the Nx compiler", import_signed_shift},
      {"cix_p1.UpdateSlice", "", "Only for the Nx compiler", import_update_slice},
  };
}

}  // namespace npu::onnx
