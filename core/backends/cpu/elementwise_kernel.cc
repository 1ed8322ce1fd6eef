#include "backends/cpu/elementwise_kernel.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "backends/cpu/broadcast.h"
#include "backends/cpu/kernels/microkernels.h"
#include "base/arithmetic.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

// Threads share the output in blocks of this many elements, which are whole vectors.
constexpr int64_t kBlock = 256;

void refuse_forbidden(Frame& frame, const Elementwise::Forbidden& forbidden,
                      const ir::Typespec& spec) {
  const std::byte* data = frame.in(forbidden.input);
  const int64_t count = spec.elements();
  std::atomic<int64_t> first = count;
  frame.parallel(count, 8, [&](int64_t begin, int64_t end, int /*lane*/) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t element = ir::integer_at(spec.type, data, i);
      if (element < forbidden.range.min || element > forbidden.range.max) continue;
      int64_t known = first;
      while (i < known && !first.compare_exchange_weak(known, i)) {
      }
      return;
    }
  });
  if (first < count) {
    fail(ErrorKind::kInvalidInput, "element ", first.load(), " of its input ", forbidden.input,
         " is ", ir::integer_at(spec.type, data, first), ", ", forbidden.complaint);
  }
}

class ElementwiseKernel : public Kernel {
 public:
  explicit ElementwiseKernel(Elementwise elementwise) : elementwise_(std::move(elementwise)) {}

  Step plan(const ir::Operands& operands) const override {
    return elementwise_step(operands, elementwise_);
  }

 private:
  Elementwise elementwise_;
};

}  // namespace

std::string elementwise_name(std::string_view function, ir::Type type, const Microkernels* fast) {
  return fast != nullptr ? cat(function, "_", type, "_", fast->isa) : cat(function, "_reference");
}

Step elementwise_step(const ir::Operands& operands, const Elementwise& elementwise) {
  const ir::Typespec guarded = operands.in[elementwise.forbidden.input];
  const int64_t count = operands.out[0].elements();
  return {.kernel = elementwise.name,
          .run = [elementwise, guarded, count, broadcast = Broadcast(operands)](Frame& frame) {
            if (elementwise.forbidden.complaint != nullptr) {
              refuse_forbidden(frame, elementwise.forbidden, guarded);
            }
            frame.parallel(ceil_div(count, kBlock), kBlock * elementwise.cycles,
                           [&](int64_t begin, int64_t end, int /*lane*/) {
                             broadcast.for_each_strip(frame, begin * kBlock,
                                                      std::min(end * kBlock, count),
                                                      elementwise.compute);
                           });
          }};
}

std::unique_ptr<Kernel> make_elementwise_kernel(Elementwise elementwise) {
  return std::make_unique<ElementwiseKernel>(std::move(elementwise));
}

Elementwise map_integers(std::string_view name, const ir::Operands& operands, const Target& target,
                         IntegerFunction function) {
  const ir::Type from = operands.in[0].type;
  const ir::Type to = operands.out[0].type;
  const auto saturated = [function = std::move(function),
                          range = ir::integer_range(to)](int64_t stored) {
    return std::clamp(function(stored), range.min, range.max);
  };
  if (target.fast != nullptr && ir::is_8_bit_integer(from) && ir::is_8_bit_integer(to)) {
    std::array<uint8_t, 256> table{};
    const ir::IntegerRange domain = ir::integer_range(from);
    for (int64_t stored = domain.min; stored <= domain.max; ++stored) {
      table[static_cast<uint8_t>(stored)] = static_cast<uint8_t>(saturated(stored));
    }
    return {elementwise_name(name, from, target.fast), 0.3,
            [table, look_up = target.fast->elementwise.look_up](const Strip& strip) {
              look_up(strip, table.data());
            }};
  }
  return {elementwise_name(name, from, nullptr), 20,
          [saturated, from, width = ir::byte_width(to)](const Strip& strip) {
            ir::dispatch<int8_t, uint8_t, int16_t, uint16_t, int32_t>(from, [&]<class In>() {
              if (width == 1) return map_strip<In, uint8_t>(strip, saturated);
              if (width == 2) return map_strip<In, uint16_t>(strip, saturated);
              return map_strip<In, uint32_t>(strip, saturated);
            });
          }};
}

}  // namespace npu::cpu
