#pragma once

// Tile kernels for Arm's products of s8: sdot, and smmla where NPU_I8MM is defined.
//
// Those two are given by their encodings, and all else is compiled for plain Armv8. So neither the
// compiler nor the assembler needs a flag, which could clash with a -mcpu of the user's.

#include "backends/cpu/microkernels/gemm/int8_weights.h"
#include "backends/cpu/microkernels/gemm/neon_tile.h"

namespace npu::cpu::NPU_ISA {

asm(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    ".equ .Lnumber_of_v\\n, \\n\n"
    ".endr");
#define NPU_ENCODE(opcode) \
  ".inst " opcode " | .Lnumber_of_%0 | (.Lnumber_of_%1 << 5) | (.Lnumber_of_%2 << 16)"

inline constexpr Element kInt8Input = Element::kS8;
inline constexpr bool kSaturates = false;

NPU_INLINE BlockAccumulators add_four_products(BlockAccumulators accumulators, int16x8_t inputs,
                                               int16x8_t weights) {
  // sdot %0.4s, %1.16b, %2.16b
  asm(NPU_ENCODE("0x4e809400") : "+w"(accumulators) : "w"(inputs), "w"(weights));
  return accumulators;
}

// Returns what four columns' accumulators start from, before Tile::row_terms are added.
NPU_INLINE BlockAccumulators start_of(const Tile& tile, int vector) {
  return bias_of(tile, vector) - load<BlockAccumulators>(tile.spills.column_sums + 4 * vector) *
                                     static_cast<uint32_t>(tile.input_zero_point);
}

template <int kRows>
NPU_INLINE void find_rows(const Tile& tile, int64_t first_row, const int8_t* (&rows)[kRows]) {
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    rows[row] = static_cast<const int8_t*>(tile.input) + tile.input_offsets[first_row + row];
  }
}

#ifdef NPU_I8MM

inline constexpr int kStepDepth = 8;

NPU_INLINE BlockAccumulators low_halves(BlockAccumulators a, BlockAccumulators b) {
  return (BlockAccumulators)vzip1q_u64((uint64x2_t)a, (uint64x2_t)b);
}
NPU_INLINE BlockAccumulators high_halves(BlockAccumulators a, BlockAccumulators b) {
  return (BlockAccumulators)vzip2q_u64((uint64x2_t)a, (uint64x2_t)b);
}

// A vector holds two rows by two columns. An odd row out is paired with itself.
template <int kRows, int kBlocks>
[[gnu::noinline]] void int8_gemm_rows(const Tile& tile, int64_t first_row) {
  constexpr int kPairs = (kRows + 1) / 2;
  constexpr int kSquares = 4 * kBlocks;
  const auto partner = [](int pair) NPU_INLINE_LAMBDA { return min(2 * pair + 1, kRows - 1); };
  const int8_t* rows[kRows];
  find_rows(tile, first_row, rows);
  BlockAccumulators squares[kPairs][kSquares];
  NPU_UNROLL
  for (int square = 0; square < kSquares; ++square) {
    const BlockAccumulators start = start_of(tile, square / 2);
    NPU_UNROLL
    for (auto& pair : squares) {
      pair[square] = square % 2 == 0 ? low_halves(start, start) : high_halves(start, start);
    }
  }
  if (tile.row_terms != nullptr) {
    const uint32_t* terms = tile.row_terms + first_row;
    NPU_UNROLL
    for (int pair = 0; pair < kPairs; ++pair) {
      const BlockAccumulators both = low_halves(splat<BlockAccumulators>(terms[2 * pair]),
                                                splat<BlockAccumulators>(terms[partner(pair)]));
      NPU_UNROLL
      for (BlockAccumulators& square : squares[pair]) square += both;
    }
  }

  const auto* weights = static_cast<const int8x16_t*>(tile.weights);
  int64_t run = 0;
  do {
    int64_t k = tile.run_offsets[run];
    const int64_t end = k + tile.run_length;
    do {
      int8x16_t inputs[kPairs];
      NPU_UNROLL
      for (int pair = 0; pair < kPairs; ++pair) {
        asm("zip1 %0.2d, %1.2d, %2.2d"
            : "=w"(inputs[pair])
            : "w"(vld1_s8(rows[2 * pair] + k)), "w"(vld1_s8(rows[partner(pair)] + k)));
      }
      NPU_UNROLL
      for (int square = 0; square < kSquares; ++square) {
        NPU_UNROLL
        for (int pair = 0; pair < kPairs; ++pair) {
          // smmla %0.4s, %1.16b, %2.16b
          asm(NPU_ENCODE("0x4e80a400")
              : "+w"(squares[pair][square])
              : "w"(inputs[pair]), "w"(weights[square]));
        }
      }
      weights += kSquares;
      keep_in_register(k += kStepDepth);
    } while (k < end);
  } while (++run < tile.runs);

  BlockAccumulators accumulators[kRows][2 * kBlocks];
  NPU_UNROLL
  for (int vector = 0; vector < 2 * kBlocks; ++vector) {
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const BlockAccumulators left = squares[row / 2][2 * vector];
      const BlockAccumulators right = squares[row / 2][2 * vector + 1];
      accumulators[row][vector] = row % 2 == 0 ? low_halves(left, right) : high_halves(left, right);
    }
  }
  write_rows(tile, first_row, accumulators);
}

