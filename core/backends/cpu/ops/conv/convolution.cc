#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/ops/conv/form.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/tiling.h"
#include "backends/cpu/ops/elementwise/choose_scale.h"
#include "backends/cpu/ops/matmul/deep_tile.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

using Kind = Arithmetic::Kind;

// A thread's scratch memory: which tile it holds, that tile's staged input, and its row terms.
struct alignas(kAlignment) Staged {
  int64_t tile;
  // The first channel of the group that the row terms are for.
  int64_t summed_channel;
  std::byte* data() { return reinterpret_cast<std::byte*>(this + 1); }
};

// The input as staging reads it.
struct StagingSource {
  const std::byte* data;
  int32_t zero_point;
};

class PackedConvolution final : public Kernel {
 public:
  PackedConvolution(const ir::Operands& operands, const Target& target, Arithmetic arithmetic,
                    const Filter::Form& form)
      : fast_(*target.fast),
        threads_(target.threads),
        arithmetic_(std::move(arithmetic)),
        epilogue_(make_epilogue(arithmetic_)),
        form_(form),
        packed_zero_point_(form.multiplies_int8 ? signed_weight_zero_point(operands) : 0),
        panels_(Filter::cut_into_panels(form, WeightLayout(operands))) {
    pack_filters(operands, *target.weights);
    const bool has_bias = arithmetic_.bias_type != ir::Type::kNone;
    const int64_t each = form.kernel->channel_bytes;
    channels_.resize(std::ssize(panels_) * each);
    for (int64_t index = 0; index < std::ssize(panels_); ++index) {
      const Filter::Panel& panel = panels_[index];
      ChannelConstants channels[kMostColumns];
      describe_channels(arithmetic_, has_bias ? operands.in[2].data->data() : nullptr,
                        panel.output_channel, panel.columns, channels);
      form.kernel->pack_channels(channels, panel.columns, epilogue_.kind,
                                 channels_.data() + index * each);
    }
  }

  bool has_packed(size_t input) const override { return input == 1 || input == 2; }
  int64_t packed_bytes() const override { return channels_.size(); }

  Step plan(const ir::Operands& operands) const override {
    const Convolution shape(operands);
    require_support(
        !is_op(operands, ir::kConvolution) || shape.input_channels == form_.groups * shape.depth,
        "it has groups, so its input's channels must be known at load; use the option \"shapes\"");
    Step step{.kernel = cat(form_.kernel->name, "_", fast_.isa), .macs = shape.macs()};
    // Tiles that are cut for several threads would slow a run that turns out to have one.
    Passes alone = cut_into_tiles(shape, 1, step);
    Passes shared = threads_ > 1 ? cut_into_tiles(shape, threads_, step) : Passes();
    if (arithmetic_.kind == Kind::kDynamic) {
      step.scratch_bytes = shape.batch * (4 * shape.output_pixels() + 2 * sample_size(shape));
    }
    step.run = [this, shape, alone = std::move(alone),
                shared = std::move(shared)](StepContext& context) {
      const StagingSource input = arithmetic_.kind == Kind::kDynamic
                                      ? quantize(context, shape)
                                      : StagingSource{context.in(0), arithmetic_.input_zero_point};
      const Passes& passes = context.pool() == nullptr || shared.empty() ? alone : shared;
      for (const auto& [filter, tiling] : passes) run_pass(context, shape, *filter, tiling, input);
    };
    return step;
  }

 private:
  using Passes = std::vector<std::pair<const Filter*, Tiling>>;

  // Makes room for them in the step's scratch memory.
  Passes cut_into_tiles(const Convolution& shape, int threads, Step& step) const {
    Passes passes;
    for (size_t index = 0; index < filters_.size(); ++index) {
      const Pass pass = describe_pass(shape, static_cast<int64_t>(index));
      if (pass.batch * pass.rows.output * pass.columns.output == 0) continue;
      const Tiling& tiling =
          passes
              .emplace_back(&filters_[index], Tiling(pass, filters_[index], *form_.kernel,
                                                     std::ssize(panels_), threads))
              .second;
      step.thread_scratch_bytes =
          std::max(step.thread_scratch_bytes, int64_t{sizeof(Staged)} + tiling.staged_bytes() +
                                                  tiling.pixels() * int64_t{sizeof(uint32_t)});
    }
    return passes;
  }

  static int64_t sample_size(const Convolution& shape) {
    return shape.input_pixels() * shape.input_channels;
  }

