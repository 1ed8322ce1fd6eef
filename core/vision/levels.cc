#include "vision/levels.h"

#include <cmath>
#include <cstring>

#include "backends/cpu/microkernels/microkernels.h"
#include "ir/real.h"

namespace npu::vision {
namespace {

constexpr int64_t kLevels = 256;

// One number for each channel, or none.
std::vector<float> take_per_channel(Options& options, const char* key, size_t channels) {
  const auto text = options.take(key);
  std::vector<float> numbers;
  if (!text) return numbers;
  const auto reject = [&] {
    options.reject(key, channels == 1 ? "a number" : "a number, or one for each of 3 channels",
                   *text);
  };
  for (size_t start = 0; start <= text->size();) {
    const size_t end = std::min(text->find(',', start), text->size());
    const auto number = parse_real(std::string_view(*text).substr(start, end - start));
    if (!number || !(std::abs(*number) < 1e30)) reject();
    numbers.push_back(static_cast<float>(*number));
    start = end + 1;
  }
  if (numbers.size() != 1 && numbers.size() != channels) reject();
  numbers.resize(channels, numbers.front());
  return numbers;
}

// Levels take their turns among kTables tables.
template <int kBytes, int kTables>
void look_up_levels(const std::byte* tables, const uint8_t* levels, int64_t count,
                    std::byte* elements) {
  const auto look_up = [&](int64_t at, int table) {
    std::memcpy(elements + at * kBytes, tables + (table * kLevels + levels[at]) * kBytes, kBytes);
  };
  constexpr int kUnrolled = 12;
  int64_t at = 0;
  for (; at + kUnrolled <= count; at += kUnrolled) {
#pragma GCC unroll 12
    for (int turn = 0; turn < kUnrolled; ++turn) look_up(at + turn, turn % kTables);
  }
  for (; at < count; ++at) look_up(at, static_cast<int>(at % kTables));
}

// For tables of bytes that do nothing but flip the bits in their first entry.
void flip_levels(const std::byte* tables, const uint8_t* levels, int64_t count,
                 std::byte* elements) {
  const auto flips = static_cast<uint64_t>(tables[0]) * 0x0101010101010101;
  int64_t at = 0;
  for (uint64_t eight = 0; at + 8 <= count; at += 8) {
    std::memcpy(&eight, levels + at, 8);
    eight ^= flips;
    std::memcpy(elements + at, &eight, 8);
  }
  look_up_levels<1, 1>(tables, levels + at, count - at, elements + at);
}

template <int kTables>
Levels::LookUp choose_look_up(int64_t bytes, const std::vector<std::byte>& tables) {
  if (bytes == 2) return look_up_levels<2, kTables>;
  if (bytes == 4) return look_up_levels<4, kTables>;
  if (bytes == 8) return look_up_levels<8, kTables>;
  for (size_t at = 0; at < tables.size(); ++at) {
    if (tables[at] != (static_cast<std::byte>(at) ^ tables[0])) return look_up_levels<1, kTables>;
  }
  return flip_levels;
}

}  // namespace

Levels::Levels(const ir::Value& input, int64_t channels, bool is_planar, Options& options) {
  const ir::Type type = input.type;
  if (!(ir::is_integer(type) || ir::is_float(type)) || ir::bit_width(type) < 8 ||
      input.quantization.is_per_axis()) {
    fail(ErrorKind::kUnsupported, "the input ", quote(input.name), " is ", input,
         ", and a picture needs numbers of 8 bits or more, with one scale");
  }
  std::vector<float> mean = take_per_channel(options, "mean", channels);
  std::vector<float> deviation = take_per_channel(options, "std", channels);
  for (const float value : mean) {
    if (value <= 0 || value >= 1) continue;
    fail(ErrorKind::kInvalidArgument, "mean and std are in levels from 0 to 255, got a mean of ",
         value, "; multiply those that are meant for 0 to 1 by 255");
  }
  for (const float value : deviation) {
    if (ir::is_integer(type) && value * input.scale() > 32) {
      fail(ErrorKind::kInvalidArgument, "the input ", quote(input.name), " is ", input,
           " with a scale of ", input.scale(), ", so a std of ", value,
           " would leave fewer than 8 levels; it probably needs no mean or std");
    }
    if (value >= 1) continue;
    fail(ErrorKind::kInvalidArgument, "mean and std are in levels from 0 to 255, got a std of ",
         value, "; multiply those that are meant for 0 to 1 by 255");
  }

  ir::Quantization quantization = input.quantization;
  float usual_deviation = 1;
  if (mean.empty() && deviation.empty()) {
    // A converter spreads the range that a model was trained on over all of an 8-bit type, so the
    // levels go in as they are, whatever that range was.
    if (ir::is_8_bit_integer(type)) {
      quantization = ir::Quantization::per_tensor(1, type == ir::Type::kS8 ? -128 : 0);
    } else if (ir::is_float(type) || input.scale() != 1) {
      usual_deviation = 255;
    }
  }
  mean.resize(channels, 0);
  deviation.resize(channels, usual_deviation);

  std::vector<float> reals(channels * kLevels);
  for (int64_t at = 0; at < std::ssize(reals); ++at) {
    reals[at] = (static_cast<float>(at % kLevels) - mean[at / kLevels]) / deviation[at / kLevels];
  }
  const ir::Typespec spec{type, {std::ssize(reals)}};
  tables_.resize(spec.byte_size());
  ir::from_real(spec, quantization, reals.data(), 0, spec.elements(), tables_.data());
  bytes_ = ir::byte_width(type);
  look_up_ = is_planar || channels == 1 ? choose_look_up<1>(bytes_, tables_)
                                        : choose_look_up<3>(bytes_, tables_);

  if (type != ir::Type::kF32) return;
  scales_.resize(is_planar ? channels : 1);
  for (int64_t plane = 0; plane < std::ssize(scales_); ++plane) {
    for (int64_t at = 0; at < cpu::kLevelPeriod; ++at) {
      scales_[plane].means[at] = mean[is_planar ? plane : at % channels];
      scales_[plane].deviations[at] = deviation[is_planar ? plane : at % channels];
    }
  }
}

void Levels::convert(const cpu::Isa& isa, int64_t plane, const uint8_t* levels, int64_t count,
                     std::byte* elements) const {
  int64_t done = 0;
  if (!scales_.empty() && isa.microkernels != nullptr) {
    done = count - count % cpu::kLevelPeriod;
    isa.microkernels->pixels.normalize(levels, done, scales_[plane], elements);
  }
  look_up_(&tables_[plane * kLevels * bytes_], levels + done, count - done,
           elements + done * bytes_);
}

}  // namespace npu::vision
