#include "backends/cpu/ops/elementwise/elementwise_kernel.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <utility>

#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/elementwise/broadcast.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

// Threads share the output in blocks of this many elements, which are whole vectors.
constexpr int64_t kBlock = 256;
// A table of every s16 takes 128 KiB. Over this many elements, it repays its making in four runs.
constexpr int64_t kWorthWideTable = 16384;

void refuse_forbidden(StepContext& context, const Elementwise::Forbidden& forbidden,
                      const ir::Typespec& spec) {
  const std::byte* data = context.in(forbidden.input);
  const int64_t count = spec.elements();
  std::atomic<int64_t> first = count;
  context.parallel(count, 2, [&](int64_t begin, int64_t end, int /*thread_index*/) {
    int64_t at = begin;
    dispatch_integer(spec.type, [&, range = forbidden.range]<class T>() {
      at = std::find_if(reinterpret_cast<const T*>(data) + begin,
                        reinterpret_cast<const T*>(data) + end,
                        [=](T stored) {
                          return static_cast<int64_t>(stored) >= range.min &&
                                 static_cast<int64_t>(stored) <= range.max;
                        }) -
           reinterpret_cast<const T*>(data);
    });
    int64_t known = first;
    while (at < end && at < known && !first.compare_exchange_weak(known, at)) {
    }
  });
  if (first < count) {
    fail(ErrorKind::kInvalidInput, "element ", first.load(), " of its input ", forbidden.input,
         " is ", ir::integer_at(spec.type, data, first), ", ", forbidden.complaint);
  }
}

struct IntegerMap {
  ir::Type from;
  int64_t from_zero_point;
  int64_t to_width;
  int64_t to_zero_point;
  ir::IntegerRange range;
  IntegerFunction function;

  void operator()(const Strip& strip) const {
    std::array<int64_t, kBlock> values;
    for (int64_t first = 0; first < strip.count; first += kBlock) {
      const int64_t count = std::min(kBlock, strip.count - first);
      ir::dispatch<int8_t, uint8_t, int16_t, uint16_t, int32_t>(from, [&]<class T>() {
        map_strip<T, int64_t>(
            {count, {static_cast<const T*>(strip.in[0]) + first}, {1}, values.data()},
            [zero = from_zero_point](T stored) { return stored - zero; });
      });
      function.apply(std::span(values).first(count));
      const Strip results{
          count, {values.data()}, {1}, static_cast<std::byte*>(strip.out) + first * to_width};
      const auto store = [zero = to_zero_point, held = range](int64_t value) {
        return std::min(std::max(value + zero, held.min), held.max);
      };
      if (to_width == 1) map_strip<int64_t, uint8_t>(results, store);
      if (to_width == 2) map_strip<int64_t, uint16_t>(results, store);
      if (to_width == 4) map_strip<int64_t, uint32_t>(results, store);
    }
  }
};

// The output is one long line of elements, which Broadcast cuts into strips.
class ElementwiseRows final : public RowStep {
 public:
  ElementwiseRows(const Broadcast::Shapes& shapes, const Elementwise& elementwise)
      : RowStep(shapes.dense_views(), same_rows(shapes.shapes[shapes.inputs])),
        shapes_(shapes),
        broadcast_(shapes, layout()),
        compute_(elementwise.compute) {
    const ir::Shape& output = shapes.shapes[shapes.inputs];
    grid_ = {.images = output.elements(0, std::max(output.rank() - 3, 0)),
             .rows = same_rows(output).output,
             .band = kBlock,
             .cycles = kBlock * elementwise.cycles,
             .row_length = output.elements(std::max(output.rank() - 2, 0), output.rank()),
             .joins_bands = true};
  }

 private:
  static ir::Sweep same_rows(const ir::Shape& shape) {
    const int64_t rows = shape.rank() >= 3 ? shape[-3] : 1;
    return {.input = rows, .output = rows, .kernel = 1, .stride = 1, .dilation = 1};
  }

  bool adapt(const Views& layout) override {
    broadcast_ = {shapes_, layout};
    return true;
  }

  void compute(const Views& views, const Band& band, std::byte* /*scratch*/) const override {
    broadcast_.for_each_strip(views, band.first, band.first + band.count, compute_);
  }

  const Broadcast::Shapes shapes_;
  Broadcast broadcast_;
  const std::function<void(const Strip&)> compute_;
};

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
  Step step =
      whole_step(std::make_shared<ElementwiseRows>(Broadcast::Shapes(operands), elementwise),
                 elementwise.name);
  step.runs_in_place = true;
  if (elementwise.forbidden.complaint == nullptr) return step;

  // The whole input is checked first, so the step offers no rows.
  step.rows = nullptr;
  step.run = [forbidden = elementwise.forbidden,
              guarded = ir::Typespec(operands.in[elementwise.forbidden.input]),
              run = std::move(step.run)](StepContext& context) {
    refuse_forbidden(context, forbidden, guarded);
    run(context);
  };
  return step;
}

std::unique_ptr<Kernel> make_elementwise_kernel(Elementwise elementwise) {
  return std::make_unique<ElementwiseKernel>(std::move(elementwise));
}

Elementwise map_integers(std::string_view name, const ir::Operands& operands, const Target& target,
                         IntegerFunction function) {
  const ir::Type from = operands.in[0].type;
  const ir::Type to = operands.out[0].type;
  IntegerMap map{from,
                 operands.in[0].zero_point(),
                 ir::byte_width(to),
                 operands.out[0].zero_point(),
                 ir::integer_range(to),
                 std::move(function)};
  if (target.fast != nullptr && from == ir::Type::kS16 && to == from &&
      operands.in[0].elements() >= kWorthWideTable) {
    const auto table = std::make_shared<std::array<uint16_t, 65536>>();
    std::iota(table->begin(), table->end(), 0);
    map({std::ssize(*table), {table->data()}, {1}, table->data()});
    return {elementwise_name(name, from, target.fast), 3, [table](const Strip& strip) {
              map_strip<uint16_t, uint16_t>(strip, [&at = *table](uint16_t x) { return at[x]; });
            }};
  }
  if (target.fast == nullptr || !ir::is_8_bit_integer(from) || !ir::is_8_bit_integer(to)) {
    return {elementwise_name(name, from, nullptr), 15, std::move(map)};
  }
  std::array<uint8_t, 256> table{};
  std::iota(table.begin(), table.end(), 0);
  map({std::ssize(table), {table.data()}, {1}, table.data()});
  return {elementwise_name(name, from, target.fast), 0.3,
          [table, look_up = target.fast->elementwise.look_up](const Strip& strip) {
            look_up(strip, table.data());
          }};
}

}  // namespace npu::cpu