  // A transposed convolution is an ordinary one for each phase of its stride.
  void pack_filters(const ir::Operands& operands, WeightCache& cache) {
    const WeightLayout layout(operands);
    if (!is_op(operands, ir::kTransposedConvolution)) {
      filters_.emplace_back(operands, form_, Taps{.count = layout.rows},
                            Taps{.count = layout.columns}, cache);
      return;
    }
    const ir::Window& window = operands.attributes<ir::Linear>().window;
    for (int64_t row = 0; row < window.rows.stride; ++row) {
      for (int64_t column = 0; column < window.columns.stride; ++column) {
        filters_.emplace_back(operands, form_, phase_taps(layout.rows, window.rows.stride, row),
                              phase_taps(layout.columns, window.columns.stride, column), cache);
      }
    }
  }

  Pass describe_pass(const Convolution& shape, int64_t phase) const {
    const int64_t channels = shape.output_channels;
    Pass pass{.batch = shape.batch,
              .rows = shape.rows,
              .columns = shape.columns,
              .channels = form_.is_depthwise ? channels : shape.input_channels,
              .element_bytes = form_.multiplies_int8 ? 1 : staged_bytes(arithmetic_),
              .output_image_stride = shape.output_pixels() * channels,
              .output_row_stride = shape.columns.output * channels,
              .output_pixel_stride = channels,
              .output_pixel_bytes = channels * ir::byte_width(arithmetic_.output_type)};
    if (shape.is_transposed) {
      const auto keep_phase = [&](ir::Sweep& sweep, int64_t of, const Taps& taps, int64_t& step) {
        const int64_t first_input =
            ceil_div(std::max<int64_t>(sweep.pad_before - of, 0), sweep.stride);
        const int64_t first_output = first_input * sweep.stride + of - sweep.pad_before;
        const int64_t outputs =
            ceil_div(std::max<int64_t>(sweep.output - first_output, 0), sweep.stride);
        pass.output_origin += first_output * step;
        step *= sweep.stride;
        sweep = {taps.are_zero ? 0 : sweep.input, outputs, taps.count, 1, 1,
                 taps.count - 1 - first_input};
      };
      const int64_t across = shape.columns.stride;
      keep_phase(pass.rows, phase / across, filters_[phase].rows(), pass.output_row_stride);
      keep_phase(pass.columns, phase % across, filters_[phase].columns(), pass.output_pixel_stride);
    }
    if (form_.stages_taps_apart) {
      pass.plane_rows = std::exchange(pass.rows.kernel, 1);
      pass.plane_columns = std::exchange(pass.columns.kernel, 1);
      pass.is_staged = true;
      return pass;
    }
    const auto stays_inside = [](const ir::Sweep& sweep) {
      return sweep.pad_before <= 0 && sweep.span(sweep.output) - sweep.pad_before <= sweep.input;
    };
    const bool is_readable = arithmetic_.kind == Kind::kFloat ||
                             (form_.multiplies_int8 && !flips_signs() &&
                              filters_[phase].run_length() % form_.kernel->depth_multiple == 0);
    pass.is_staged = !is_readable || !stays_inside(pass.rows) || !stays_inside(pass.columns);

    // Pixel by pixel, the whole batch is one long row.
    const auto is_identity = [](const ir::Sweep& sweep) {
      return sweep.kernel == 1 && sweep.stride == 1 && sweep.output == sweep.input;
    };
    if (!shape.is_transposed && is_identity(pass.rows) && is_identity(pass.columns)) {
      pass.columns.input = pass.columns.output = shape.batch * shape.output_pixels();
      pass.batch = pass.rows.input = pass.rows.output = 1;
    }
    return pass;
  }

  // Fills scratch memory with a scale for each output pixel, and then the quantized input.
  StagingSource quantize(const StepContext& context, const Convolution& shape) const {
    const int64_t size = sample_size(shape);
    float* scales = context.scratch<float>();
    auto* quantized = reinterpret_cast<int16_t*>(scales + shape.batch * shape.output_pixels());
    if (arithmetic_.quantizes_whole_input) {
      const ir::Scaling how = choose_scale(context, shape.batch * size, &fast_);
      std::fill_n(scales, shape.batch * shape.output_pixels(), how.scale);
      auto* bytes = reinterpret_cast<std::byte*>(quantized);
      const auto zero_point = static_cast<uint8_t>(how.zero_point);
      context.parallel(shape.batch * size, 0.8, [&](int64_t begin, int64_t end, int) {
        const Strip strip{end - begin,
                          {context.in<float>(0) + begin, &how.scale, &zero_point},
                          {1},
                          bytes + begin};
        fast_.rounded.quantize(ir::Type::kU8)(strip, 0, UINT8_MAX);
      });
      return {bytes, how.zero_point};
    }
    context.parallel(shape.batch, static_cast<double>(size), [&](int64_t begin, int64_t end, int) {
      for (int64_t sample = begin; sample < end; ++sample) {
        const float* real = context.in<float>(0) + sample * size;
        float least = 0;
        float greatest = 0;
        fast_.int16_linear.find_range(real, size, &least, &greatest);
        const SampleQuantization how(least, greatest, arithmetic_.asymmetric_inputs);
        fast_.int16_linear.quantize(real, size, how.inverse_scale, how.zero_point,
                                    quantized + sample * size);
        std::fill_n(scales + sample * shape.output_pixels(), shape.output_pixels(), how.scale);
      }
    });
    return {reinterpret_cast<const std::byte*>(quantized), 0};
  }

