#include "descriptor.h"

#include <cstring>

namespace nif {
namespace {

size_t flat_size(npu_type type, size_t count) {
  const auto length = static_cast<int64_t>(count);
  return byte_size(type, {&length, 1});
}

// A type that has no name is libnoe's number in a .cix, and otherwise nil.
Term type_term(ErlNifEnv* env, const npu_descriptor& descriptor, npu_type type) {
  if (const char* name = npu_type_name(type)) return atom(env, name);
  const bool is_vendors = (descriptor.flags & NPU_DESCRIPTOR_HAS_RAW) != 0;
  return is_vendors ? encode(env, descriptor.vendor_type) : atom(env, "nil");
}

}  // namespace

npu_descriptor Descriptor::view() const {
  // A null shape means "left out", so a scalar's must point somewhere.
  static constexpr int64_t kScalar = 0;
  npu_descriptor descriptor = NPU_INIT(npu_descriptor);
  descriptor.name = name.empty() ? nullptr : name.c_str();
  descriptor.type = type;
  descriptor.rank = -1;
  if (shape) {
    descriptor.rank = static_cast<int32_t>(shape->size());
    descriptor.shape = shape->empty() ? &kScalar : shape->data();
  }
  descriptor.scale = scale;
  descriptor.zero_point = zero_point;
  if (has_raw) descriptor.flags = NPU_DESCRIPTOR_HAS_RAW;
  descriptor.axis = axis;
  descriptor.axis_count = static_cast<uint32_t>(axis_scales.size());
  descriptor.axis_scales = axis_scales.data();
  descriptor.axis_zero_points = axis_zero_points.data();
  descriptor.vision = vision.data();
  descriptor.vision_size = vision.size();
  return descriptor;
}

Descriptor read(ErlNifEnv* env, Term term, As<Descriptor> /*as*/) {
  Descriptor descriptor;
  descriptor.name = field_or<std::string>(env, term, "name", {});
  descriptor.type = field_or<Type>(env, term, "data_type", {}).code;
  if (const auto sizes = decode<std::optional<std::vector<Term>>>(env, field(env, term, "shape"))) {
    auto& shape = descriptor.shape.emplace();
    for (const Term size : *sizes) shape.push_back(read_dimension(env, size));
  }
  descriptor.scale = static_cast<float>(field_or<double>(env, term, "scale", 0));
  descriptor.zero_point = field_or<int32_t>(env, term, "zero_point", 0);
  descriptor.has_raw =
      decode<std::optional<double>>(env, field(env, term, "raw_scale")).has_value();
  if (const auto vision = decode<std::optional<Binary>>(env, field(env, term, "vision"))) {
    descriptor.vision = vision->bytes(env);
  }
  descriptor.axis = field_or<int32_t>(env, term, "axis", 0);
  for (const double scale : field_or<std::vector<double>>(env, term, "axis_scales", {})) {
    descriptor.axis_scales.push_back(static_cast<float>(scale));
  }
  const size_t count = descriptor.axis_scales.size();
  descriptor.axis_zero_points =
      field_or(env, term, "axis_zero_points", std::vector(count, descriptor.zero_point));
  if (descriptor.axis_zero_points.size() != count) {
    throw Failure(NPU_INVALID_ARGUMENT, std::to_string(count) +
                                            " axis_scales need as many axis_zero_points, got " +
                                            std::to_string(descriptor.axis_zero_points.size()));
  }
  return descriptor;
}

Term make_descriptor(ErlNifEnv* env, const npu_descriptor& descriptor) {
  const Term nil = atom(env, "nil");
  const Term shape =
      descriptor.rank < 0
          ? nil
          : encode(env, negative_as_nil({descriptor.shape, static_cast<size_t>(descriptor.rank)}));
  Map map(env);
  map.put("id", descriptor.id)
      .put("name", descriptor.name)
      .put("data_type", type_term(env, descriptor, descriptor.type))
      .put("real_type", type_term(env, descriptor, descriptor.real_type))
      .put("shape", shape)
      .put("size", descriptor.size)
      .put("scale", descriptor.scale)
      .put("zero_point", descriptor.zero_point);
  if ((descriptor.flags & NPU_DESCRIPTOR_HAS_RAW) != 0) {
    map.put("raw_scale", descriptor.raw_scale).put("raw_zero_point", descriptor.raw_zero_point);
  }
  if ((descriptor.flags & NPU_DESCRIPTOR_SPIKE_TRAIN) != 0) map.put("is_spike_train", true);
  if (descriptor.vision_size > 0) {
    map.put("vision", copy_to_binary(env, descriptor.vision, descriptor.vision_size));
  }
  if (descriptor.axis_count > 0) {
    map.put("axis", descriptor.axis)
        .put("axis_scales", std::span(descriptor.axis_scales, descriptor.axis_count))
        .put("axis_zero_points", std::span(descriptor.axis_zero_points, descriptor.axis_count));
  }
  return map.term();
}

Term tensor_quantize(ErlNifEnv* env, const Descriptor& descriptor, Binary real) {
  const auto bytes = real.bytes(env);
  if (bytes.size() % sizeof(float) != 0) {
    throw Failure(NPU_INVALID_INPUT, "real values are f32, of 4 bytes each, got " +
                                         std::to_string(bytes.size()) + " bytes");
  }
  const size_t count = bytes.size() / sizeof(float);
  const void* values = bytes.data();
  std::vector<float> aligned;
  if (count > 0 && reinterpret_cast<uintptr_t>(values) % alignof(float) != 0) {
    aligned.resize(count);
    values = std::memcpy(aligned.data(), values, bytes.size());
  }
  const npu_descriptor view = descriptor.view();
  Buffer data(flat_size(descriptor.type, count));
  check(npu_quantize(&view, static_cast<const float*>(values), count, data.data(), data.size()));
  return data.into_term(env);
}

Term tensor_dequantize(ErlNifEnv* env, const Descriptor& descriptor, Binary data, size_t count) {
  const auto bytes = data.bytes(env);
  const npu_descriptor view = descriptor.view();
  Buffer real(flat_size(NPU_TYPE_F32, count));
  check(npu_dequantize(&view, bytes.data(), bytes.size(), static_cast<float*>(real.data()), count));
  return real.into_term(env);
}

}  // namespace nif
