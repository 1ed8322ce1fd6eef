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

// What a device's library says of a tensor, in its own terms.
struct VendorInfo {
  bool is_present = false;
  float scale = 0;
  int32_t zero_point = 0;
  int64_t type = 0;
  // If not, the value holds it as bytes.
  bool has_named_type = true;
  // If not, any shape with its number of elements would do.
  bool has_shape = false;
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
  bool is_spike_train = false;
  VendorInfo vendor;
  // It means what it does in ir::Declaration.
  std::string vision;
  // Some of its sizes are only what the file says, and a run may give others.
  bool has_unproven_shape = false;

  // 'input 0 "image"'.
  std::string label() const;
  // The shape of `tensor` as this input, in `type`. A misfit is invalid input.
  ir::Shape shape_for(const HostTensor& tensor, ir::Type type) const;
};

// What crosses in a value's place when a job takes and gives real values.
ir::Type real_type(const ir::Value& value);

Port make_port(const ir::Model& model, ir::ValueId id, std::string place);

}  // namespace npu::runtime
