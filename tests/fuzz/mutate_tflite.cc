// Changes a .tflite file as a tree of objects, so that the mutant passes the verifier.

#include <algorithm>
#include <cstring>
#include <memory>

#include "editable_generated.h"
#include "targets.h"

namespace npu::fuzz {
namespace {

using namespace schema;

// The verifier passes a union that has a type and no value, and Pack would follow its null pointer.
void forget_empty_unions(SubgraphT& graph) {
  const auto forget = [](auto& choice) {
    if (choice.value == nullptr) choice.Reset();
  };
  for (const auto& op : graph.operators) {
    forget(op->options);
    forget(op->more_options);
  }
  for (const auto& tensor : graph.tensors) {
    if (!tensor->sparsity) continue;
    for (const auto& dimension : tensor->sparsity->dimensions) {
      forget(dimension->segments);
      forget(dimension->indices);
    }
  }
}

std::unique_ptr<ModelT> unpack(std::string_view file) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(file.data());
  flatbuffers::Verifier verifier(bytes, file.size(), 64, 4096);
  if (file.size() < 8 || !VerifyModelBuffer(verifier)) return nullptr;
  auto model = UnPackModel(bytes);
  const auto is_hollow = [](const auto& graph) {
    return graph->tensors.empty() || graph->operators.empty();
  };
  if (model->subgraphs.empty() || model->codes.empty() ||
      std::any_of(model->subgraphs.begin(), model->subgraphs.end(), is_hollow)) {
    return nullptr;
  }
  for (const auto& graph : model->subgraphs) forget_empty_unions(*graph);
  return model;
}

size_t width_of(ElementType type) {
  constexpr size_t kWidths[] = {4, 2, 4, 1, 8, 1, 1, 2, 8, 1, 8, 16, 8, 1, 1, 4, 2, 1, 2};
  const auto index = static_cast<size_t>(type);
  return index < std::size(kWidths) ? kWidths[index] : 1;
}

std::vector<int64_t> widened(const std::vector<int32_t>& list) {
  return {list.begin(), list.end()};
}

class TfliteMutation {
 public:
  TfliteMutation(ModelT& model, Dice& dice)
      : model_(model),
        dice_(dice),
        graph_(*dice.pick(model.subgraphs)),
        op_(*dice.pick(graph_.operators)),
        tensor_(*dice.pick(graph_.tensors)) {}

  // The likelier ones appear more than once.
  void apply() {
    using Self = TfliteMutation;
    const auto change =
        dice_.one_of({&Self::resize_everywhere, &Self::resize_everywhere, &Self::resize_everywhere,
                      &Self::reshape, &Self::reshape, &Self::retype, &Self::requantize,
                      &Self::requantize, &Self::change_contents, &Self::change_contents,
                      &Self::change_contents, &Self::switch_source, &Self::dynamic_shape,
                      &Self::rewire, &Self::change_code, &Self::change_rare_parts});
    (this->*change)();
  }

  // One of the donor's operators, with its own tensors, reads one of ours.
  void graft(ModelT& donor) {
    SubgraphT& other = *donor.subgraphs[0];
    std::unique_ptr<OperatorT> op = std::move(dice_.pick(other.operators));
    if (op->code_index >= donor.codes.size() || op->inputs.empty()) return;
    model_.codes.push_back(std::move(donor.codes[op->code_index]));
    op->code_index = model_.codes.size() - 1;
    for (std::vector<int32_t>* ids : {&op->inputs, &op->outputs}) {
      for (int32_t& id : *ids) {
        if (id < 0 || id >= std::ssize(other.tensors) || !other.tensors[id]) continue;
        if (ids == &op->inputs && &id == ids->data() && !graph_.outputs.empty()) {
          id = dice_.pick(graph_.outputs);
          continue;
        }
        id = adopt(std::move(other.tensors[id]), donor);
        if (ids == &op->inputs && !contents_of(*graph_.tensors[id])) graph_.inputs.push_back(id);
      }
    }
    graph_.outputs = op->outputs;
    graph_.operators.push_back(std::move(op));
    model_.signatures.clear();
  }

 private:
  int32_t adopt(std::unique_ptr<TensorT> tensor, ModelT& donor) {
    if (tensor->buffer < donor.buffers.size()) {
      store(*tensor, donor.buffers[tensor->buffer]->data);
    }
    graph_.tensors.push_back(std::move(tensor));
    return static_cast<int32_t>(graph_.tensors.size() - 1);
  }

  void store(TensorT& tensor, std::vector<uint8_t> bytes) {
    tensor.buffer = model_.buffers.size();
    model_.buffers.emplace_back(std::make_unique<BufferT>())->data = std::move(bytes);
  }

