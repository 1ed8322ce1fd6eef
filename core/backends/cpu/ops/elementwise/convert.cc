#include "ir/ops/convert.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <limits>
#include <type_traits>

#include "backends/cpu/microkernels/fixed_point.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/elementwise/elementwise_kernel.h"
#include "base/arithmetic.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

using ir::Type;

// These two steps see whole tensors, since a scale may depend on an element's place, and an element
// may be part of a byte. `convert` is given ranges of elements that start at multiples of kBlock.
template <class Convert>
Step conversion_step(const std::string& name, int64_t count, double cycles, Convert convert) {
  constexpr int64_t kBlock = 256;
  return {.kernel = name, .run = [=](StepContext& context) {
            context.parallel(ceil_div(count, kBlock), kBlock * cycles,
                             [&](int64_t begin, int64_t end, int /*thread_index*/) {
                               convert(context, begin * kBlock, std::min(end * kBlock, count));
                             });
          }};
}

// Calls the microkernel for each run of elements that share a scale.
Step scaling_step(const std::string& name, const ir::Operands& operands,
                  const ir::Quantization& quantization, ScaledMicrokernels::Conversion scale) {
  if (!quantization.is_per_axis()) {
    return elementwise_step(
        operands, {name, 0.6,
                   [scale, factor = quantization.scale(), zero_point = quantization.zero_point()](
                       const Strip& strip) { scale(strip, factor, zero_point); }});
  }
  const ir::Shape& shape = operands.in[0].shape;
  const int64_t run = shape.elements(quantization.axis + 1, shape.rank());
  const int64_t channels = std::ssize(quantization.scales);
  const int64_t in_width = ir::byte_width(operands.in[0].type);
  const int64_t out_width = ir::byte_width(operands.out[0].type);
  return conversion_step(
      name, shape.elements(), run < 16 ? 20 : 0.6,
      [=](const StepContext& context, int64_t begin, int64_t end) {
        int64_t channel = begin / run % channels;
        for (int64_t run_end = (begin / run + 1) * run; begin < end; run_end += run) {
          const int64_t count = std::min(run_end, end) - begin;
          scale({count, {context.in(0) + begin * in_width}, {1}, context.out() + begin * out_width},
                quantization.scale(channel), quantization.zero_point(channel));
          begin += count;
          if (++channel == channels) channel = 0;
        }
      });
}

Step plan_quantize_float(const ir::Operands& operands, const Target& target) {
  const ir::Typespec spec = operands.out[0];
  const ir::Quantization& quantization = operands.out[0].quantization;
  if (const auto fast = target.fast ? target.fast->scaled.quantize(spec.type) : nullptr) {
    return scaling_step(elementwise_name("quantize", spec.type, target.fast), operands,
                        quantization, fast);
  }
  return conversion_step("quantize_reference", spec.elements(), 20,
                         [=](const StepContext& context, int64_t begin, int64_t end) {
                           ir::from_real(spec, quantization, context.in<float>(0), begin, end,
                                         context.out());
                         });
}

std::unique_ptr<Kernel> make_quantize(const ir::Operands& operands, const Target& target) {
  const ir::Value& input = operands.in[0];
  const ir::Value& output = operands.out[0];
  if (input.type == Type::kF32) return make_plain_kernel(plan_quantize_float, target);
  const auto requantize = [ratio =
                               Multiplier::of(double{input.scale()} / output.scale())](int64_t x) {
    return ratio.rescale(static_cast<int32_t>(saturate<32>(x)));
  };
  return make_elementwise_kernel(map_integers("requantize", operands, target, requantize));
}

// Converts to f32, as `quantization` says.
Step to_real_step(std::string_view name, const ir::Operands& operands,
                  const ir::Quantization& quantization, const Target& target) {
  const ir::Typespec spec = operands.in[0];
  if (spec.type == Type::kF32) return view_step(operands);
  if (const auto fast = target.fast ? target.fast->scaled.dequantize(spec.type) : nullptr) {
    return scaling_step(elementwise_name(name, spec.type, target.fast), operands, quantization,
                        fast);
  }
  return conversion_step(elementwise_name(name, spec.type, nullptr), spec.elements(), 20,
                         [=](const StepContext& context, int64_t begin, int64_t end) {
                           ir::to_real(spec, quantization, context.in(0), begin, end,
                                       context.out<float>());
                         });
}

Step plan_dequantize(const ir::Operands& operands, const Target& target) {
  return to_real_step("dequantize", operands, operands.in[0].quantization, target);
}

bool is_narrow_float(Type type) { return ir::is_float(type) && ir::bit_width(type) < 32; }

