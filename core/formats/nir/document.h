#pragma once

// A NIR file as a tree of groups, arrays and strings, with no regard to what they mean.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "base/message.h"
#include "ir/type.h"

namespace npu::nir {

// HDF5's own limit.
inline constexpr int kMostRank = 32;
// Groups within groups. A nested graph takes two levels.
inline constexpr int kMostDepth = 64;

struct Entry {
  // Numbered as npu_nir_kind is.
  enum class Kind : int32_t { kGroup = 1, kArray, kStrings };

  std::string name;
  Kind kind = Kind::kGroup;
  // Only an array has a type.
  ir::Type type = ir::Type::kNone;
  Buffer data;
  // An array and a list of strings have a shape.
  std::vector<int64_t> shape;
  std::vector<std::string> strings;
  // A group has its members in bytewise order of name.
  std::vector<Entry> members;

  bool is_group() const { return kind == Kind::kGroup; }
  // Null if there is none.
  const Entry* find(std::string_view member) const;
  Entry* find(std::string_view member);
  // Replaces any member of the same name. What a file could not hold is an invalid argument.
  void put(Entry member);
  bool remove(std::string_view member);

  // Compares bits, so NaN equals itself.
  bool operator==(const Entry& other) const;
};

// "a group", "f32[2,3]", "strings[4,2]".
std::string to_text(const Entry& entry);

// The product of the extents, which saturates. Too many, or a negative one, is an invalid argument.
int64_t count_elements(std::span<const int64_t> shape);

// The private form in which a document passes between processes, and to an importer.
void encode(const Entry& root, MessageWriter& message);
bool is_encoded(std::span<const std::byte> bytes);
Entry decode(std::span<const std::byte> bytes);

}  // namespace npu::nir