#else

inline constexpr int kStepDepth = 4;

template <int kLane, class Inputs>
NPU_INLINE void add_lane_dots(BlockAccumulators& accumulators, int8x16_t weights, Inputs inputs) {
  // sdot %0.4s, %1.16b, %2.4b[%3]
  asm(NPU_ENCODE("0x4f80e000 | (%c3 << 21)")
      : "+w"(accumulators)
      : "w"(weights), "w"(inputs), "i"(kLane));
}

template <int kRows, int kBlocks>
[[gnu::noinline]] void int8_gemm_rows(const Tile& tile, int64_t first_row) {
  constexpr int kVectors = 2 * kBlocks;
  const int8_t* rows[kRows];
  find_rows(tile, first_row, rows);
  BlockAccumulators accumulators[kRows][kVectors];
  NPU_UNROLL
  for (int vector = 0; vector < kVectors; ++vector) {
    const BlockAccumulators start = start_of(tile, vector);
    NPU_UNROLL
    for (auto& row : accumulators) row[vector] = start;
  }
  if (tile.row_terms != nullptr) {
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      NPU_UNROLL
      for (BlockAccumulators& sum : accumulators[row]) sum += tile.row_terms[first_row + row];
    }
  }

  const auto* weights = static_cast<const int8x16_t*>(tile.weights);
  // One load of each row serves kSteps steps.
  const auto add_steps = [&]<int kSteps>(int64_t k) NPU_INLINE_LAMBDA {
    using Inputs = std::conditional_t<kSteps == 2, int8x8_t, float>;
    Inputs inputs[kRows];
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) inputs[row] = load<Inputs>(rows[row] + k);
    for_each_index<kSteps>([&]<int kStep>() NPU_INLINE_LAMBDA {
      int8x16_t step[kVectors];
      load_ahead(step, [&](int vector) { return weights[kStep * kVectors + vector]; });
      NPU_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        NPU_UNROLL
        for (int row = 0; row < kRows; ++row) {
          add_lane_dots<kStep>(accumulators[row][vector], step[vector], inputs[row]);
        }
      }
    });
    weights += kSteps * kVectors;
  };
  int64_t run = 0;
  do {
    int64_t k = tile.run_offsets[run];
    const int64_t last = k + tile.run_length - kStepDepth;
    for (; k < last; keep_in_register(k += 2 * kStepDepth)) add_steps.template operator()<2>(k);
    if (k < last + kStepDepth) add_steps.template operator()<1>(k);
  } while (++run < tile.runs);
  write_rows(tile, first_row, accumulators);
}

#endif
#undef NPU_ENCODE

template <int kRows, int kBlocks>
void int8_gemm(const Tile& tile) {
  in_row_groups<kRows>(
      tile.rows, [&]<int kCount>(int64_t row) { int8_gemm_rows<kCount, kBlocks>(tile, row); });
}

template <int kRows, int kBlocks>
constexpr TileMicrokernel describe_int8(const char* name, int speed) {
  constexpr int kColumns = kBlocks * kBlockColumns;
  return {name,
          kRows,
          kColumns,
          speed,
          kStepDepth,
          1,
          kBlocks * sizeof(Block),
          pack_int8_weights<kColumns, kStepDepth, kBlockColumns>,
          pack_blocks<kBlocks>,
          int8_gemm<kRows, kBlocks>};
}

inline constexpr TileMicrokernel kInt8Gemms[] = {
#ifdef NPU_I8MM
    describe_int8<6, 2>("gemm_s8s8_6x16", 700),
    describe_int8<4, 3>("gemm_s8s8_4x24", 690),
#else
    describe_int8<5, 2>("gemm_s8s8_5x16", 400),
    describe_int8<8, 1>("gemm_s8s8_8x8", 370),
#endif
};

// Totals of stored bytes.
class ByteTotal {
 public:
  NPU_INLINE void add(const void* run, int64_t count) {
    const auto* bytes = static_cast<const int8_t*>(run);
    int64_t at = 0;
    for (; at + 16 <= count; at += 16)
      lanes_ = vpadalq_s16(lanes_, vpaddlq_s8(vld1q_s8(bytes + at)));
    if (at + 8 <= count) {
      lanes_ = vaddw_s16(lanes_, vpaddl_s8(vld1_s8(bytes + at)));
      at += 8;
    }
    for (; at < count; ++at) rest_ += bytes[at];
  }
  NPU_INLINE uint32_t get() const { return vaddvq_s32(lanes_) + rest_; }

 private:
  int32x4_t lanes_{};
  uint32_t rest_ = 0;
};

}  // namespace npu::cpu::NPU_ISA
