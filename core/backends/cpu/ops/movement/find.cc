// Operators that search a tensor, and so learn the size of their outputs only as they run.

#include <algorithm>
#include <bit>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/movement/strided_copy.h"
#include "ir/ops/indexing.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

using ir::Operands;
using ir::Shape;
using ir::Type;

// An element's bits, such that equal numbers have equal bits and zero has none.
uint64_t key_at(Type type, const std::byte* data, int64_t index) {
  if (type == Type::kF32) {
    return std::bit_cast<uint32_t>(reinterpret_cast<const float*>(data)[index] + 0.0F);
  }
  return ir::integer_at(type == Type::kPred ? Type::kU8 : type, data, index);
}

Step plan_non_zero(const Operands& operands, const Target& /*target*/) {
  return {
      .kernel = "non_zero", .run = [input = ir::Typespec(operands.in[0])](StepContext& context) {
        const auto is_set = [&](int64_t at) { return key_at(input.type, context.in(0), at) != 0; };
        int64_t count = 0;
        in_order(context, input.elements(), [&](int64_t at) { count += is_set(at) ? 1 : 0; });
        const int rank = input.shape.rank();
        auto* next =
            reinterpret_cast<int64_t*>(context.allocate_output(0, {Type::kS64, {count, rank}}));
        Shape place = input.shape;
        for (int axis = 0; axis < rank; ++axis) place[axis] = 0;
        in_order(context, input.elements(), [&](int64_t at) {
          if (is_set(at) && count-- > 0) next = std::copy(place.begin(), place.end(), next);
          for (int axis = rank - 1; axis >= 0 && ++place[axis] == input.shape[axis]; --axis) {
            place[axis] = 0;
          }
        });
      }};
}

Step plan_unique(const Operands& operands, const Target& /*target*/) {
  const Type type = operands.in[0].type;
  const ir::Typespec numbering = operands.out[1];
  const int64_t count = numbering.elements();
  // A hash table that is at most half full, then where each distinct element first appears.
  const int bits = static_cast<int>(std::bit_width<uint64_t>(count)) + 1;
  const int64_t buckets = int64_t{1} << bits;
  return {
      .kernel = "unique",
      .scratch_bytes = (buckets + count) * int64_t{sizeof(int32_t)},
      .run =
          [=](StepContext& context) {
            constexpr int32_t kFree = -1;
            constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
            const std::byte* input = context.in(0);
            auto* table = context.scratch<int32_t>();
            int32_t* firsts = table + buckets;
            in_order(context, buckets, [&](int64_t bucket) { table[bucket] = kFree; });
            std::byte* numbers = context.allocate_output(1, numbering);
            int32_t distinct = 0;
            in_order(context, count, [&](int64_t at) {
              const uint64_t key = key_at(type, input, at);
              auto bucket = static_cast<int64_t>(key * kGoldenRatio >> (64 - bits));
              while (table[bucket] != kFree && key_at(type, input, firsts[table[bucket]]) != key) {
                bucket = (bucket + 1) & (buckets - 1);
                // Keys can be chosen to collide.
                if (bucket % 1024 == 0) context.check_stop();
              }
              if (table[bucket] == kFree) {
                firsts[distinct] = static_cast<int32_t>(at);
                table[bucket] = distinct++;
              }
              ir::dispatch<int32_t, int64_t>(numbering.type, [&]<class T>() {
                reinterpret_cast<T*>(numbers)[at] = table[bucket];
              });
            });
            const int64_t width = ir::byte_width(type);
            std::byte* elements = context.allocate_output(0, {type, {distinct}});
            in_order(context, distinct, [&](int64_t number) {
              copy_row(elements + number * width, input + firsts[number] * width, width);
            });
          },
  };
}

}  // namespace

KernelRows find_kernels() {
  return {
      {&ir::kNonZero, plain<plan_non_zero>},
      {&ir::kUnique, plain<plan_unique>},
  };
}

}  // namespace npu::cpu
