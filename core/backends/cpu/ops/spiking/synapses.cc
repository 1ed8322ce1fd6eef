// Weights applied to spikes, at a cost that goes with how many there are.

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/engine/stop_watch.h"
#include "backends/cpu/engine/weight_cache.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "base/arithmetic.h"
#include "base/memory_budget.h"
#include "ir/ops/spiking.h"

namespace npu::cpu {
namespace {

// A guess at how many inputs spike, for sharing work between threads.
constexpr double kUsualActivity = 0.15;

constexpr int64_t kMostSynapses = int64_t{1} << 33;
constexpr int64_t kMostPairsOnAxis = 1 << 27;

struct SynapseGeometry {
  explicit SynapseGeometry(const ir::Operands& operands) {
    const auto& synapses = operands.attributes<ir::Synapses>();
    const ir::Shape& weights = operands.in[1].shape;
    rows = ir::sweep(synapses.window.rows, synapses.rows, weights[2]);
    columns = ir::sweep(synapses.window.columns, synapses.columns, weights[3]);
    channels_first = synapses.channels_first;
    groups = synapses.channels / weights[1];
    group_inputs = weights[1];
    group_outputs = weights[0] / groups;
  }

  int64_t channels() const { return groups * group_inputs; }
  int64_t taps() const { return rows.kernel * columns.kernel; }
  int64_t pixels() const { return rows.output * columns.output; }
  int64_t inputs() const { return rows.input * columns.input * channels(); }
  int64_t outputs() const { return pixels() * groups * group_outputs; }
  int64_t macs() const { return outputs() * taps() * group_inputs; }
  bool is_matrix() const {
    return inputs() == group_inputs && pixels() == 1 && taps() == 1 && rows.pad_before == 0 &&
           columns.pad_before == 0;
  }

  struct Place {
    int64_t row;
    int64_t column;
    int64_t channel;
  };
  Place place_of(int64_t input) const {
    const int64_t cells = rows.input * columns.input;
    const int64_t cell = channels_first ? input % cells : input / channels();
    return {cell / columns.input, cell % columns.input,
            channels_first ? input / cells : input % channels()};
  }

  ir::Sweep rows{};
  ir::Sweep columns{};
  bool channels_first;
  int64_t groups;
  int64_t group_inputs;
  int64_t group_outputs;
};

// The output whose window has this input under this tap, or -1.
int64_t output_reached(const ir::Sweep& sweep, int64_t input, int64_t tap) {
  const int64_t distance = input - sweep.source(0, tap);
  const bool is_reached =
      distance >= 0 && distance % sweep.stride == 0 && distance / sweep.stride < sweep.output;
  return is_reached ? distance / sweep.stride : -1;
}

// Adding zero turns -0 into 0. A sum that starts so is not changed by a product of zero.
float first_sum(float bias) { return bias + 0.0F; }

Buffer float_zeros(int64_t count) { return Buffer::zeros(count * int64_t{sizeof(float)}); }

class SynapsesReference final : public Kernel {
 public:
  Step plan(const ir::Operands& operands) const override {
    const SynapseGeometry shape(operands);
    const int64_t images = operands.in[0].elements() / shape.inputs();
    return {.kernel = "synapses_reference",
            .macs = images * shape.macs(),
            .run = [=](StepContext& context) {
              parallel_watched(context, images, static_cast<double>(shape.macs()),
                               [&](int64_t image, int, StopWatch& watch) {
                                 convolve(context, shape, image, watch);
                               });
            }};
  }