// A cast goes through a type that holds every input exactly (double, int64_t or uint64_t), so that
// its code grows with the number of types and not with its square.
template <class Wide>
void widen(Type type, const std::byte* data, int64_t first, int64_t count, Wide* wide) {
  const auto fill = [&](const auto& element) {
    for (int64_t i = 0; i < count; ++i) wide[i] = static_cast<Wide>(element(first + i));
  };
  const auto copy = [&]<class T>() {
    fill([&](int64_t i) { return reinterpret_cast<const T*>(data)[i]; });
  };
  if constexpr (std::is_same_v<Wide, uint64_t>) {
    copy.template operator()<uint64_t>();
  } else if constexpr (std::is_same_v<Wide, int64_t>) {
    if (type == Type::kPred) return fill([&](int64_t i) { return data[i] != std::byte{0}; });
    if (ir::bit_width(type) >= 8) return dispatch_integer(type, copy);
    fill([&](int64_t i) { return ir::integer_at(type, data, i); });
  } else if (is_narrow_float(type)) {
    const Type storage = ir::bit_width(type) == 8 ? Type::kU8 : Type::kU16;
    fill([&](int64_t i) {
      return ir::decode_float(type, static_cast<uint32_t>(ir::integer_at(storage, data, i)));
    });
  } else if (type == Type::kC64) {
    fill([&](int64_t i) { return reinterpret_cast<const float*>(data)[2 * i]; });
  } else {
    ir::dispatch<float, double>(type, copy);
  }
}

template <class T, class Wide>
T to_integer(Wide wide) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_floating_point_v<Wide>) {
    if (std::isnan(wide)) return 0;
    if (wide <= static_cast<Wide>(Limits::min())) return Limits::min();
    if (wide >= static_cast<Wide>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(wide);
}

template <class Wide>
void narrow(Type type, const Strip& strip) {
  const auto same = [](Wide wide) { return wide; };
  const auto to_float = [](Wide wide) { return static_cast<float>(wide); };
  const auto encode = [&](Wide wide) { return ir::encode_float(type, to_float(wide)); };
  if (type == Type::kPred) return map_strip<Wide, bool>(strip, same);
  if (type == Type::kF32) return map_strip<Wide, float>(strip, same);
  if (type == Type::kF64) return map_strip<Wide, double>(strip, same);
  if (type == Type::kC64) return map_strip<Wide, std::complex<float>>(strip, to_float);
  if (const int bits = ir::bit_width(type); bits < 8) {
    for (int64_t i = 0; i < strip.count; ++i) {
      ir::store_bits(bits, strip.out, i,
                     to_integer<int64_t>(static_cast<const Wide*>(strip.in[0])[i]));
    }
    return;
  }
  if (ir::is_integer(type)) {
    return dispatch_integer(type, [&]<class T>() {
      map_strip<Wide, T>(strip, [](Wide wide) { return to_integer<T>(wide); });
    });
  }
  if (ir::bit_width(type) == 8) return map_strip<Wide, uint8_t>(strip, encode);
  map_strip<Wide, uint16_t>(strip, encode);
}

template <class Wide>
void cast_range(Type from, Type to, const StepContext& context, int64_t begin, int64_t end) {
  std::array<Wide, 256> wide;
  for (; begin < end; begin += std::ssize(wide)) {
    const int64_t count = std::min<int64_t>(std::ssize(wide), end - begin);
    widen(from, context.in(0), begin, count, wide.data());
    narrow<Wide>(to, {count, {wide.data()}, {1}, context.out() + begin * ir::bit_width(to) / 8});
  }
}

Step plan_cast(const ir::Operands& operands, const Target& target) {
  const Type from = operands.in[0].type;
  const Type to = operands.out[0].type;
  if (from == to) return view_step(operands);
  if (to == Type::kF32 && target.fast != nullptr && target.fast->scaled.dequantize(from)) {
    return to_real_step("cast", operands, {}, target);
  }
  if (const auto fast = target.fast ? target.fast->elementwise.cast(from, to) : nullptr) {
    return elementwise_step(operands, {elementwise_name("cast", from, target.fast), 0.5, fast});
  }
  const auto cast = from == Type::kU64                         ? cast_range<uint64_t>
                    : ir::is_float(from) || from == Type::kC64 ? cast_range<double>
                                                               : cast_range<int64_t>;
  return conversion_step("cast_reference", operands.in[0].elements(), is_narrow_float(to) ? 60 : 4,
                         [=](const StepContext& context, int64_t begin, int64_t end) {
                           cast(from, to, context, begin, end);
                         });
}

std::unique_ptr<Kernel> make_fake_quantize(const ir::Operands& operands, const Target& /*target*/) {
  const auto& range = operands.attributes<ir::FakeQuantize>();
  const auto top = static_cast<float>((1 << range.bits) - 1);
  const float scale = (range.max - range.min) / top;
  const float zero_point = std::round(std::clamp(-range.min / scale, 0.0F, top));
  const ir::Activation bounds{-zero_point * scale, (top - zero_point) * scale};
  return make_elementwise_kernel(
      {"fake_quantize_reference", 15, [=, inverse = 1 / scale](const Strip& strip) {
         map_strip<float, float>(strip, [&](float x) {
           return std::round((bounds.apply(x) - bounds.min) * inverse) * scale + bounds.min;
         });
       }});
}

}  // namespace

KernelRows convert_kernels() {
  return {{&ir::kQuantize, make_quantize},
          {&ir::kDequantize, plain<plan_dequantize>},
          {&ir::kCast, plain<plan_cast>},
          {&ir::kFakeQuantize, make_fake_quantize}};
}

}  // namespace npu::cpu
