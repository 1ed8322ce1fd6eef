#pragma once

#include <optional>
#include <string>

#include "ir/model.h"

namespace npu::runtime {

// A caller's data. Without a typespec it is raw bytes.
struct HostTensor {
  const void* data = nullptr;
  int64_t size = 0;
  std::optional<ir::Typespec> spec;
};

// An input or an output, as the caller sees it.
struct Port {
  // "input 0", for messages.
  std::string place;
  // The signature's name if there is one, else the tensor's.
  std::string name;
  ir::ValueId id = ir::kAbsent;
  ir::Value value;
  // The shape with its open dimensions at the sizes that the model suggests.
  ir::Shape example;

  // 'input 0 "image"'.
  std::string label() const;
  // The shape of `tensor` as this input, in `type`. A misfit is invalid input.
  ir::Shape shape_for(const HostTensor& tensor, ir::Type type) const;
};

// What crosses in a value's place when a job takes and gives real values.
ir::Type real_type(const ir::Value& value);

Port make_port(const ir::Model& model, ir::ValueId id, std::string place);

}  // namespace npu::runtime
