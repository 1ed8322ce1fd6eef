#pragma once

// The kernel of any operator that works element by element. It deals with broadcasting and threads,
// and leaves the arithmetic to a function of one strip.

#include <algorithm>
#include <concepts>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/microkernels/elementwise/elementwise.h"
#include "ir/ops/elementwise.h"

namespace npu::cpu {

struct Elementwise {
  std::string name;
  // It is a rough guess at the cost of one element.
  double cycles;
  std::function<void(const Strip&)> compute;

  // Elements of one input for which there is no answer. A run that holds one is an invalid input.
  struct Forbidden {
    size_t input = 0;
    ir::IntegerRange range{0, -1};
    const char* complaint = nullptr;
  } forbidden;
};

// Returns a name such as "add_f32_avx2", or "add_reference" if `fast` is null.
std::string elementwise_name(std::string_view function, ir::Type type, const Microkernels* fast);

Step elementwise_step(const ir::Operands& operands, const Elementwise& elementwise);
std::unique_ptr<Kernel> make_elementwise_kernel(Elementwise elementwise);

// Applies a function of one element, or of two, along a strip.
template <class In, class Out, class Function>
void map_strip(const Strip& strip, const Function& function) {
  const auto* in = static_cast<const In*>(strip.in[0]);
  auto* out = static_cast<Out*>(strip.out);
  for (int64_t i = 0; i < strip.count; ++i) out[i] = static_cast<Out>(function(in[i]));
}

template <class In, class Out, class Function>
void zip_strip(const Strip& strip, const Function& function) {
  const auto* a = static_cast<const In*>(strip.in[0]);
  const auto* b = static_cast<const In*>(strip.in[1]);
  auto* out = static_cast<Out*>(strip.out);
  for (int64_t i = 0; i < strip.count; ++i) {
    out[i] = static_cast<Out>(function(a[i * strip.step[0]], b[i * strip.step[1]]));
  }
}

// This is ir::dispatch over the integer types of whole bytes.
template <class Body>
void dispatch_integer(ir::Type type, const Body& body) {
  ir::dispatch<int32_t, int64_t, int8_t, uint8_t, int16_t, uint16_t, uint32_t, uint64_t>(type,
                                                                                         body);
}

// An activation on integers that are not quantized.
class IntegerBounds {
 public:
  IntegerBounds(const ir::Activation& activation, ir::Type type)
      : range_(activation.range_in(ir::make_value(type, {}))),
        has_top_(activation.max != ir::Activation::kInfinity) {}

  template <class T>
  T apply(T x) const {
    const T raised = std::max(x, static_cast<T>(range_.min));
    return has_top_ ? std::min(raised, static_cast<T>(range_.max)) : raised;
  }

 private:
  ir::IntegerRange range_;
  // A range cannot reach the top of u64.
  bool has_top_;
};

// A function between quantized values that have lost their zero points. Its result need not be in
// any type's range. It is applied to many at once, so that a call costs little.
class IntegerFunction {
 public:
  template <std::invocable<int64_t> Function>
  IntegerFunction(const Function& function)
      : apply_([function](std::span<int64_t> values) {
          for (int64_t& value : values) value = function(value);
        }) {}

  void apply(std::span<int64_t> values) const { apply_(values); }

 private:
  std::function<void(std::span<int64_t>)> apply_;
};

// Maps between quantized types of up to 32 bits. From 8 bits to 8, and for a large s16 tensor, the
// fast kernel is a table.
Elementwise map_integers(std::string_view name, const ir::Operands& operands, const Target& target,
                         IntegerFunction function);

}  // namespace npu::cpu