 private:
  static void convolve(const StepContext& context, const SynapseGeometry& shape, int64_t image,
                       StopWatch& watch) {
    const float* in = context.in<float>(0) + image * shape.inputs();
    float* out = context.out<float>() + image * shape.outputs();
    const int64_t channels = shape.groups * shape.group_outputs;
    for (int64_t output = 0; output < shape.outputs(); ++output) {
      out[output] = first_sum(context.in<float>(2)[output % channels]);
    }
    for (int64_t input = 0; input < shape.inputs(); ++input) {
      if (in[input] == 0) continue;
      watch.spend(shape.taps() * (shape.group_outputs + 50));
      const auto place = shape.place_of(input);
      const int64_t first = place.channel / shape.group_inputs * shape.group_outputs;
      for (int64_t tap = 0; tap < shape.taps(); ++tap) {
        const int64_t row = output_reached(shape.rows, place.row, tap / shape.columns.kernel);
        const int64_t column =
            output_reached(shape.columns, place.column, tap % shape.columns.kernel);
        if (row < 0 || column < 0) continue;
        for (int64_t channel = first; channel < first + shape.group_outputs; ++channel) {
          const int64_t filter = channel * shape.group_inputs + place.channel % shape.group_inputs;
          out[(row * shape.columns.output + column) * channels + channel] +=
              in[input] * context.in<float>(1)[filter * shape.taps() + tap];
        }
      }
    }
  }
};

class PackedSynapses : public Kernel {
 public:
  PackedSynapses(const ir::Operands& operands, const Microkernels& fast)
      : fast_(fast),
        shape_(operands),
        padded_(round_up(shape_.group_outputs, fast.spiking.lanes)),

        bias_(float_zeros(shape_.groups * padded_)) {
    for (int64_t channel = 0; channel < operands.in[2].elements(); ++channel) {
      bias_.data<float>()[channel / shape_.group_outputs * padded_ +
                          channel % shape_.group_outputs] =
          first_sum(operands.in[2].data->data<float>()[channel]);
    }
  }

  bool has_packed(size_t input) const override { return input > 0; }
  int64_t packed_bytes() const override { return bias_.size(); }

 protected:
  // Sets weights_. `fill` writes the given weights into zeros, in the layout that `name` stands
  // for.
  void pack(const ir::Operands& operands, const char* name, WeightCache& cache,
            FunctionRef<void(const float*, float*)> fill) {
    const ir::Constant& given = operands.in[1].data;
    weights_ = cache.pack(given,
                          {name,
                           {fast_.spiking.lanes, shape_.groups, shape_.group_inputs,
                            shape_.group_outputs, shape_.taps()}},
                          [&] {
                            Buffer packed =
                                float_zeros(shape_.channels() * shape_.taps() * padded_);
                            fill(given.data<float>(), packed.data<float>());
                            return packed;
                          });
  }

  double image_cycles() const {
    const auto spikes = kUsualActivity * static_cast<double>(shape_.macs());
    return 30 + (2 * spikes + static_cast<double>(shape_.inputs() + shape_.outputs())) /
                    static_cast<double>(fast_.spiking.lanes);
  }

  const Microkernels& fast_;
  const SynapseGeometry shape_;
  const int64_t padded_;
  ir::Constant weights_;
  Buffer bias_;
};

class SynapseMatrix final : public PackedSynapses {
 public:
  SynapseMatrix(const ir::Operands& operands, const Microkernels& fast, WeightCache& cache)
      : PackedSynapses(operands, fast) {
    const int64_t depth = shape_.inputs();
    const int64_t panel = SpikeProduct::kPanelVectors * fast.spiking.lanes;
    pack(operands, "spike_matrix", cache, [&](const float* given, float* packed) {
      for (int64_t output = 0; output < shape_.outputs(); ++output) {
        const int64_t first = output / panel * panel;
        const int64_t width = std::min(panel, padded_ - first);
        float* to = packed + first * depth + output - first;
        for (int64_t input = 0; input < depth; ++input) {
          to[input * width] = given[output * depth + input];
        }
      }
    });
  }