  std::vector<uint8_t>* contents_of(const TensorT& tensor) {
    if (tensor.buffer >= model_.buffers.size()) return nullptr;
    std::vector<uint8_t>& data = model_.buffers[tensor.buffer]->data;
    return data.empty() ? nullptr : &data;
  }

  // Makes what depends on a tensor's type and shape agree with them again.
  void refit(TensorT& tensor) {
    const int64_t count = storable_elements(widened(tensor.shape));
    if (count < 0 || tensor.sparsity) return;
    if (std::vector<uint8_t>* data = contents_of(tensor)) {
      std::string bytes(data->begin(), data->end());
      stretch(bytes, count * width_of(tensor.type));
      data->assign(bytes.begin(), bytes.end());
    }
    QuantizationT* scales = tensor.quantization.get();
    if (scales == nullptr || scales->scales.size() < 2) return;
    const size_t axis = tensor.shape.size() == 1 ? 0 : scales->axis;
    if (axis >= tensor.shape.size() || count == 0) return;
    scales->scales.resize(tensor.shape[axis], float{scales->scales[0]});
    scales->zero_points.resize(tensor.shape[axis]);
  }

  void change_list(std::vector<int32_t>& list) {
    std::vector<int64_t> wide = widened(list);
    dice_.change_list(wide);
    list.assign(wide.begin(), wide.end());
  }

  void resize_everywhere() {
    if (tensor_.shape.empty()) return reshape();
    const int32_t old = dice_.pick(tensor_.shape);
    const auto size = static_cast<int32_t>(dice_.dimension());
    for (const auto& tensor : graph_.tensors) {
      if (old == 1 && tensor.get() != &tensor_) continue;
      std::replace(tensor->shape.begin(), tensor->shape.end(), old, size);
      refit(*tensor);
    }
  }

  void reshape() {
    const std::vector<int32_t> old = tensor_.shape;
    change_list(tensor_.shape);
    // An empty tensor may be huge along its other axes, and still cost nothing to run.
    if (!tensor_.shape.empty() && dice_.one_in(6)) dice_.pick(tensor_.shape) = 0;
    refit(tensor_);
    if (dice_.one_in(2)) return;
    for (const auto& tensor : graph_.tensors) {
      if (tensor->shape == old) tensor->shape = tensor_.shape;
      refit(*tensor);
    }
  }

  void retype() {
    using Type = ElementType;
    const Type old = tensor_.type;
    const Type type =
        dice_.one_in(3)
            ? static_cast<Type>(dice_.below(24))
            : dice_.one_of({Type::F32, Type::S8, Type::U8, Type::S16, Type::S32, Type::S64});
    const bool is_everywhere = !dice_.one_in(3);
    for (const auto& tensor : graph_.tensors) {
      if (tensor.get() != &tensor_ && !(is_everywhere && tensor->type == old)) continue;
      tensor->type = type;
      refit(*tensor);
    }
  }

  void requantize() {
    if (!tensor_.quantization) tensor_.quantization = std::make_unique<QuantizationT>();
    QuantizationT& quantization = *tensor_.quantization;
    if (quantization.scales.empty()) quantization.scales = {0.5};
    if (quantization.zero_points.empty()) quantization.zero_points = {0};
    if (dice_.one_in(2)) {
      dice_.pick(quantization.scales) = dice_.real();
    } else if (dice_.one_in(2)) {
      dice_.pick(quantization.zero_points) = dice_.integer();
    } else if (dice_.one_in(3)) {
      tensor_.quantization.reset();
    } else {
      quantization.axis = static_cast<int32_t>(dice_.below(tensor_.shape.size()));
      quantization.scales.push_back(0.25);
      refit(tensor_);
    }
  }

  void change_contents() {
    for (int attempt = 0; attempt < 4; ++attempt) {
      const TensorT& tensor = *dice_.pick(graph_.tensors);
      if (std::vector<uint8_t>* data = contents_of(tensor)) {
        return dice_.change_element({reinterpret_cast<char*>(data->data()), data->size()},
                                    width_of(tensor.type), tensor.type == ElementType::F32);
      }
    }
    reshape();
  }

  // A constant becomes an input, or an input a constant.
  void switch_source() {
    if (op_.inputs.empty()) return;
    const int32_t id = dice_.pick(op_.inputs);
    if (id < 0 || id >= std::ssize(graph_.tensors)) return;
    TensorT& tensor = *graph_.tensors[id];
    if (contents_of(tensor) != nullptr) {
      tensor.buffer = 0;
      graph_.inputs.push_back(id);
    } else if (std::erase(graph_.inputs, id) > 0) {
      std::vector<uint8_t> element(width_of(tensor.type));
      element[0] = dice_.below(3);
      store(tensor, element);
      refit(tensor);
    }
    model_.signatures.clear();
  }

  void dynamic_shape() {
    tensor_.dynamic_shape = tensor_.shape;
    for (int32_t& size : tensor_.dynamic_shape) size = dice_.one_in(2) ? -1 : size;
  }

