#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"

namespace npu::metadata {

// A file in a zip archive. It points into the archive's bytes.
struct ZipMember {
  std::string_view name;
  // From its local header to the end of the archive.
  std::string_view record;
  uint32_t method;
  uint32_t checksum;
  uint32_t stored_size;
  uint32_t size;

  Buffer bytes() const;
  // The same, for a member that should be small.
  std::string contents() const;
};

// The members of an archive that ends these bytes, if one does. Damage is an invalid model.
std::vector<ZipMember> appended_zip(std::string_view bytes);

}  // namespace npu::metadata
