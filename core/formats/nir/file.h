#pragma once

// Documents to and from HDF5, which only the helper program npu-hdf5 touches.

#include <cstdint>
#include <span>
#include <string>

#include "formats/nir/document.h"

namespace npu::nir {

// The helper charges these before it allocates.
struct ReadLimits {
  // It counts arrays, strings and names, with kEntryBytes more for each entry.
  int64_t bytes = 256 << 20;
  // Groups of any kind count.
  int64_t nodes = 20'000;

  static constexpr int64_t kEntryBytes = 512;
};

bool is_hdf5(std::span<const std::byte> bytes);

// The result has passed check_skeleton.
Entry read_document(std::span<const std::byte> file, const ReadLimits& limits);

// Replaces the file as a whole, or not at all.
void write_document(const Entry& root, const std::string& path);

}  // namespace npu::nir
