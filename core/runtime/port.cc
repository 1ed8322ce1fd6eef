#include "runtime/port.h"

#include <algorithm>
#include <utility>

namespace npu::runtime {
namespace {

[[noreturn]] void refuse(const Port& port, ir::Type type, const std::string& got) {
  const ir::Typespec wanted{type, port.value.shape};
  fail(ErrorKind::kInvalidInput, port.label(), " takes ", wanted,
       wanted.shape.is_fixed() ? cat(" (", wanted.byte_size(), " bytes)") : "", ", got ", got);
}

// The size of raw bytes can settle one open dimension.
ir::Shape shape_from_size(const Port& port, ir::Type type, int64_t size) {
  ir::Shape shape = port.value.shape;
  const int64_t* open = std::find(shape.begin(), shape.end(), ir::kDynamic);
  if (!shape.has_rank() || std::count(open, shape.end(), ir::kDynamic) > 1) {
    refuse(port, type,
           cat(size,
               " bytes with no shape; give the shape with the data, or fix it "
               "with the option \"shapes\""));
  }
  if (open == shape.end()) return shape;
  const auto axis = static_cast<int>(open - shape.begin());
  shape[axis] = 1;
  const int64_t slice_bytes = ir::Typespec{type, shape}.byte_size();
  if (size == 0 || slice_bytes == 0 || size % slice_bytes != 0) {
    refuse(port, type, cat(size, " bytes, which is not a positive multiple of ", slice_bytes));
  }
  shape[axis] = size / slice_bytes;
  return shape;
}

}  // namespace

ir::Type real_type(const ir::Value& value) {
  const bool is_narrow_float = ir::is_float(value.type) && ir::bit_width(value.type) < 32;
  return value.is_quantized() || is_narrow_float ? ir::Type::kF32 : value.type;
}

std::string Port::label() const { return name.empty() ? place : cat(place, " ", quote(name)); }

ir::Shape Port::shape_for(const HostTensor& tensor, ir::Type type) const {
  const auto& given = tensor.spec;
  const bool is_as_declared =
      type == value.type && (!given || (given->type == type && given->shape == value.shape));
  if (is_as_declared && tensor.size > 0 && tensor.size == value.byte_size()) return value.shape;

  const bool is_merely_flat = vendor.is_present && !vendor.has_shape;
  if (is_merely_flat && given && given->type == type && given->elements() == value.elements() &&
      given->byte_size() == tensor.size) {
    return value.shape;
  }
  // Nx has no type for booleans, and its masks are u8.
  const auto* bytes = static_cast<const uint8_t*>(tensor.data);
  const bool is_mask =
      given && given->type == ir::Type::kU8 && type == ir::Type::kPred &&
      given->byte_size() == tensor.size &&
      std::all_of(bytes, bytes + tensor.size, [](uint8_t byte) { return byte <= 1; });
  if (given && ((given->type != type && !is_mask) || !given->shape.is_fixed() ||
                !ir::compatible(given->shape, value.shape))) {
    refuse(*this, type, to_text(*given));
  }
  const ir::Typespec spec{type, given ? given->shape : shape_from_size(*this, type, tensor.size)};
  blaming(ErrorKind::kInvalidInput, [&] { ir::check_size(spec.shape); });
  if (spec.byte_size() != tensor.size) {
    refuse(*this, type, cat(tensor.size, " bytes", given ? cat(" for ", spec) : ""));
  }
  return spec.shape;
}

Port make_port(const ir::Model& model, ir::ValueId id, std::string place) {
  const ir::Declaration declared =
      id < std::ssize(model.declarations) ? model.declarations[id] : ir::Declaration{};
  Port port{std::move(place), declared.alias, id, model.graph.values[id], {}};
  port.value.data = nullptr;
  port.is_spike_train = declared.is_spike_train;
  port.vision = declared.vision;
  if (port.name.empty()) port.name = port.value.name;

  // An exporter that marked some dimensions open knew the others, perhaps better than our rules.
  ir::Shape& shape = port.value.shape;
  if ((!declared.shape.is_fixed() || declared.is_inferred) &&
      ir::compatible(shape, declared.shape)) {
    port.has_unproven_shape = ir::merge(shape, declared.shape) != shape;
    shape = ir::merge(shape, declared.shape);
    ir::check_value(port.value);
  }
  port.example = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_suggested = declared.example.rank() == shape.rank();
    port.example[axis] = ir::merge(shape[axis], is_suggested ? declared.example[axis] : 1);
  }
  return port;
}

}  // namespace npu::runtime
