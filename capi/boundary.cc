#include "boundary.h"

#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/limits.h"
#include "base/printable.h"

namespace npu::capi {
namespace {

static_assert(static_cast<int>(ErrorKind::kInvalidArgument) == NPU_INVALID_ARGUMENT &&
              static_cast<int>(ErrorKind::kInternal) == NPU_INTERNAL);
static_assert(static_cast<int>(ir::Type::kPred) == NPU_TYPE_PRED &&
              static_cast<int>(ir::Type::kToken) == NPU_TYPE_TOKEN);

// A key owns it, since exit() would destroy a thread_local object before the host's own exit
// handlers, which may still call us.
thread_local Error* last_error = nullptr;
thread_local const char* last_message = "";

void replace_last_error(Error* error) {
  delete std::exchange(last_error, error);
  last_message = error == nullptr ? "" : error->what();
}

const pthread_key_t kThreadExit = [] {
  pthread_key_t key{};
  pthread_key_create(&key, [](void*) { replace_last_error(nullptr); });
  return key;
}();

// Far more than any struct will grow to: such a size was never set.
constexpr size_t kLargestStruct = 4096;

}  // namespace

size_t stated_size(const void* structure, const char* name) {
  if (structure == nullptr) fail_null(name);
  size_t size = 0;
  std::memcpy(&size, structure, sizeof size);
  if (size < sizeof size || size > kLargestStruct) {
    fail(ErrorKind::kInvalidArgument, name, "->struct_size is ", size,
         "; set it to sizeof the struct, as NPU_INIT does");
  }
  return size;
}

npu_status remember_current_error() noexcept {
  try {
    replace_last_error(new Error(Error::current()));
    pthread_setspecific(kThreadExit, last_error);
    return static_cast<npu_status>(last_error->kind());
  } catch (...) {
    replace_last_error(nullptr);
    last_message = "limit: out of memory";
    return NPU_LIMIT;
  }
}

void fail_null(const char* name) { fail(ErrorKind::kInvalidArgument, name, " is null"); }

void check_array(const void* data, size_t count, const char* name) {
  if (data == nullptr && count > 0) fail_null(name);
}

void check_list(const void* data, size_t count, const char* name) {
  check_array(data, count, name);
  if (to_size(count) > limits::kElements) {
    fail(ErrorKind::kInvalidArgument, name, " cannot have ", count, " elements");
  }
}

void check_flags(uint32_t flags, uint32_t known) {
  if ((flags & ~known) == 0) return;
  fail(ErrorKind::kUnsupported, "the flags ", flags, " are newer than libnpu ", npu_version());
}

int64_t to_size(size_t size) { return static_cast<int64_t>(std::min<uint64_t>(size, INT64_MAX)); }

void read_struct_bytes(const void* from, void* to, size_t known_size, const char* name,
                       std::span<const size_t> short_ends) {
  const size_t size = stated_size(from, name);
  // Half of a pointer would point anywhere.
  if (size < known_size && size % sizeof size != 0 && std::ranges::count(short_ends, size) == 0) {
    fail(ErrorKind::kInvalidArgument, name, "->struct_size is ", size, ", which ends in a member");
  }
  const auto* bytes = static_cast<const char*>(from);
  if (size > known_size &&
      std::any_of(bytes + known_size, bytes + size, [](char b) { return b; })) {
    fail(ErrorKind::kUnsupported, name, " sets fields that are newer than libnpu ", npu_version());
  }
  std::memcpy(to, from, std::min(size, known_size));
}

void write_struct_bytes(const void* from, void* to, size_t known_size, const char* name) {
  const size_t size = stated_size(to, name);
  auto* bytes = static_cast<char*>(to);
  std::memcpy(bytes + sizeof size, static_cast<const char*>(from) + sizeof size,
              std::min(size, known_size) - sizeof size);
  if (size > known_size) std::memset(bytes + known_size, 0, size - known_size);
}

Options to_options(const npu_option* options, size_t count, const char* noun) {
  check_list(options, count, "the array of keys and values");
  Options result(noun);
  for (size_t index = 0; index < count; ++index) {
    if (options[index].key == nullptr || options[index].value == nullptr) {
      fail(ErrorKind::kInvalidArgument, "the key or the value of ", noun, " ", index, " is null");
    }
    result.add(options[index].key, options[index].value);
  }
  return result;
}

ir::Type to_type(npu_type type) {
  if (npu_type_name(type) == nullptr) fail(ErrorKind::kInvalidArgument, type, " is not a type");
  return static_cast<ir::Type>(type);
}

ir::Shape to_shape(const int64_t* dimensions, int32_t rank) {
  if (rank == -1) return ir::Shape::unranked();
  if (rank < 0) fail(ErrorKind::kInvalidArgument, "the rank is ", rank);
  check_array(dimensions, rank, "the shape");
  return ir::Shape(std::span(dimensions, rank));
}

runtime::HostTensor to_tensor(const npu_tensor* tensor, const char* name, bool needs_data) {
  const npu_tensor given = read_struct(tensor, name);
  if (needs_data) check_array(given.data, given.size, "the tensor's data");
  // Braces would also clear the room for a shape, which is slow beside a tiny run.
  runtime::HostTensor result;
  result.data = given.data;
  result.size = to_size(given.size);
  if (given.type != NPU_TYPE_UNSPECIFIED) {
    result.spec = {to_type(given.type), to_shape(given.shape, given.rank)};
  }
  return result;
}

ir::Value to_value(const npu_descriptor* descriptor, bool null_is_scalar) {
  const npu_descriptor given = read_struct(descriptor, "descriptor");
  check_flags(given.flags,
              NPU_DESCRIPTOR_HAS_RAW | NPU_DESCRIPTOR_SPIKE_TRAIN | NPU_DESCRIPTOR_UNPROVEN_SHAPE);
  ir::Value value;
  if (given.name != nullptr) value.name = printable(given.name);
  if (given.type != NPU_TYPE_UNSPECIFIED) value.type = to_type(given.type);
  if (given.shape != nullptr || given.rank != 0 || null_is_scalar) {
    value.shape = to_shape(given.shape, given.rank);
  }

  ir::Quantization& quantization = value.quantization;
  if (given.axis_count > 0) {
    check_list(given.axis_scales, given.axis_count, "axis_scales");
    quantization.scales.assign(given.axis_scales, given.axis_scales + given.axis_count);
    quantization.zero_points.assign(given.axis_count, given.zero_point);
    if (given.axis_zero_points != nullptr) {
      std::copy_n(given.axis_zero_points, given.axis_count, quantization.zero_points.begin());
    }
    if (quantization.is_per_axis()) {
      quantization.axis = given.axis + (given.axis < 0 ? std::max(value.shape.rank(), 0) : 0);
    }
  } else if (given.scale != 0 || given.zero_point != 0) {
    // This is how descriptors show floats, so it must be accepted back.
    const bool is_plain = value.is_present() && !ir::is_integer(value.type) && given.scale == 1 &&
                          given.zero_point == 0;
    if (!is_plain) quantization = ir::Quantization::per_tensor(given.scale, given.zero_point);
  }
  return value;
}

npu_descriptor to_descriptor(const ir::Value& value, const std::string& name, uint32_t id) {
  npu_descriptor descriptor{
      .name = name.c_str(),
      .id = id,
      .type = static_cast<npu_type>(value.type),
      .rank = value.shape.rank(),
      .real_type = static_cast<npu_type>(runtime::real_type(value)),
      .shape = value.shape.begin(),
      .size = static_cast<size_t>(value.byte_size()),
  };
  if (value.quantization.is_per_axis()) {
    descriptor.axis = value.quantization.axis;
    descriptor.axis_count = static_cast<uint32_t>(value.quantization.scales.size());
    descriptor.axis_scales = value.quantization.scales.data();
    descriptor.axis_zero_points = value.quantization.zero_points.data();
  } else {
    descriptor.scale = value.scale();
    descriptor.zero_point = value.zero_point();
  }
  return descriptor;
}

npu_descriptor to_descriptor(const runtime::Port& port) {
  npu_descriptor descriptor = to_descriptor(port.value, port.name, port.id);
  if (port.is_spike_train) descriptor.flags |= NPU_DESCRIPTOR_SPIKE_TRAIN;
  if (port.has_unproven_shape) descriptor.flags |= NPU_DESCRIPTOR_UNPROVEN_SHAPE;
  if (port.vendor.is_present) descriptor.flags |= NPU_DESCRIPTOR_HAS_RAW;
  descriptor.vision = port.vision.empty() ? nullptr : port.vision.data();
  descriptor.vision_size = port.vision.size();
  descriptor.raw_scale = port.vendor.scale;
  descriptor.raw_zero_point = port.vendor.zero_point;
  if (!port.vendor.has_named_type) {
    descriptor.type = descriptor.real_type = NPU_TYPE_UNSPECIFIED;
    descriptor.vendor_type = static_cast<uint32_t>(port.vendor.type);
  }
  return descriptor;
}

runtime::Source memory_source(const void* data, size_t size) {
  check_array(data, size, "data");
  // The copy is aligned, and cannot change between being verified and being read.
  return {.read = [=] { return Buffer::copy_of(data, to_size(size)); }};
}

}  // namespace npu::capi

const char* npu_version() { return NPU_VERSION_TEXT; }

const char* npu_status_name(npu_status status) {
  return status == NPU_OK ? "ok" : npu::kind_name(static_cast<npu::ErrorKind>(status));
}

const char* npu_last_error() { return npu::capi::last_message; }

int32_t npu_last_errno() {
  return npu::capi::last_error ? npu::capi::last_error->system_error() : 0;
}