  // The type of what stage() reads.
  ir::Type source_type() const {
    if (arithmetic_.quantizes_whole_input) return ir::Type::kU8;
    return arithmetic_.kind == Kind::kDynamic ? ir::Type::kS16 : arithmetic_.input_type;
  }

  // These two are for a microkernel that multiplies bytes.
  bool flips_signs() const { return to_element(source_type()) != fast_.int8_linear.input; }
  int32_t byte_zero(const StagingSource& input) const {
    if (!flips_signs()) return input.zero_point;
    return input.zero_point + (source_type() == ir::Type::kS8 ? 128 : -128);
  }

  void convert(const std::byte* from, int32_t zero_point, int64_t count, std::byte* to) const {
    if (arithmetic_.kind == Kind::kFloat) return copy_bytes(to, from, count * 4);
    if (form_.multiplies_int8) {
      if (!flips_signs()) return copy_bytes(to, from, count);
      return fast_.int8_linear.flip_signs(from, count, to);
    }
    fast_.int16_linear.centre(from, to_element(source_type()), zero_point, count,
                              reinterpret_cast<int16_t*>(to));
  }

  void stage(const Convolution& shape, const Tiling& tiling, const Tiling::Place& place,
             int64_t tap_row, int64_t tap_column, const StagingSource& input, std::byte* to) const {
    const Pass& pass = tiling.pass;
    const int64_t source_pixel_bytes = shape.input_channels * ir::byte_width(source_type());
    const int64_t pixel_bytes = pass.channels * pass.element_bytes;
    const int64_t width = pass.columns.span(place.columns);
    const int64_t left = pass.columns.source(place.column, tap_column);
    const int64_t before = std::clamp<int64_t>(-left, 0, width);
    const int64_t inside = std::clamp<int64_t>(pass.columns.input - left, before, width) - before;
    const int64_t top = pass.rows.source(place.row, tap_row);
    const int64_t first_pixel = place.image * shape.input_pixels() + left + before;
    const int padding = form_.multiplies_int8 ? byte_zero(input) : 0;
    // Rows that a stride steps over are never read.
    const int64_t step = pass.rows.kernel == 1 ? pass.rows.stride : 1;
    const int64_t row_bytes = tiling.row_stride() * pass.element_bytes;
    for (int64_t row = top; row < top + pass.rows.span(place.rows);
         row += step, to += step * row_bytes) {
      if (!pass.rows.is_inside(row) || inside == 0) {
        std::memset(to, padding, width * pixel_bytes);
        continue;
      }
      std::byte* middle = to + before * pixel_bytes;
      const int64_t count = inside * shape.input_channels;
      if (before > 0) std::memset(to, padding, before * pixel_bytes);
      convert(input.data + (first_pixel + row * shape.columns.input) * source_pixel_bytes,
              input.zero_point, count, middle);
      if (pass.channels != shape.input_channels) {
        auto* words = reinterpret_cast<int16_t*>(middle);
        repeat_each(words, count, pass.channels / shape.input_channels, words);
      }
      const int64_t after = width - before - inside;
      if (after > 0) std::memset(middle + inside * pixel_bytes, padding, after * pixel_bytes);
    }
  }

