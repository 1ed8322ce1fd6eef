#include <algorithm>

#include "boundary.h"
#include "ir/real.h"

using namespace npu;
using namespace npu::capi;

namespace {

// The descriptor's tensor, when it has `count` elements.
ir::Value value_to_convert(const npu_descriptor* descriptor, size_t count) {
  ir::Value value = to_value(descriptor, false);
  if (!ir::has_real_values(value.type)) {
    fail(ErrorKind::kInvalidArgument, value.type, " does not convert to or from real numbers");
  }
  if (value.quantization.is_per_axis()) {
    ir::Shape& shape = value.shape;
    const int64_t* open = std::find(shape.begin(), shape.end(), ir::kDynamic);
    if (open != shape.end()) {
      const auto axis = static_cast<int>(open - shape.begin());
      shape[axis] = 1;
      shape[axis] = to_size(count) / std::max<int64_t>(shape.elements(), 1);
    }
    if (shape.elements() != to_size(count)) {
      fail(ErrorKind::kInvalidInput,
           "a tensor with a scale for each channel converts only whole: ", value, ", got ", count,
           " elements");
    }
  } else {
    value.shape = {to_size(count)};
  }
  // A device's own zero point may lie outside the type, as when all real values are positive.
  ir::Value checked = value;
  if (ir::is_integer(value.type) &&
      (read_struct(descriptor, "descriptor").flags & NPU_DESCRIPTOR_HAS_RAW) != 0) {
    std::ranges::fill(checked.quantization.zero_points, 0);
  }
  blaming(ErrorKind::kInvalidArgument, [&] { ir::check_value(checked); });
  return value;
}

}  // namespace

const char* npu_type_name(npu_type type) { return ir::type_name(static_cast<ir::Type>(type)); }

npu_status npu_type_from_name(const char* name, npu_type* out_type) {
  return guard([&] {
    const auto type = ir::type_from_name(&NPU_REQUIRED(name));
    if (!type) fail(ErrorKind::kInvalidArgument, quote(name), " is not the name of a type");
    NPU_REQUIRED(out_type) = static_cast<npu_type>(*type);
  });
}

int32_t npu_type_bits(npu_type type) { return ir::bit_width(static_cast<ir::Type>(type)); }

npu_status npu_type_byte_size(npu_type type, const int64_t* shape, int32_t rank, size_t* out_size) {
  return guard([&] {
    const ir::Typespec spec{to_type(type), to_shape(shape, rank)};
    blaming(ErrorKind::kInvalidArgument, [&] { ir::check_size(spec.shape); });
    NPU_REQUIRED(out_size) = spec.byte_size();
  });
}

npu_status npu_quantize(const npu_descriptor* descriptor, const float* real, size_t count,
                        void* out_data, size_t capacity) {
  return guard([&] {
    const ir::Value value = value_to_convert(descriptor, count);
    check_array(real, count, "real");
    check_array(out_data, count, "out_data");
    if (to_size(capacity) < value.byte_size()) {
      fail(ErrorKind::kInvalidArgument, value, " needs ", value.byte_size(),
           " bytes, got a buffer of ", capacity);
    }
    ir::from_real(value, value.quantization, real, 0, value.elements(), out_data);
  });
}

npu_status npu_dequantize(const npu_descriptor* descriptor, const void* data, size_t size,
                          float* out_real, size_t count) {
  return guard([&] {
    const ir::Value value = value_to_convert(descriptor, count);
    check_array(data, count, "data");
    check_array(out_real, count, "out_real");
    if (to_size(size) != value.byte_size()) {
      fail(ErrorKind::kInvalidInput, value, " has ", value.byte_size(), " bytes, got ", size);
    }
    ir::to_real(value, value.quantization, data, 0, value.elements(), out_real);
  });
}
