#include "formats/nir/document.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace npu::nir {
namespace {

constexpr std::string_view kEncodedMagic = "\x89npu-nir";

template <class Members>
auto place_among(Members& members, std::string_view name) {
  return std::partition_point(members.begin(), members.end(),
                              [&](const Entry& member) { return name.compare(member.name) > 0; });
}

void check_holdable(const Entry& entry) {
  const auto refuse = [&](const auto&... parts) {
    fail(ErrorKind::kInvalidArgument, "a NIR file cannot hold ", parts...);
  };
  const std::string& name = entry.name;
  if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos) {
    refuse("the name ", quote(name), ": a name has no \"/\", and is not empty, \".\" or \"..\"");
  }
  if (entry.is_group()) return;
  const int64_t count = count_elements(entry.shape);
  if (entry.kind == Entry::Kind::kStrings) {
    if (count != std::ssize(entry.strings)) {
      refuse(entry, " with ", entry.strings.size(), " strings");
    }
    return;
  }
  using ir::Type;
  const bool is_plain_integer = ir::is_integer(entry.type) && ir::bit_width(entry.type) >= 8;
  if (!is_plain_integer && !ir::is_one_of(entry.type, {Type::kPred, Type::kF16, Type::kF32,
                                                       Type::kF64, Type::kC64, Type::kC128})) {
    refuse(quote(name), ", whose type is ", entry.type);
  }
  const int64_t width = ir::byte_width(entry.type);
  if (entry.data.size() % width != 0 || entry.data.size() / width != count) {
    refuse(quote(name), " as ", entry, " with ", counted(entry.data.size(), "byte"));
  }
}

void encode_entry(const Entry& entry, MessageWriter& message) {
  message(entry.name, entry.kind, entry.type, entry.shape, entry.strings,
          static_cast<size_t>(entry.data.size()));
  if (entry.data.size() > 0) message.write_bytes(entry.data.data(), entry.data.size());
  message(entry.members.size());
  for (const Entry& member : entry.members) encode_entry(member, message);
}

Entry decode_entry(MessageReader& message, int depth) {
  Entry entry;
  message(entry.name, entry.kind, entry.type, entry.shape, entry.strings);
  const auto data = message.read_bytes(message.read<size_t>());
  const auto members = message.read<size_t>();
  const bool is_array = entry.kind == Entry::Kind::kArray && ir::type_name(entry.type) != nullptr;
  const bool is_strings = entry.kind == Entry::Kind::kStrings;
  MessageReader::expect(entry.is_group() ? depth <= kMostDepth && entry.shape.empty()
                                         : members == 0 && (is_array || is_strings));
  // Readers take a type to mean an array, and strings to mean an entry of strings.
  MessageReader::expect((is_array || entry.type == ir::Type::kNone) &&
                        (is_strings || entry.strings.empty()));
  if (is_array) entry.data.assign(data.data(), std::ssize(data));
  for (size_t member = 0; member < members; ++member) entry.put(decode_entry(message, depth + 1));
  return entry;
}

}  // namespace

const Entry* Entry::find(std::string_view member) const {
  const auto place = place_among(members, member);
  return place != members.end() && place->name == member ? &*place : nullptr;
}

Entry* Entry::find(std::string_view member) {
  return const_cast<Entry*>(std::as_const(*this).find(member));
}

void Entry::put(Entry member) {
  check_holdable(member);
  if (Entry* old = find(member.name)) {
    *old = std::move(member);
  } else {
    const auto place = place_among(members, member.name);
    members.insert(place, std::move(member));
  }
}

bool Entry::remove(std::string_view member) {
  if (find(member) == nullptr) return false;
  members.erase(place_among(members, member));
  return true;
}

bool Entry::operator==(const Entry& other) const {
  return name == other.name && kind == other.kind && type == other.type && shape == other.shape &&
         strings == other.strings && std::ranges::equal(data.bytes(), other.data.bytes()) &&
         members == other.members;
}

std::string to_text(const Entry& entry) {
  if (entry.is_group()) return "a group";
  std::vector<std::string> extents;
  extents.reserve(entry.shape.size());
  for (const int64_t extent : entry.shape) extents.push_back(cat(extent));
  return cat(entry.kind == Entry::Kind::kArray ? cat(entry.type) : "strings", "[",
             join(extents, ","), "]");
}

int64_t count_elements(std::span<const int64_t> shape) {
  if (std::ssize(shape) > kMostRank ||
      std::any_of(shape.begin(), shape.end(), [](int64_t extent) { return extent < 0; })) {
    fail(ErrorKind::kInvalidArgument, "a NIR file holds up to ", kMostRank,
         " extents, none negative; got ", shape);
  }
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count)) count = INT64_MAX;
  }
  return count;
}

void encode(const Entry& root, MessageWriter& message) {
  message.write_bytes(kEncodedMagic.data(), kEncodedMagic.size());
  encode_entry(root, message);
}

bool is_encoded(std::span<const std::byte> bytes) {
  return std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())
      .starts_with(kEncodedMagic);
}

Entry decode(std::span<const std::byte> bytes) {
  try {
    MessageReader::expect(is_encoded(bytes));
    MessageReader message(bytes.subspan(kEncodedMagic.size()));
    return decode_entry(message, 0);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kLimit) throw;
    fail(ErrorKind::kInvalidModel, "it is damaged: ", error.detail());
  }
}

}  // namespace npu::nir
