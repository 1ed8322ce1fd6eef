#include "runtime/recorded_builder.h"

#include <utility>

#include "backends/isolated/wire.h"

namespace npu::runtime {

ir::ValueId RecordedBuilder::add_input(const ir::Value& value) {
  return perform({Call::Kind::kInput, value});
}

ir::ValueId RecordedBuilder::add_constant(const ir::Value& value, const void* data, int64_t size) {
  return perform({Call::Kind::kConstant, value},
                 {static_cast<const std::byte*>(data), static_cast<size_t>(size)});
}

ir::ValueId RecordedBuilder::add_tensor(const ir::Value& value) {
  return perform({Call::Kind::kTensor, value});
}

void RecordedBuilder::add_operator(std::string_view name, std::span<const uint32_t> inputs,
                                   std::span<const uint32_t> outputs, const Options& attributes) {
  perform({.kind = Call::Kind::kOperator,
           .name = std::string(name),
           .inputs = {inputs.begin(), inputs.end()},
           .outputs = {outputs.begin(), outputs.end()},
           .attributes = attributes});
}

ir::ValueId RecordedBuilder::perform(Call call, std::span<const std::byte> data) {
  // Room first, so that a call is either done and recorded, or neither.
  if (calls_.size() == calls_.capacity()) calls_.reserve(2 * calls_.size() + 1);
  ir::ValueId id = ir::kAbsent;
  switch (call.kind) {
    case Call::Kind::kInput:
      id = builder_.add_input(call.value);
      break;
    case Call::Kind::kConstant:
      id = builder_.add_constant(call.value, data.data(), std::ssize(data));
      call.value.data = builder_.value(id).data;
      break;
    case Call::Kind::kTensor:
      id = builder_.add_tensor(call.value);
      break;
    case Call::Kind::kOperator:
      builder_.add_operator(call.name, call.inputs, call.outputs, call.attributes);
      break;
  }
  calls_.push_back(std::move(call));
  return id;
}

Source RecordedBuilder::source(std::span<const uint32_t> outputs) const {
  const auto write_calls = [this, outputs] {
    MessageWriter message;
    message(calls_, std::vector(outputs.begin(), outputs.end()));
    return Buffer::copy_of(message.bytes().data(), std::ssize(message.bytes()));
  };
  return {.read = write_calls, .build = [this, outputs] { return builder_.finish(outputs); }};
}

ir::Model RecordedBuilder::replay(const Buffer& bytes) {
  MessageReader message(bytes.bytes());
  RecordedBuilder again;
  for (Call& call : message.read<std::vector<Call>>()) {
    const ir::Constant data = call.value.data;
    again.perform(std::move(call), data ? data->bytes() : std::span<const std::byte>());
  }
  return again.builder_.finish(message.read<std::vector<uint32_t>>());
}

}  // namespace npu::runtime