  // The unit of work is one panel of one tile.
  void run_pass(const StepContext& context, const Convolution& shape, const Filter& filter,
                const Tiling& tiling, const StagingSource& input) const {
    const Pass& pass = tiling.pass;
    const int64_t panels = std::ssize(panels_);
    const int64_t output_bytes = ir::byte_width(arithmetic_.output_type);
    for (int thread_index = 0; thread_index < threads_; ++thread_index)
      context.thread_scratch<Staged>(thread_index)->tile = -1;

    const auto run_tile = [&](int64_t index, int64_t first_panel, int64_t end_panel,
                              int thread_index) {
      const Tiling::Place place = tiling.place(index);
      Staged& staged = *context.thread_scratch<Staged>(thread_index);
      const std::byte* source = staged.data();
      const bool is_new = std::exchange(staged.tile, index) != index;
      if (is_new) staged.summed_channel = -1;
      if (!pass.is_staged) {
        const int64_t pixel = place.image * shape.input_pixels() +
                              pass.rows.source(place.row, 0) * shape.columns.input +
                              pass.columns.source(place.column, 0);
        source = input.data + pixel * pass.channels * pass.element_bytes;
      } else if (is_new) {
        std::byte* plane = staged.data();
        for (int64_t row = 0; row < pass.plane_rows; ++row) {
          for (int64_t column = 0; column < pass.plane_columns; ++column) {
            stage(shape, tiling, place, row, column, input, plane);
            plane += tiling.plane_elements() * pass.element_bytes;
          }
        }
      }
      const int64_t origin = pass.output_origin + place.image * pass.output_image_stride +
                             place.row * pass.output_row_stride +
                             place.column * pass.output_pixel_stride;
      Tile tile{.input_offsets = tiling.offsets(place).input.data(),
                .rows = place.rows * place.columns,
                .run_offsets = tiling.run_offsets().data(),
                .runs = filter.runs(),
                .run_length = filter.run_length(),
                .output_offsets = tiling.offsets(place).output.data(),
                .epilogue = epilogue_,
                .input_zero_point = byte_zero(input)};
      // An image's pixels all have the same scale, so it is no matter that a tile's are scattered.
      if (arithmetic_.kind == Kind::kDynamic) {
        tile.row_scales = context.scratch<float>() + origin / shape.output_channels;
      }
      for (int64_t at = first_panel; at < end_panel; ++at) {
        const Filter::Panel& panel = panels_[at];
        tile.input = source + panel.input_channel * pass.element_bytes;
        tile.weights = filter.panel(at);
        tile.next_weights = at + 1 < panels ? filter.panel(at + 1) : nullptr;
        tile.channels = channels_.data() + at * form_.kernel->channel_bytes;
        tile.output = context.out() + (origin + panel.output_channel) * output_bytes;
        tile.columns = panel.columns;
        if (form_.multiplies_int8) tile.spills = filter.spills(at);
        if (packed_zero_point_ != 0) {
          auto* terms = reinterpret_cast<uint32_t*>(staged.data() + tiling.staged_bytes());
          if (std::exchange(staged.summed_channel, panel.input_channel) != panel.input_channel) {
            fast_.int8_linear.find_row_terms(tile, packed_zero_point_, terms);
          }
          tile.row_terms = terms;
        }
        if (arithmetic_.has_addend)
          tile.addend = context.in<float>(3) + origin + panel.output_channel;
        arithmetic_.kind == Kind::kFloat ? run_float_tile(*form_.kernel, tile)
                                         : form_.kernel->run(tile);
      }
    };
    const int64_t depth = filter.runs() * filter.run_length() * (form_.is_depthwise ? 2 : 1);
    // Fetching a panel's weights takes as long as a few rows do.
    const double cycles =
        static_cast<double>(tiling.pixels() + 3) * row_cycles(*form_.kernel, depth);
    context.parallel(tiling.count() * panels, cycles,
                     [&](int64_t begin, int64_t end, int thread_index) {
                       for (int64_t index = begin / panels; index * panels < end; ++index) {
                         run_tile(index, std::max<int64_t>(begin - index * panels, 0),
                                  std::min(end - index * panels, panels), thread_index);
                       }
                     });
  }

  const Microkernels& fast_;
  const int threads_;
  const Arithmetic arithmetic_;
  const Epilogue epilogue_;
  const Filter::Form form_;
  // What is left in the packed weights, and must be made up for by row terms.
  const int32_t packed_zero_point_;
  const std::vector<Filter::Panel> panels_;
  std::vector<Filter> filters_;
  Buffer channels_;
};

}  // namespace

std::unique_ptr<Kernel> make_packed_convolution(const ir::Operands& operands,
                                                const Target& target) {
  Arithmetic arithmetic(operands);
  const std::optional<Filter::Form> form = choose_form(operands, arithmetic, *target.fast);
  return form ? std::make_unique<PackedConvolution>(operands, target, std::move(arithmetic), *form)
              : nullptr;
}

}  // namespace npu::cpu