  void rewire() {
    std::vector<int32_t>& ids = *dice_.one_of(
        {&op_.inputs, &op_.inputs, &op_.inputs, &op_.outputs, &graph_.inputs, &graph_.outputs});
    const auto id = static_cast<int32_t>(dice_.between(-1, std::ssize(graph_.tensors) - 1));
    if (ids.empty() || dice_.one_in(4)) return ids.push_back(id);
    if (dice_.one_in(4)) return ids.pop_back();
    dice_.pick(ids) = id;
  }

  void change_code() {
    OperatorCodeT& code = *dice_.pick(model_.codes);
    code.short_code = 0;
    code.code = static_cast<Builtin>(dice_.below(static_cast<int>(Builtin::STABLEHLO_LOGISTIC)));
  }

  void change_indices(IndicesUnion& indices) {
    const auto change = [&](auto* list) {
      if (list == nullptr) return;
      std::vector<int64_t> wide(list->values.begin(), list->values.end());
      dice_.change_list(wide);
      list->values.assign(wide.begin(), wide.end());
    };
    change(indices.AsS32Indices());
    change(indices.AsU16Indices());
    change(indices.AsU8Indices());
  }

  void change_sparsity(SparsityT& sparsity) {
    if (sparsity.dimensions.empty() || dice_.one_in(3)) {
      return change_list(dice_.one_in(2) ? sparsity.traversal_order : sparsity.block_axes);
    }
    SparseDimensionT& dimension = *dice_.pick(sparsity.dimensions);
    if (dimension.compressed) {
      return change_indices(dice_.one_in(2) ? dimension.segments : dimension.indices);
    }
    dimension.dense_size = static_cast<int32_t>(dice_.integer_for(dimension.dense_size));
  }

  void change_rare_parts() {
    if (tensor_.sparsity) return change_sparsity(*tensor_.sparsity);
    if (auto* options = op_.options.AsReshapeOptions()) return change_list(options->shape);
    if (auto* options = op_.options.AsSqueezeOptions()) return change_list(options->axes);
    if (!op_.custom_options.empty()) {
      std::vector<uint8_t>& bytes = op_.custom_options;
      return dice_.change_element({reinterpret_cast<char*>(bytes.data()), bytes.size()},
                                  dice_.one_of({1, 4}), dice_.one_in(4));
    }
    if (dice_.one_in(4)) return op_.options.Reset();
    if (dice_.one_in(3)) return change_list(op_.intermediates);
    tensor_.is_variable = !tensor_.is_variable;
  }

  ModelT& model_;
  Dice& dice_;
  SubgraphT& graph_;
  OperatorT& op_;
  TensorT& tensor_;
};

// Works on the packed table, whatever its kind. A field with less than four bytes to itself is a
// flag or an enum.
void change_option(uint8_t* file, Dice& dice) {
  const auto* subgraphs = GetModel(file)->subgraphs();
  const auto* operators = subgraphs->Get(dice.below(subgraphs->size()))->operators();
  const void* options = operators->Get(dice.below(operators->size()))->options();
  if (options == nullptr) return;
  const auto* layout = reinterpret_cast<const uint16_t*>(
      static_cast<const flatbuffers::Table*>(options)->GetVTable());
  const std::span<const uint16_t> offsets(layout + 2, layout[0] / 2 - 2);
  const uint16_t offset = offsets.empty() ? 0 : dice.pick(offsets);
  if (offset == 0) return;
  uint16_t end = layout[1];
  for (const uint16_t other : offsets) end = other > offset ? std::min(end, other) : end;
  char* field = static_cast<char*>(const_cast<void*>(options)) + offset;
  if (end - offset < 4) {
    *field = static_cast<char>(dice.below(dice.one_in(3) ? 7 : 2));
  } else {
    // As a real, a small integer has no exponent.
    dice.change_element({field, 4}, 4, field[3] != 0 && field[3] != -1);
  }
}

}  // namespace

bool mutate_tflite(std::string& file, std::string_view donor, Dice& dice) {
  const std::unique_ptr<ModelT> model = unpack(file);
  if (!model) return false;
  const bool is_for_options = dice.one_in(4);
  if (!is_for_options) {
    const std::unique_ptr<ModelT> other = dice.one_in(12) ? unpack(donor) : nullptr;
    TfliteMutation mutation(*model, dice);
    other ? mutation.graft(*other) : mutation.apply();
  }
  flatbuffers::FlatBufferBuilder builder;
  builder.ForceDefaults(true);
  FinishModelBuffer(builder, Model::Pack(builder, model.get()));
  if (is_for_options) change_option(builder.GetBufferPointer(), dice);
  file.assign(reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize());
  return true;
}

}  // namespace npu::fuzz
