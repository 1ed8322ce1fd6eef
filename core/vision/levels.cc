#include "vision/levels.h"

#include <cmath>
#include <cstring>

#include "backends/cpu/microkernels/microkernels.h"
#include "base/error.h"
#include "ir/real.h"

namespace npu::vision {
namespace {

constexpr int64_t kLevels = 256;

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

void Levels::check_type(const ir::Value& input) {
  const ir::Type type = input.type;
  if (!(ir::is_integer(type) || ir::is_float(type)) || ir::bit_width(type) < 8 ||
      input.quantization.is_per_axis()) {
    fail(ErrorKind::kUnsupported, "the input ", quote(input.name), " is ", input,
         ", and a picture needs numbers of 8 bits or more, with one scale");
  }
}

Levels::Levels(ir::Type type, const Scaling& scaling, bool is_planar) {
  const std::vector<float>& mean = scaling.mean;
  const std::vector<float>& deviation = scaling.deviation;
  const int64_t channels = std::ssize(mean);
  std::vector<float> reals(channels * kLevels);
  for (int64_t at = 0; at < std::ssize(reals); ++at) {
    reals[at] = (static_cast<float>(at % kLevels) - mean[at / kLevels]) / deviation[at / kLevels];
  }
  if (scaling.truncates) {
    const float scale = scaling.quantization.scale();
    const auto zero_point = static_cast<float>(scaling.quantization.zero_point());
    for (float& real : reals) real = (std::trunc(real / scale + zero_point) - zero_point) * scale;
  }
  const ir::Typespec spec{type, {std::ssize(reals)}};
  tables_.resize(spec.byte_size());
  ir::from_real(spec, scaling.quantization, reals.data(), 0, spec.elements(), tables_.data());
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