  Step plan(const ir::Operands& operands) const override {
    const int64_t depth = shape_.inputs();
    const int64_t outputs = shape_.outputs();
    const int64_t rows = operands.in[0].elements() / depth;
    const int64_t block = std::clamp<int64_t>(rows, 1, SpikeProduct::kMostRows);
    const double cycles = image_cycles() * static_cast<double>(block);
    const auto run = [this, depth, outputs, rows, block, cycles](StepContext& context) {
      context.parallel(
          ceil_div(rows, block), cycles, [&](int64_t begin, int64_t end, int thread_index) {
            for (int64_t row = begin * block; row < end * block; row += block) {
              fast_.spiking.multiply({.in = context.in<float>(0) + row * depth,
                                      .rows = std::min(block, rows - row),
                                      .depth = depth,
                                      .weights = weights_.data<float>(),
                                      .bias = bias_.data<float>(),
                                      .outputs = outputs,
                                      .out = context.out<float>() + row * outputs,
                                      .places = context.thread_scratch<int32_t>(thread_index)});
            }
          });
    };
    return {.kernel = cat("spike_matrix_f32_", fast_.isa),
            .macs = rows * shape_.macs(),
            .thread_scratch_bytes = (block * depth + kPlacesSlack) * int64_t{sizeof(int32_t)},
            .run = run};
  }
};

class SynapseSpread final : public PackedSynapses {
 public:
  SynapseSpread(const ir::Operands& operands, const Microkernels& fast, WeightCache& cache)
      : PackedSynapses(operands, fast) {
    // Tables hold 32-bit offsets.
    ir::check_size({shape_.pixels(), shape_.groups, padded_});
    ir::check_size({shape_.channels(), shape_.taps(), padded_});
    pack(operands, "spike_convolution", cache,
         [this](const float* given, float* packed) { reorder(given, packed); });
    make_tables();
  }

  int64_t packed_bytes() const override {
    return PackedSynapses::packed_bytes() + std::ssize(fans_) * int64_t{sizeof fans_[0]} +
           std::ssize(taps_) * int64_t{sizeof taps_[0]};
  }

  Step plan(const ir::Operands& operands) const override {
    const int64_t images = operands.in[0].elements() / shape_.inputs();
    const SpikeSpread spread{.inputs = shape_.inputs(),
                             .fans = fans_.data(),
                             .taps = taps_.data(),
                             .weights = weights_.data<float>(),
                             .bias = bias_.data<float>(),
                             .pixels = shape_.pixels(),
                             .groups = shape_.groups,
                             .channels = shape_.group_outputs,
                             .padded = padded_};
    const int64_t own_sums =
        padded_ == spread.channels ? 0 : spread.pixels * spread.groups * padded_;
    const auto run = [this, images, spread, own_sums](StepContext& context) {
      context.parallel(images, image_cycles(), [&](int64_t begin, int64_t end, int thread_index) {
        for (int64_t image = begin; image < end; ++image) {
          float* out = context.out<float>() + image * shape_.outputs();
          fast_.spiking.spread(spread, context.in<float>(0) + image * spread.inputs,
                               context.thread_scratch<int32_t>(thread_index) + own_sums,
                               own_sums > 0 ? context.thread_scratch<float>(thread_index) : out,
                               out);
        }
      });
    };
    return {
        .kernel = cat("spike_convolution_f32_", fast_.isa),
        .macs = images * shape_.macs(),
        .thread_scratch_bytes = (own_sums + spread.inputs + kPlacesSlack) * int64_t{sizeof(float)},
        .run = run};
  }

 private:
  // Along an axis, one input reaches these outputs. They are counted from `first`, and each has its
  // tap.
  struct Reach {
    int64_t first = 0;
    // Its index among the axis's patterns, of which there are few.
    size_t pattern = 0;
  };
  using Pattern = CountedVector<std::pair<int64_t, int64_t>>;

  static CountedVector<Reach> reaches_along(const ir::Sweep& sweep,
                                            std::vector<Pattern>& patterns) {
    CountedVector<Reach> reaches(sweep.input);
    std::map<Pattern, size_t> numbers;
    for (int64_t input = 0; input < sweep.input; ++input) {
      Pattern pattern;
      for (int64_t tap = sweep.kernel - 1; tap >= 0; --tap) {
        const int64_t output = output_reached(sweep, input, tap);
        if (output < 0) continue;
        if (pattern.empty()) reaches[input].first = output;
        pattern.emplace_back(output - reaches[input].first, tap);
      }
      const auto [known, is_new] = numbers.emplace(pattern, patterns.size());
      if (is_new) patterns.push_back(std::move(pattern));
      reaches[input].pattern = known->second;
    }
    return reaches;
  }

