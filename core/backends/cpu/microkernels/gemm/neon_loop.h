#pragma once

// The inner loop of Arm's tiles. Whatever their type, a step multiplies four bytes of each row by
// one vector of weights for every four columns. One load of a row serves four steps.

#include "backends/cpu/microkernels/gemm/tile_rows.h"

namespace npu::cpu::NPU_ISA {

// These load several vectors and step the pointer, with one instruction. That needs registers with
// consecutive numbers, which compilers do not find by themselves without copying. They do not
// declare the memory that they read, which would cost a register. So a function that uses them is
// never inlined, and starts with reads_any_memory(), which keeps its caller's stores.
NPU_INLINE void load_next(const char*& from, int8x16_t (&to)[1]) {
  asm("ldr %q0, [%1], #16" : "=w"(to[0]), "+r"(from));
}
NPU_INLINE void load_next(const char*& from, int8x16_t (&to)[2]) {
  asm("ldp %q0, %q1, [%2], #32" : "=w"(to[0]), "=w"(to[1]), "+r"(from));
}
NPU_INLINE void load_next(const char*& from, int8x16_t (&to)[3]) {
  register int8x16_t a asm("v29");
  register int8x16_t b asm("v30");
  register int8x16_t c asm("v31");
  asm("ld1 {v29.16b-v31.16b}, [%3], #48" : "=w"(a), "=w"(b), "=w"(c), "+r"(from));
  to[0] = a;
  to[1] = b;
  to[2] = c;
}
NPU_INLINE void load_next(const char*& from, int8x16_t (&to)[4]) {
  register int8x16_t a asm("v28");
  register int8x16_t b asm("v29");
  register int8x16_t c asm("v30");
  register int8x16_t d asm("v31");
  asm("ld1 {v28.16b-v31.16b}, [%4], #64" : "=w"(a), "=w"(b), "=w"(c), "=w"(d), "+r"(from));
  to[0] = a;
  to[1] = b;
  to[2] = c;
  to[3] = d;
}

NPU_INLINE void load_next(const char*& from, int8x16_t (&to)[8]) {
  register int8x16_t a asm("v24");
  register int8x16_t b asm("v25");
  register int8x16_t c asm("v26");
  register int8x16_t d asm("v27");
  asm("ld1 {v24.16b-v27.16b}, [%4], #64" : "=w"(a), "=w"(b), "=w"(c), "=w"(d), "+r"(from));
  int8x16_t rest[4];
  load_next(from, rest);
  const int8x16_t all[] = {a, b, c, d, rest[0], rest[1], rest[2], rest[3]};
  NPU_UNROLL
  for (int at = 0; at < 8; ++at) to[at] = all[at];
}

// Starts each row's sums from memory. Two come with one instruction, where a copy takes one each.
template <class Sums, int kRows, int kVectors>
NPU_INLINE void load_starts(const Sums* from, Sums (&to)[kRows][kVectors]) {
  NPU_UNROLL
  for (auto& row : to) {
    if constexpr (kRows > 1) asm volatile("" : "+r"(from));
    NPU_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) row[vector] = from[vector];
  }
}

template <int kWidth, int kRows>
NPU_INLINE void find_rows(const Tile& tile, const void* input, int64_t first_row,
                          const char* (&rows)[kRows]) {
  const int32_t* offsets = tile.input_offsets + first_row;
  keep_in_register(offsets);
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    rows[row] = static_cast<const char*>(input) + int64_t{offsets[row]} * kWidth;
    keep_in_register(rows[row]);
  }
}

// Adds the products of each run. Product::add_step<kLane>(inputs, weights, sums) takes one step.
// `before_steps(count)` is called ahead of every few steps.
template <class Product, class Sums, int kRows, int kVectors, class Before>
NPU_INLINE void add_runs(const Tile& tile, int64_t first_row, Sums (&sums)[kRows][kVectors],
                         const Before& before_steps) {
  constexpr int64_t kWidth = sizeof(typename Product::Input);
  const char* rows[kRows];
  find_rows<kWidth>(tile, tile.input, first_row, rows);
  const auto* weights = static_cast<const char*>(tile.weights);
  const int64_t whole = tile.run_length * kWidth & -16;
  const int64_t rest = tile.run_length * kWidth - whole;
  const int32_t* run = tile.run_offsets;
  const int32_t* last_run = run + tile.runs;
  do {
    int64_t at = *run * kWidth;
    for (const int64_t end = at + whole; at != end; keep_in_register(at += 16)) {
      before_steps(4);
      int8x16_t inputs[kRows];
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) inputs[row] = load<int8x16_t>(rows[row] + at);
      for_each_index<4>([&]<int kLane>() NPU_INLINE_LAMBDA {
        Product::template add_step<kLane>(inputs, weights, sums);
      });
    }
    for (const int64_t end = at + rest; at < end; keep_in_register(at += 4)) {
      before_steps(1);
      float inputs[kRows];
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) inputs[row] = load<float>(rows[row] + at);
      Product::template add_step<0>(inputs, weights, sums);
    }
  } while (++run != last_run);
}

// A step in which Multiply::add<kLane>(sum, weights, inputs) is one instruction.
template <class Element, class Multiply>
struct LaneProduct {
  using Input = Element;

  template <int kLane, class Inputs, class Sums, int kRows, int kVectors>
  NPU_INLINE static void add_step(const Inputs (&inputs)[kRows], const char*& weights,
                                  Sums (&sums)[kRows][kVectors]) {
    int8x16_t step[kVectors];
    load_next(weights, step);
    NPU_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row)
        Multiply::template add<kLane>(sums[row][vector], step[vector], inputs[row]);
    }
  }
};

}  // namespace npu::cpu::NPU_ISA
