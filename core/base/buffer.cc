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

// Large buffers bypass malloc, which would keep their pages after they are freed. A load frees so
// many weights that smaller ones count too. AddressSanitizer watches only malloc's bounds.
bool should_map([[maybe_unused]] int64_t size) {
#ifdef __SANITIZE_ADDRESS__
  return false;
#else
  return size >= (PageReuse::is_on_this_thread() ? 32 << 10 : 128 << 10);
#endif
}

void* allocate(int64_t size, bool is_mapped) {
  if (is_mapped) return map_pages(size);
  void* memory = nullptr;
  return posix_memalign(&memory, kAlignment, size) == 0 ? memory : nullptr;
}

}  // namespace

void Buffer::Release::operator()(std::byte* memory) const {
  is_mapped ? unmap_pages(memory, capacity) : std::free(memory);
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

Buffer Buffer::moved_from(const void* data, int64_t size) {
  constexpr int64_t kPiece = 1 << 20;
  Buffer buffer(size);
  for (int64_t at = 0; at < size; at += kPiece) {
    const std::byte* piece = static_cast<const std::byte*>(data) + at;
    copy_bytes(buffer.data() + at, piece, std::min(kPiece, size - at));
    discard_pages(piece, std::min(kPiece, size - at));
  }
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
    const bool is_mapped = should_map(wanted);
    auto* memory = static_cast<std::byte*>(allocate(wanted, is_mapped));
    if (memory == nullptr) {
      charge_.remove(growth);
      fail(ErrorKind::kLimit, "out of memory for ", size, " bytes");
    }
    memory_ = {memory, Release{wanted, is_mapped}};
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
