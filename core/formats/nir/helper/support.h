#pragma once

// What the reader and the writer of npu-hdf5 share. Both work on a file's bytes, and open no path.

#include <hdf5.h>

#include <span>
#include <string>
#include <utility>

#include "formats/nir/file.h"

namespace npu::nir {

Entry read_hdf5(std::span<const std::byte> file, const ReadLimits& limits);
Buffer write_hdf5(const Entry& root);

// Throws an invalid model, with the innermost cause that the library gives.
[[noreturn]] void fail_in_hdf5();

// The library's calls return a negative number for a failure.
template <class Result>
Result checked(Result result) {
  if (result < 0) fail_in_hdf5();
  return result;
}

// Owns an identifier of any kind.
class Id {
 public:
  explicit Id(hid_t id) : id_(checked(id)) {}
  Id(Id&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Id& operator=(Id&&) = delete;
  ~Id() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

// Access properties for a file that lives in memory.
Id in_memory_access();
// The library looks for such a file on disk all the same, so it gets a name that none can have.
inline constexpr const char* kNoPath = "/dev/null/in-memory";

// Returns the type as h5py spells it, in the CPU's byte order.
Id hdf5_type(ir::Type type);
Id variable_string_type(H5T_cset_t characters);

}  // namespace npu::nir
