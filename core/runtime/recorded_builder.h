#pragma once

#include <string>
#include <vector>

#include "formats/builder/builder.h"
#include "runtime/compile.h"

namespace npu::runtime {

// A builder that remembers its calls. The IR has no form in bytes, so a worker repeats them.
class RecordedBuilder {
 public:
  ir::ValueId add_input(const ir::Value& value);
  ir::ValueId add_constant(const ir::Value& value, const void* data, int64_t size);
  ir::ValueId add_tensor(const ir::Value& value);
  void add_operator(std::string_view name, std::span<const uint32_t> inputs,
                    std::span<const uint32_t> outputs, const Options& attributes);
  const ir::Value& value(uint32_t id) const { return builder_.value(id); }

  // It borrows this builder and the outputs.
  Source source(std::span<const uint32_t> outputs) const;
  // The model of such a source, from its bytes.
  static ir::Model replay(const Buffer& bytes);

 private:
  struct Call {
    enum class Kind : uint8_t { kInput, kConstant, kTensor, kOperator } kind{};
    ir::Value value;
    std::string name;
    std::vector<uint32_t> inputs;
    std::vector<uint32_t> outputs;
    Options attributes{"attribute"};

    template <class Message>
    friend void fields(Message& message, Call& call) {
      message(call.kind, call.value, call.name, call.inputs, call.outputs, call.attributes);
    }
  };

  ir::ValueId perform(Call call, std::span<const std::byte> data = {});

  builder::Builder builder_;
  std::vector<Call> calls_;
};

}  // namespace npu::runtime
