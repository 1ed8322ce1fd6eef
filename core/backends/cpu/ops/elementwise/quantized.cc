#include "ir/ops/quantized.h"

#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/elementwise/choose_scale.h"
#include "backends/cpu/ops/elementwise/quantized_binary.h"

namespace npu::cpu {
namespace {

// Applies function(x, scale, zero point) along a strip.
template <class In, class Stored, class Out, class Function>
void map_scaled_strip(const Strip& strip, const Function& function) {
  const auto* x = static_cast<const In*>(strip.in[0]);
  const auto* scale = static_cast<const float*>(strip.in[1]);
  const auto* zero_point = static_cast<const Stored*>(strip.in[2]);
  for (int64_t i = 0; i < strip.count; ++i) {
    static_cast<Out*>(strip.out)[i] = static_cast<Out>(
        function(x[i * strip.step[0]], scale[i * strip.step[1]], zero_point[i * strip.step[2]]));
  }
}

std::unique_ptr<Kernel> make_quantize_linear(const ir::Operands& operands, const Target& target) {
  const ir::Type type = operands.out[0].type;
  const ir::IntegerRange range = operands.attributes<ir::QuantizeLinear>().range;
  if (const auto fast = target.fast ? target.fast->rounded.quantize(type) : nullptr) {
    return make_elementwise_kernel(
        {elementwise_name("quantize", type, target.fast), 0.8, [=](const Strip& strip) {
           fast(strip, static_cast<int32_t>(range.min), static_cast<int32_t>(range.max));
         }});
  }
  return make_elementwise_kernel(
      {"quantize_reference", 20, [=](const Strip& strip) {
         ir::dispatch<uint8_t, int8_t, uint16_t, int16_t>(type, [&]<class T>() {
           map_scaled_strip<float, T, T>(strip, [&](float x, float scale, int32_t zero_point) {
             return ir::round_to_even(x / scale, zero_point, range);
           });
         });
       }});
}

std::unique_ptr<Kernel> make_dequantize_linear(const ir::Operands& operands, const Target& target) {
  const ir::Type type = operands.in[0].type;
  if (const auto fast = target.fast ? target.fast->rounded.dequantize(type) : nullptr) {
    return make_elementwise_kernel({elementwise_name("dequantize", type, target.fast), 0.5, fast});
  }
  return make_elementwise_kernel(
      {"dequantize_reference", 3, [=](const Strip& strip) {
         ir::dispatch<uint8_t, int8_t, uint16_t, int16_t, int32_t>(type, [&]<class T>() {
           map_scaled_strip<T, T, float>(strip, [](int64_t x, float scale, int64_t zero_point) {
             return static_cast<float>(x - zero_point) * scale;
           });
         });
       }});
}

float multiply_add(int32_t stored, float factor, float addend) {
  return std::fma(static_cast<float>(stored), factor, addend);
}

// ONNX has no such operators. These orders are those that give ONNX Runtime's results.
RoundedPair make_rounded_pair(const ir::QuantizedBinary& binary) {
  const auto& [multiplies, a, b, result, range, rounding] = binary;
  RoundedPair pair{.offset = static_cast<float>(result.zero_point),
                   .a_zero_point = a.zero_point,
                   .b_zero_point = b.zero_point,
                   .min = static_cast<int32_t>(range.min),
                   .max = static_cast<int32_t>(range.max)};
  if (multiplies) {
    pair.first = a.scale * b.scale / result.scale;
    return pair;
  }
  pair.first = a.scale / result.scale;
  pair.second = b.scale / result.scale;
  pair.offset -=
      multiply_add(a.zero_point, pair.first, pair.second * static_cast<float>(b.zero_point));
  return pair;
}

std::unique_ptr<Kernel> make_rounded_binary(const ir::Operands& operands, const Target& target) {
  const auto& binary = operands.attributes<ir::QuantizedBinary>();
  const ir::Type type = operands.out[0].type;
  if (binary.rounding == ir::QuantizedBinary::Rounding::kFixedPoint) {
    return make_elementwise_kernel(fixed_point_sum(binary, type, target));
  }
  const RoundedPair pair = make_rounded_pair(binary);
  const std::string name =
      elementwise_name(binary.multiplies ? "multiply" : "add", type, target.fast);
  if (target.fast != nullptr) {
    const auto fast = target.fast->rounded.binary(binary.multiplies, type);
    return make_elementwise_kernel({name, 1, [=](const Strip& strip) { fast(strip, pair); }});
  }
  const auto combine = [pair, multiplies = binary.multiplies](int32_t a, int32_t b) {
    const auto product = static_cast<float>((a - pair.a_zero_point) * (b - pair.b_zero_point));
    const float steps =
        multiplies ? product * pair.first + pair.offset
                   : multiply_add(a, pair.first, multiply_add(b, pair.second, pair.offset));
    return ir::round_to_even(steps, 0, {pair.min, pair.max});
  };
  return make_elementwise_kernel({name, 20, [=](const Strip& strip) {
                                    ir::dispatch<uint8_t, int8_t>(
                                        type, [&]<class T>() { zip_strip<T, T>(strip, combine); });
                                  }});
}

std::unique_ptr<Kernel> make_look_up(const ir::Operands& operands, const Target& target) {
  return make_elementwise_kernel(
      {elementwise_name("look_up", operands.in[0].type, target.fast), target.fast ? 0.3 : 2,
       [table = operands.attributes<ir::LookUp>().table, fast = target.fast](const Strip& strip) {
         if (fast != nullptr) return fast->elementwise.look_up(strip, table.data());
         map_strip<uint8_t, uint8_t>(strip, [&](uint8_t bits) { return table[bits]; });
       }});
}

Step plan_choose_scale(const ir::Operands& operands, const Target& target) {
  return {.kernel = elementwise_name("choose_scale", ir::Type::kF32, target.fast),
          .run = [count = operands.in[0].elements(), fast = target.fast](StepContext& context) {
            const ir::Scaling chosen = choose_scale(context, count, fast);
            *context.out<float>(0) = chosen.scale;
            *context.out<uint8_t>(1) = static_cast<uint8_t>(chosen.zero_point);
          }};
}

}  // namespace

KernelRows quantized_kernels() {
  return {{&ir::kQuantizeLinear, make_quantize_linear},
          {&ir::kDequantizeLinear, make_dequantize_linear},
          {&ir::kQuantizedBinary, make_rounded_binary},
          {&ir::kLookUp, make_look_up},
          {&ir::kChooseScale, plain<plan_choose_scale>}};
}

}  // namespace npu::cpu