  // The packed order is [input channel][tap][padded].
  void reorder(const float* given, float* packed) const {
    const int64_t filter = shape_.group_inputs * shape_.taps();
    for (int64_t channel = 0; channel < shape_.groups * shape_.group_outputs; ++channel) {
      float* to = packed + channel / shape_.group_outputs * filter * padded_ +
                  channel % shape_.group_outputs;
      for (int64_t at = 0; at < filter; ++at) to[at * padded_] = given[channel * filter + at];
    }
  }

  void make_tables() {
    std::vector<Pattern> downs;
    std::vector<Pattern> acrosses;
    const CountedVector<Reach> rows = reaches_along(shape_.rows, downs);
    const CountedVector<Reach> columns = reaches_along(shape_.columns, acrosses);
    const auto sums_at = [&](int64_t row, int64_t column, int64_t group) {
      return static_cast<int32_t>(((row * shape_.columns.output + column) * shape_.groups + group) *
                                  padded_);
    };

    const auto entries = [](const std::vector<Pattern>& patterns) {
      int64_t count = 0;
      for (const Pattern& pattern : patterns) count += std::ssize(pattern);
      return count;
    };
    const ir::Shape table{entries(downs), entries(acrosses)};
    require_support(table.elements() <= limits::kWindow, "its window of ", shape_.rows.kernel,
                    " by ", shape_.columns.kernel, " is too large");

    std::vector<int32_t> bounds{0};
    for (const Pattern& down : downs) {
      for (const Pattern& across : acrosses) {
        for (const auto& [row, row_tap] : down) {
          for (const auto& [column, column_tap] : across) {
            const int64_t tap = row_tap * shape_.columns.kernel + column_tap;
            taps_.push_back({sums_at(row, column, 0), static_cast<int32_t>(tap * padded_)});
          }
        }
        bounds.push_back(static_cast<int32_t>(taps_.size()));
      }
    }

    fans_.reserve(shape_.inputs());
    for (int64_t input = 0; input < shape_.inputs(); ++input) {
      const auto place = shape_.place_of(input);
      const Reach& row = rows[place.row];
      const Reach& column = columns[place.column];
      const size_t list = row.pattern * acrosses.size() + column.pattern;
      fans_.push_back({sums_at(row.first, column.first, place.channel / shape_.group_inputs),
                       static_cast<int32_t>(place.channel * shape_.taps() * padded_), bounds[list],
                       bounds[list + 1]});
    }
  }

  CountedVector<SpikeSpread::Fan> fans_;
  CountedVector<SpikeSpread::Tap> taps_;
};

// Neither one image nor the making of its tables can be stopped part way.
void check_synapse_count(const SynapseGeometry& shape) {
  const auto check = [](double count, int64_t most, const char* what) {
    if (count <= static_cast<double>(most)) return;
    fail(ErrorKind::kLimit, "it has ", count, " ", what, ", and the most allowed is ", most);
  };
  check(
      static_cast<double>(shape.outputs()) * static_cast<double>(shape.taps() * shape.group_inputs),
      kMostSynapses, "synapses");
  for (const ir::Sweep& sweep : {shape.rows, shape.columns}) {
    check(static_cast<double>(sweep.input * sweep.kernel), kMostPairsOnAxis,
          "pairs of a cell and a tap along one axis");
  }
}

std::unique_ptr<Kernel> make_synapses(const ir::Operands& operands, const Target& target) {
  require_support(operands.in[1].data && operands.in[2].data, "its weights are not constants");
  const SynapseGeometry shape(operands);
  check_synapse_count(shape);
  if (target.fast == nullptr) return std::make_unique<SynapsesReference>();
  if (shape.is_matrix()) {
    return std::make_unique<SynapseMatrix>(operands, *target.fast, *target.weights);
  }
  return std::make_unique<SynapseSpread>(operands, *target.fast, *target.weights);
}

}  // namespace

KernelRows synapse_kernels() { return {{&ir::kSynapses, make_synapses}}; }

}  // namespace npu::cpu
