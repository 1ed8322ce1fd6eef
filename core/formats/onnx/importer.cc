#include "formats/onnx/importer.h"

#include <unordered_set>

#include "base/printable.h"
#include "formats/onnx/scope.h"
#include "formats/onnx/tensor.h"

namespace npu::onnx {
namespace {

ir::Shape declared_shape(const proto::Declared& declared) {
  if (!declared.dimensions) return ir::Shape::unranked();
  const ir::Shape shape(*declared.dimensions);
  ir::check_size(shape);
  return shape;
}

// The runtime reports an option that does not fit; here it is only passed over.
ir::Shape input_shape(const proto::Declared& input, const formats::Request& request) {
  ir::Shape shape = declared_shape(input);
  const std::string prefix = cat(printable(input.name), "=");
  for (const std::string& text : request.shapes) {
    if (!text.starts_with(prefix)) continue;
    const auto given = parse_integers(text.substr(prefix.size()));
    if (!given || !ir::compatible(ir::Shape(*given), shape)) continue;
    shape = ir::merge(ir::Shape(*given), shape);
  }
  return shape;
}

void add_input(Scope& scope, const proto::Declared& input, const formats::Request& request) {
  Draft& draft = scope.draft();
  Type type = Type::kNone;
  try {
    require_support(input.other_kind.empty(), "it reads ", input.other_kind);
    type = element_type(input.type);
  } catch (const Error& error) {
    return scope.define_refused(input.name, draft.add_input({}), error.detail());
  }
  const Id id = draft.name(draft.add_input({type, input_shape(input, request)}), input.name, {});
  scope.define_unnamed(input.name, {Emitter(draft, {"Cast"}).cast(id, computed_type(type)), type});
}

Id finish_output(Draft& draft, const proto::Declared& declared, const Operand& output) {
  if (output.form == Form::kClassNames) return draft.name(output.id, declared.name, {"Identity"});
  if (output.form != Form::kTensor) {
    return draft.name(
        draft.add_opaque(
            {"output"}, output.parts, 1,
            cat(quote(declared.name), " is ",
                output.is_sequence() ? "a sequence that is empty or of a length unknown at load"
                                     : "an empty optional",
                ", and only tensors can leave a graph"))[0],
        declared.name, {});
  }
  const Type type = draft.value(output.id).type;
  if (type == Type::kNone) return output.id;
  const Type wanted = declared.type == 0 ? output.source_type : element_type(declared.type);
  require(computed_type(wanted) == type, "the output ", quote(declared.name), " is declared as ",
          wanted, ", and computed as ", output.source_type);
  return draft.name(Emitter(draft, {"Cast"}).cast(output.id, wanted), declared.name, {"Identity"});
}

}  // namespace

ir::Model import_model(std::string_view bytes, const formats::Request& request) {
  if (!request.signature.empty()) {
    fail(ErrorKind::kInvalidArgument, "an ONNX model has no signatures, so none named ",
         quote(request.signature));
  }
  const proto::Model file = proto::parse_model(bytes);
  require(file.graph.has_value(), "it is a truncated ONNX model, or not a model: it has no graph");
  const proto::Graph& graph = *file.graph;
  Library library(file, request);
  Draft draft(request);
  Scope scope(library, draft, file.opsets);

  // Old exporters list every weight among the inputs.
  std::unordered_set<std::string_view> weights;
  for (const proto::Tensor& tensor : graph.initializers) weights.insert(tensor.name);
  for (const auto& tensor : graph.sparse_initializers) weights.insert(tensor.values.name);
  std::vector<const proto::Declared*> inputs;
  for (const proto::Declared& input : graph.inputs) {
    if (!weights.contains(input.name)) add_input(scope, *inputs.emplace_back(&input), request);
  }

  const std::vector<Operand> results = scope.read(graph);
  Ids outputs;
  std::vector<const proto::Declared*> declared;
  for (size_t index = 0; index < results.size(); ++index) {
    const Operand& result = results[index];
    const proto::Declared& output = graph.outputs[index];
    // A list whose length is known gives an output for each item.
    const bool is_list = result.form == Form::kList && !result.parts.empty();
    if (!is_list) outputs.push_back(finish_output(draft, output, result));
    for (size_t item = 0; is_list && item < result.parts.size(); ++item) {
      const std::string name = cat(output.name, ".", item);
      outputs.push_back(finish_output(draft, {.name = name, .type = output.type},
                                      {result.parts[item], result.source_type}));
    }
    declared.resize(outputs.size(), is_list ? nullptr : &output);
  }
  ir::Model model{.graph = draft.finish(outputs), .is_onnx = true};
  model.declarations.resize(model.graph.values.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    const auto& names = inputs[index]->dimension_names;
    model.declarations[model.graph.inputs[index]].dimension_names = {names.begin(), names.end()};
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (declared[index] != nullptr)
      model.declarations[outputs[index]].shape = declared_shape(*declared[index]);
    model.declarations[outputs[index]].is_output = true;
  }
  return model;
}

}  // namespace npu::onnx
