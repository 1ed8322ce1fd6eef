#include "base/buffer.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/pages.h"

namespace npu {
namespace {

// Large buffers bypass malloc, which would keep their pages after they are freed. Not under
// AddressSanitizer, which watches only malloc's bounds.
#ifdef __SANITIZE_ADDRESS__
constexpr int64_t kMappedSize = INT64_MAX;
#else
constexpr int64_t kMappedSize = 128 << 10;
#endif

void* allocate(int64_t size) {
  if (size >= kMappedSize) return map_pages(size);
  void* memory = nullptr;
  return posix_memalign(&memory, kAlignment, size) == 0 ? memory : nullptr;
}

}  // namespace

void Buffer::Release::operator()(std::byte* memory) const {
  if (capacity < kMappedSize) {
    std::free(memory);
  } else {
    unmap_pages(memory, capacity);
  }
}

Buffer Buffer::zeros(int64_t size) {
  Buffer buffer(size);
  std::memset(buffer.data(), 0, size);
  return buffer;
}

Buffer Buffer::copy_of(const void* data, int64_t size) {
  Buffer buffer;
  buffer.assign(data, size);
  return buffer;
}

void Buffer::resize(int64_t size) {
  if (size < 0 || size > limits::kBufferBytes) {
    fail(ErrorKind::kLimit, "a buffer of ", size, " bytes is needed, and the most allowed is ",
         limits::kBufferBytes);
  }
  if (!memory_ || size > capacity()) {
    const int64_t wanted = std::max<int64_t>(size, 1);
    // The old memory is freed before the new is used, so only the difference counts.
    const int64_t growth = wanted - capacity();
    charge_.add(growth);
    auto* memory = static_cast<std::byte*>(allocate(wanted));
    if (memory == nullptr) {
      charge_.remove(growth);
      fail(ErrorKind::kLimit, "out of memory for ", size, " bytes");
    }
    memory_ = {memory, Release{wanted}};
  }
  size_ = size;
}

void Buffer::assign(const void* data, int64_t size) {
  resize(size);
  copy_bytes(memory_.get(), data, size);
}

void copy_bytes(void* to, const void* from, int64_t size) {
  if (size > 0) std::memcpy(to, from, size);
}

}  // namespace npu
