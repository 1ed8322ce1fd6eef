#include "formats/formats.h"

#include <string_view>

#include "base/lookalikes.h"
#include "base/printable.h"
#include "formats/nir/importer.h"
#include "formats/onnx/importer.h"
#include "formats/onnx/proto.h"
#include "formats/tflite/importer.h"

namespace npu::formats {
namespace {

ir::Model import_by_format(const Buffer& bytes, const Request& request) {
  if ((request.dt || request.reset) && !nir::has_magic(bytes.bytes())) {
    fail(ErrorKind::kInvalidArgument, R"(the options "dt" and "reset" are for NIR graphs alone)");
  }
  if (tflite::has_magic(bytes.bytes())) return tflite::import_model(bytes.bytes(), request);
  const std::string_view text(bytes.data<char>(), bytes.size());
  if (onnx::proto::opens_like_model(text)) return onnx::import_model(text, request);
  if (nir::has_magic(bytes.bytes())) return nir::import_model(bytes.bytes(), request);

  require(bytes.size() > 0, "it is empty");
  require(!text.starts_with("\x89HDF"), "it is an HDF5 file whose signature is damaged");
  refuse_lookalike(text);
  require(bytes.size() >= 8, "it is truncated or not a model: it has only ",
          counted(bytes.size(), "byte"));
  require_support(text.substr(4, 4) != "ORTM",
                  "it is in ONNX Runtime's own format; load the .onnx file that it was made from");
  fail(ErrorKind::kInvalidModel, "it is not a TFLite, ONNX or NIR model: its ", bytes.size(),
       " bytes have neither the identifier \"TFL3\" nor the start of an ONNX or HDF5 file");
}

void make_names_printable(ir::Graph& graph) {
  for (ir::Value& value : graph.values) value.name = printable(value.name);
  for (ir::Node& node : graph.nodes) {
    node.source.op = printable(node.source.op);
    for (ir::Graph& subgraph : node.subgraphs) make_names_printable(subgraph);
  }
}

}  // namespace

ir::Model import_model(const Buffer& bytes, const Request& request) {
  ir::Model model = import_by_format(bytes, request);
  // This comes last, since an importer joins tensors by their exact names.
  make_names_printable(model.graph);
  for (ir::Declaration& declared : model.declarations) declared.alias = printable(declared.alias);
  return model;
}

}  // namespace npu::formats
