#include <fstream>
#include <iomanip>
#include <span>

#include "device.h"

namespace test_delegate {
namespace {

template <class Numbers>
void write_list(std::ostream& out, const char* key, const Numbers& numbers) {
  out << ", " << std::quoted(key) << ": [";
  const char* separator = "";
  for (const auto number : numbers) {
    out << separator << +number;
    separator = ", ";
  }
  out << "]";
}

std::span<const uint8_t> bytes_at(const void* data, size_t size) {
  return {static_cast<const uint8_t*>(data), data == nullptr ? 0 : size};
}

void write_tensor(std::ostream& out, const tfl::Tensor& tensor) {
  out << "{\"type\": " << tensor.type;
  // LiteRT's temporaries have no name.
  if (tensor.type != tfl::kNoType && tensor.name != nullptr) {
    out << ", \"name\": " << std::quoted(tensor.name) << ", \"bytes\": " << tensor.bytes
        << ", \"allocation\": " << static_cast<int>(tensor.allocation_type)
        << ", \"scale\": " << tensor.scale << ", \"zero_point\": " << tensor.zero_point
        << ", \"handle\": " << tensor.buffer_handle;
    write_list(out, "dims", *tensor.dims);
    const bool is_constant = tensor.allocation_type == tfl::Allocation::kConstant;
    write_list(out, "data", bytes_at(tensor.data, is_constant ? tensor.bytes : 0));
  }
  if (tensor.scheme == tfl::Scheme::kAffine) {
    out << ", \"axis\": " << tensor.quantization->axis;
    write_list(out, "scales", *tensor.quantization->scales);
    write_list(out, "zero_points", *tensor.quantization->zero_points);
  }
  out << "}";
}

void write_node(std::ostream& out, const Device& device, tfl::Context* context, int index) {
  tfl::Node* node = nullptr;
  tfl::Registration* registration = nullptr;
  context->get_node(context, index, &node, &registration);
  out << "{\"index\": " << index << ", \"code\": " << registration->builtin_code
      << ", \"version\": " << registration->version;
  write_list(out, "inputs", *node->inputs);
  write_list(out, "outputs", *node->outputs);
  // The structs do not say how long they are.
  const size_t length = std::stoul("0" + device.option("dump_bytes"));
  write_list(out, "parameters", bytes_at(node->builtin_data, length));
  write_list(out, "custom", bytes_at(node->custom_initial_data, node->custom_initial_data_size));
  out << "}";
}

}  // namespace

void dump(const Device& device, tfl::Context* context) {
  std::ofstream out(device.option("dump"));
  out << std::setprecision(9) << "{\"tensors\": [";
  for (size_t index = 0; index < context->tensors_size; ++index) {
    out << (index == 0 ? "" : ", ");
    write_tensor(out, context->tensors[index]);
  }
  out << "], \"nodes\": [";
  tfl::IntArray* plan = nullptr;
  context->get_execution_plan(context, &plan);
  for (int position = 0; position < plan->size; ++position) {
    out << (position == 0 ? "" : ", ");
    write_node(out, device, context, plan->begin()[position]);
  }
  out << "], \"options\": {";
  for (const auto& [key, value] : device.options) {
    out << (key == device.options.begin()->first ? "" : ", ") << std::quoted(key) << ": "
        << std::quoted(value);
  }
  out << "}";
  const char* data = nullptr;
  size_t size = 0;
  context->get_metadata(context, "OfflineMemoryAllocation", &data, &size);
  write_list(out, "metadata", bytes_at(data, size));
  out << "}";
}

}  // namespace test_delegate
