#include "vision/inflate.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/error.h"

namespace npu::vision {
namespace {

void require_sound_stream(bool holds) { require(holds, "its compressed data is damaged"); }

class BitReader {
 public:
  explicit BitReader(std::string_view bytes) : bytes_(bytes) {}

  // The first bit is the lowest.
  uint32_t take(uint32_t count) {
    require_sound_stream(position_ + count <= uint64_t{8} * bytes_.size());
    uint32_t value = 0;
    for (uint32_t bit = 0; bit < count; ++bit, ++position_) {
      value |= (static_cast<uint8_t>(bytes_[position_ / 8]) >> position_ % 8 & 1U) << bit;
    }
    return value;
  }
  void skip_to_byte() { take(-position_ % 8); }

 private:
  std::string_view bytes_;
  uint64_t position_ = 0;
};

// The codes of one length are consecutive numbers, given out in the order of their symbols.
class PrefixCode {
 public:
  explicit PrefixCode(std::span<const uint8_t> lengths) {
    for (size_t symbol = 0; symbol < lengths.size(); ++symbol) {
      by_length_[lengths[symbol]].push_back(static_cast<uint16_t>(symbol));
    }
  }

  uint32_t take_symbol(BitReader& bits) const {
    // Among the prefixes of this length that no shorter code has claimed.
    size_t rank = 0;
    for (size_t length = 1;; ++length) {
      require_sound_stream(length < by_length_.size());
      rank = 2 * rank + bits.take(1);
      if (rank < by_length_[length].size()) return by_length_[length][rank];
      rank -= by_length_[length].size();
    }
  }

 private:
  std::array<std::vector<uint16_t>, 16> by_length_;
};

struct BlockCodes {
  PrefixCode literals;
  PrefixCode distances;
};

BlockCodes fixed_codes() {
  std::vector<uint8_t> lengths(144, 8);
  lengths.resize(256, 9);
  lengths.resize(280, 7);
  lengths.resize(288, 8);
  return {PrefixCode(lengths), PrefixCode(std::vector<uint8_t>(30, 5))};
}

BlockCodes take_codes(BitReader& bits) {
  const size_t literals = bits.take(5) + 257;
  const size_t distances = bits.take(5) + 1;
  constexpr uint8_t kOrder[] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
  std::array<uint8_t, std::size(kOrder)> lengths_of_lengths{};
  for (const uint8_t symbol : std::span(kOrder, bits.take(4) + 4)) {
    lengths_of_lengths[symbol] = static_cast<uint8_t>(bits.take(3));
  }
  const PrefixCode code(lengths_of_lengths);
  std::vector<uint8_t> lengths;
  while (lengths.size() < literals + distances) {
    const uint32_t symbol = code.take_symbol(bits);
    if (symbol < 16) {
      lengths.push_back(static_cast<uint8_t>(symbol));
    } else if (symbol == 16) {
      require_sound_stream(!lengths.empty());
      lengths.resize(lengths.size() + 3 + bits.take(2), uint8_t{lengths.back()});
    } else {
      lengths.resize(lengths.size() + (symbol == 17 ? 3 + bits.take(3) : 11 + bits.take(7)));
    }
  }
  require_sound_stream(lengths.size() == literals + distances);
  return {PrefixCode(std::span(lengths).first(literals)),
          PrefixCode(std::span(lengths).last(distances))};
}

// Lengths and distances are coded like floats: `group` symbols share each count of extra bits.
uint32_t take_magnitude(BitReader& bits, uint32_t symbol, uint32_t group) {
  if (symbol < group) return symbol;
  const uint32_t extra = symbol / group - 1;
  return ((group + symbol % group) << extra) + bits.take(extra);
}

void expand_block(BitReader& bits, const BlockCodes& codes, size_t size, std::string& text) {
  constexpr uint32_t kEnd = 256;
  constexpr uint32_t kLongest = 285;
  for (uint32_t symbol = 0; (symbol = codes.literals.take_symbol(bits)) != kEnd;) {
    require_sound_stream(symbol <= kLongest && text.size() < size);
    if (symbol < kEnd) {
      text.push_back(static_cast<char>(symbol));
      continue;
    }
    const uint32_t length = symbol == kLongest ? 258 : 3 + take_magnitude(bits, symbol - 257, 4);
    const size_t distance = 1 + take_magnitude(bits, codes.distances.take_symbol(bits), 2);
    require_sound_stream(distance <= text.size());
    for (uint32_t turn = 0; turn < length; ++turn) text.push_back(text[text.size() - distance]);
  }
}

}  // namespace

std::string inflate(std::string_view stream, size_t size) {
  BitReader bits(stream);
  const BlockCodes fixed = fixed_codes();
  std::string text;
  for (bool is_last = false; !is_last;) {
    is_last = bits.take(1) != 0;
    const uint32_t kind = bits.take(2);
    require_sound_stream(kind < 3);
    if (kind == 1) expand_block(bits, fixed, size, text);
    if (kind == 2) expand_block(bits, take_codes(bits), size, text);
    if (kind != 0) continue;
    bits.skip_to_byte();
    const uint32_t length = bits.take(16);
    require_sound_stream((length ^ bits.take(16)) == 0xffff);
    for (uint32_t turn = 0; turn < length; ++turn) text.push_back(static_cast<char>(bits.take(8)));
  }
  require_sound_stream(text.size() == size);
  return text;
}

}  // namespace npu::vision
