// What the Nx compiler needs, and ONNX has no name for. Only that compiler writes these, so they
// may change in any release.

#include "formats/onnx/choice.h"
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

void import_dilate(NodeReader& reader) {
  reader.give(reader.compute(ir::kDilate, reader.inputs()));
}

void import_window_reduce(NodeReader& reader) {
  const ir::WindowReduce window{read_choice<ReduceFunction>(reader, "function",
                                                            {{"sum", ReduceFunction::kSum},
                                                             {"product", ReduceFunction::kProduct},
                                                             {"max", ReduceFunction::kMax},
                                                             {"min", ReduceFunction::kMin}}),
                                reader.get_integer("size"), reader.get_integer("stride"),
                                reader.get_integer("dilation")};
  reader.give(reader.compute(
      ir::kWindowReduce, {reader.input(0), reader.integer(reader.get_integer("axis"))}, window));
}

}  // namespace

OperatorRows private_operators() {
  return {
      {"cix_p1.Atan2", "", "Only for the Nx compiler", import_atan2},
      {"cix_p1.Dilate", "", "Only for the Nx compiler", import_dilate},
      {"cix_p1.SignedShiftRight", "", "Only for the Nx compiler", import_signed_shift},
      {"cix_p1.UpdateSlice", "", "Only for the Nx compiler", import_update_slice},
      {"cix_p1.WindowReduce", "axis dilation function size stride", "Only for the Nx compiler",
       import_window_reduce},
  };
}

}  // namespace npu::onnx
