// A convolution or a fully connected layer as a GEMM, over packed weights.

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

#include "backends/cpu/engine/row_step.h"
#include "backends/cpu/ops/conv/dynamic_input.h"
#include "backends/cpu/ops/conv/form.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/tiling.h"
#include "backends/cpu/ops/matmul/deep_tile.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

using Kind = Arithmetic::Kind;

// The weights and the bias are packed, which frees their views. Under dynamic quantization those
// point at the input's scale and zero point for each output pixel.
constexpr size_t kScalesView = 1;
constexpr size_t kZeroPointView = 2;
// If they are packed in each run, the view of the weights points at the packed copies.
constexpr size_t kWeightsView = 1;
constexpr size_t kAddendView = 3;

// A thread's scratch memory: which tile it holds, that tile's staged input, and its row terms.
struct alignas(kAlignment) Staged {
  int64_t tile;
  // The row terms are for the group that starts at this channel.
  int64_t summed_channel;
  std::byte* data() { return reinterpret_cast<std::byte*>(this + 1); }
};

// A filter's panels, as the microkernel reads them.
struct PackedLayer {
  const std::byte* weights;
  const std::byte* channels;
  int64_t channel_bytes;
  PackedPanels panels;
  bool has_sums;
  bool has_spills;

  void aim(Tile& tile, int64_t panel) const {
    tile.weights = weights + panel * panels.bytes_each;
    tile.next_weights =
        panel + 1 < panels.count ? weights + (panel + 1) * panels.bytes_each : nullptr;
    tile.channels = channels + panel * channel_bytes;
    if (has_spills) {
      tile.spills = panels.spills_of(weights, panel);
    } else if (has_sums) {
      tile.spills.column_sums = panels.sums_of(weights, panel);
    }
  }
};

class PackedConvolution final : public Kernel {
 public:
  // If the target has no cache, the weights and the bias are packed in each run.
  PackedConvolution(const ir::Operands& operands, const Target& target, Arithmetic arithmetic,
                    const Filter::Form& form)
      : fast_(*target.fast),
        threads_(target.threads),
        is_fed_(target.weights == nullptr),
        arithmetic_(std::move(arithmetic)),
        epilogue_(make_epilogue(arithmetic_)),
        form_(form),
        packed_zero_point_(form.multiplies_int8() ? signed_weight_zero_point(operands) : 0),
        panels_(Filter::cut_into_panels(form, WeightLayout(operands))) {
    make_filters(operands, target.weights);
    if (is_fed_) return;
    const bool has_bias = arithmetic_.bias_type != ir::Type::kNone;
    channels_.resize(channel_bytes());
    for (int64_t panel = 0; panel < std::ssize(panels_); ++panel) {
      pack_panel_channels(has_bias ? operands.in[2].data->data() : nullptr, panel,
                          channels_.data());
    }
  }

  bool has_packed(size_t input) const override { return input == 1 || input == 2; }
  int64_t packed_bytes() const override { return channels_.size(); }
  Step plan(const ir::Operands& operands) const override;

 private:
  class Rows;

  int64_t channel_bytes() const {
    return round_up(std::ssize(panels_) * form_.kernel->channel_bytes, kAlignment);
  }

  void pack_panel_channels(const void* bias, int64_t index, std::byte* all_panels) const {
    pack_channels(*form_.kernel, arithmetic_, epilogue_.kind, bias, panels_[index].output_channel,
                  panels_[index].columns, all_panels + index * form_.kernel->channel_bytes);
  }

  // Packs this run's bias, and after it one filter's weights, into scratch memory.
  void pack_fed(const StepContext& context, const Filter& filter) const {
    std::byte* weights = context.scratch() + channel_bytes();
    const void* bias = arithmetic_.bias_type != ir::Type::kNone ? context.in(2) : nullptr;
    context.parallel(std::ssize(panels_), static_cast<double>(filter.panel_bytes()) / 4 + 200,
                     [&](int64_t panel, int64_t end, int /*thread_index*/) {
                       for (; panel < end; ++panel) {
                         pack_panel_channels(bias, panel, context.scratch());
                         filter.pack_panel(context.in(1), panels_[panel],
                                           weights + panel * filter.panel_bytes());
                         if (form_.multiplies_int8()) filter.panels().sum_columns(weights, panel);
                       }
                     });
  }

  // `fed` is what pack_fed() has filled, if it is used.
  PackedLayer packed(const Filter& filter, const std::byte* fed) const {
    return {is_fed_ ? fed + channel_bytes() : filter.packed(),
            is_fed_ ? fed : channels_.data(),
            form_.kernel->channel_bytes,
            filter.panels(),
            form_.multiplies_int8(),
            form_.spills_weights};
  }

  // A transposed convolution is an ordinary one for each phase of its stride.
  void make_filters(const ir::Operands& operands, WeightCache* cache) {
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

  Views dense_views(const Convolution& shape) const {
    Views views =
        shape.dense_views(shape.input_channels * ir::byte_width(source_type_),
                          shape.output_channels * ir::byte_width(arithmetic_.output_type));
    if (arithmetic_.has_addend) views.in[kAddendView] = views.out;
    return views;
  }

  Pass describe_pass(const Convolution& shape, int64_t phase, const Views& layout) const {
    const int64_t input_bytes = ir::byte_width(source_type_);
    const int64_t output_bytes = ir::byte_width(arithmetic_.output_type);
    Pass pass{.batch = shape.batch,
              .rows = shape.rows,
              .columns = shape.columns,
              .channels = form_.is_depthwise ? shape.output_channels : shape.input_channels,
              .element_bytes = form_.multiplies_int8() ? 1 : staged_bytes(arithmetic_),
              .input_row_stride = layout.in[0].row_stride / input_bytes,
              .input_pixel_stride = layout.in[0].pixel_stride / input_bytes,
              .output_image_stride = layout.out.image_stride / output_bytes,
              .output_row_stride = layout.out.row_stride / output_bytes,
              .output_pixel_stride = layout.out.pixel_stride / output_bytes,
              .output_pixel_bytes = shape.output_channels * output_bytes};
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
    const bool is_readable =
        arithmetic_.kind == Kind::kFloat ||
        (form_.multiplies_int8() && !flips_signs(fast_.int8_linear, source_type_) &&
         filters_[phase].run_length() % form_.kernel->depth_multiple == 0);
    const bool splits_runs = form_.joins_columns && pass.input_pixel_stride != pass.channels;
    pass.is_staged =
        !is_readable || splits_runs || !stays_inside(pass.rows) || !stays_inside(pass.columns);
    return pass;
  }

  ir::Type choose_source_type() const {
    if (arithmetic_.quantizes_whole_input) return ir::Type::kU8;
    if (arithmetic_.kind != Kind::kDynamic) return arithmetic_.input_type;
    if (!form_.multiplies_int8()) return ir::Type::kS16;
    return fast_.int8_linear.input == Element::kU8 ? ir::Type::kU8 : ir::Type::kS8;
  }

  int32_t staged_zero_point(int32_t zero_point) const { return zero_point + zero_point_shift_; }

  void convert(const std::byte* from, int32_t zero_point, int64_t count, std::byte* to) const {
    if (arithmetic_.kind == Kind::kFloat) return copy_bytes(to, from, count * 4);
    if (form_.multiplies_int8()) {
      if (!flips_signs(fast_.int8_linear, source_type_)) return copy_bytes(to, from, count);
      return fast_.int8_linear.flip_signs(from, count, to);
    }
    fast_.int16_linear.centre(from, to_element(source_type_), zero_point, count,
                              reinterpret_cast<int16_t*>(to));
  }

  void stage(const Convolution& shape, const Tiling& tiling, const Tiling::Place& place,
             int64_t tap_row, int64_t tap_column, const View& input, int32_t zero_point,
             std::byte* to) const {
    const Pass& pass = tiling.pass;
    const int64_t channels = shape.input_channels;
    const int64_t pixel_bytes = pass.channels * pass.element_bytes;
    const int64_t width = pass.columns.span(place.columns);
    const int64_t left = pass.columns.source(place.column, tap_column);
    const int64_t before = std::clamp<int64_t>(-left, 0, width);
    const int64_t inside = std::clamp<int64_t>(pass.columns.input - left, before, width) - before;
    // So many pixels are next to each other in the input.
    const int64_t joined = pass.input_pixel_stride == channels ? inside : 1;
    const int64_t top = pass.rows.source(place.row, tap_row);
    const int padding = form_.multiplies_int8() ? staged_zero_point(zero_point) : 0;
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
      if (before > 0) std::memset(to, padding, before * pixel_bytes);
      for (int64_t pixel = 0; pixel < inside; pixel += joined) {
        convert(input.at(place.image, row, left + before + pixel), zero_point, joined * channels,
                middle + pixel * channels * pass.element_bytes);
      }
      if (pass.channels != channels) {
        auto* centred = reinterpret_cast<int16_t*>(middle);
        repeat_each(centred, inside * channels, pass.channels / channels, centred);
      }
      const int64_t after = width - before - inside;
      if (after > 0) std::memset(middle + inside * pixel_bytes, padding, after * pixel_bytes);
    }
  }

  const Microkernels& fast_;
  const int threads_;
  const bool is_fed_;
  const Arithmetic arithmetic_;
  const Epilogue epilogue_;
  const Filter::Form form_;
  // This is the type of what stage() reads.
  const ir::Type source_type_ = choose_source_type();
  const int32_t zero_point_shift_ = int8_zero_point(fast_.int8_linear, source_type_, 0);
  // This zero point is left in the packed weights, and row terms make up for it.
  const int32_t packed_zero_point_;
  const std::vector<Filter::Panel> panels_;
  std::vector<Filter> filters_;
  Buffer channels_;
};

// One filter's pass over the batch. A band is a line of tiles and a part is one panel of one tile,
// so a layer with few pixels is still shared between threads.
class PackedConvolution::Rows final : public RowStep {
 public:
  Rows(const PackedConvolution& layer, const Convolution& shape, int64_t phase, int threads)
      : RowStep(layer.dense_views(shape), shape.rows),
        layer_(layer),
        shape_(shape),
        phase_(phase),
        threads_(threads) {
    adapt(layout());
  }

  void run(const StepContext& context, const Views& views) const override {
    if (!tiling_) return;
    shared_&& context.pool() != nullptr ? shared_->run(context, views)
                                        : RowStep::run(context, views);
  }

 private:
  bool adapt(const Views& layout) override {
    // The microkernel finds an addend through the output's offsets.
    if (layer_.arithmetic_.has_addend && !layout.in[kAddendView].has_strides_of(layout.out))
      return false;
    Pass pass = layer_.describe_pass(shape_, phase_, layout);
    if (pass.batch * pass.rows.output * pass.columns.output == 0) return true;

    grid_ = {.images = pass.batch, .rows = pass.rows.output};
    if (is_pointwise(pass, layout)) {
      grid_.row_length = pass.columns.output;
      pass.columns.input = pass.columns.output = shape_.batch * shape_.output_pixels();
      pass.batch = pass.rows.input = pass.rows.output = 1;
    }
    const Filter& filter = layer_.filters_[phase_];
    const TileMicrokernel& kernel = *layer_.form_.kernel;
    const int64_t panels = std::ssize(layer_.panels_);
    const Tiling& tiling = tiling_.emplace(pass, filter, kernel, panels, threads_);
    common_ = {.run_offsets = tiling.run_offsets().data(),
               .runs = filter.runs(),
               .run_length = filter.run_length(),
               .epilogue = layer_.epilogue_};
    grid_.band = is_flat() ? tiling.columns() : tiling.rows();
    grid_.parts = panels * (is_flat() ? 1 : ceil_div(pass.columns.output, tiling.columns()));
    const int64_t depth = filter.runs() * filter.run_length() * (layer_.form_.is_depthwise ? 2 : 1);
    // Fetching a panel's weights takes as long as a few rows do.
    grid_.cycles = static_cast<double>(tiling.pixels() + 3) * row_cycles(kernel, depth);
    if (const auto* winograd = layer_.form_.winograd) grid_.cycles /= 0.75 * winograd->side;
    scratch_bytes_ = int64_t{sizeof(Staged)} + tiling.staged_bytes() +
                     tiling.pixels() * int64_t{sizeof(uint32_t)};
    if (threads_ < layer_.threads_) {
      if (shared_) {
        shared_->set_layout(layout);
      } else {
        shared_ = std::make_unique<Rows>(layer_, shape_, phase_, layer_.threads_);
      }
      scratch_bytes_ = std::max(scratch_bytes_, shared_->scratch_bytes());
    }
    return true;
  }

  // Whether the pass goes pixel by pixel, so that the whole batch is one long row.
  bool is_pointwise(const Pass& pass, const Views& layout) const {
    const auto is_identity = [](const ir::Sweep& sweep) {
      return sweep.kernel == 1 && sweep.stride == 1 && sweep.output == sweep.input;
    };
    const auto is_even = [&](const View& view) {
      return view.is_flat(pass.batch, pass.rows.output, pass.columns.output);
    };
    return !shape_.is_transposed && is_identity(shape_.rows) && is_identity(shape_.columns) &&
           is_even(layout.in[0]) && is_even(layout.out);
  }
  bool is_flat() const { return grid_.row_length != 0; }
  // Whether a tile may hold several samples that were each quantized by themselves.
  bool mixes_samples() const {
    return is_flat() && shape_.batch > 1 && !layer_.arithmetic_.quantizes_whole_input;
  }

  void prepare(std::byte* scratch) const override { reinterpret_cast<Staged*>(scratch)->tile = -1; }

  void compute(const Views& views, const Band& band, std::byte* scratch) const override {
    Staged& staged = *reinterpret_cast<Staged*>(scratch);
    if (is_flat()) {
      return run_tile(views, {0, 0, band.first, 1, band.count}, band.first_part, band.end_part,
                      staged);
    }
    const int64_t panels = std::ssize(layer_.panels_);
    for (int64_t tile = band.first_part / panels; tile * panels < band.end_part; ++tile) {
      const int64_t column = tile * tiling_->columns();
      const int64_t columns = std::min(tiling_->columns(), tiling_->pass.columns.output - column);
      run_tile(views, {band.image, band.first, column, band.count, columns},
               std::max<int64_t>(band.first_part - tile * panels, 0),
               std::min(band.end_part - tile * panels, panels), staged);
    }
  }

  // Returns the tile's input as the microkernel reads it. A thread stages a tile only once.
  const std::byte* input_of(const Tiling::Place& place, const View& input, int32_t zero_point,
                            Staged& staged) const {
    const Pass& pass = tiling_->pass;
    const int64_t first_pixel =
        (place.image * pass.rows.output + place.row) * pass.columns.output + place.column;
    const bool is_new = std::exchange(staged.tile, first_pixel) != first_pixel;
    if (is_new) staged.summed_channel = -1;
    if (!pass.is_staged) {
      return input.at(place.image, pass.rows.source(place.row, 0),
                      pass.columns.source(place.column, 0));
    }
    if (!is_new) return staged.data();
    std::byte* plane = staged.data();
    const ExactWinogradMicrokernel* winograd = layer_.form_.winograd;
    // What is left over from another tile could overflow a term.
    if (winograd != nullptr &&
        (place.rows % winograd->side != 0 || place.columns % winograd->side != 0))
      std::memset(plane, 0, tiling_->plane_elements() * pass.element_bytes);
    for (int64_t row = 0; row < pass.plane_rows; ++row) {
      for (int64_t column = 0; column < pass.plane_columns; ++column) {
        layer_.stage(shape_, *tiling_, place, row, column, input, zero_point, plane);
        plane += tiling_->plane_elements() * pass.element_bytes;
      }
    }
    if (winograd != nullptr) winograd->transform_input(tiling_->patches(place, staged.data()));
    return staged.data();
  }

  void run_tile(const Views& views, const Tiling::Place& place, int64_t first_panel,
                int64_t end_panel, Staged& staged) const {
    const Arithmetic& arithmetic = layer_.arithmetic_;
    const TileMicrokernel& kernel = *layer_.form_.kernel;
    const Filter& filter = layer_.filters_[phase_];
    const Tiling& tiling = *tiling_;
    const Pass& pass = tiling.pass;
    const bool is_dynamic = arithmetic.kind == Kind::kDynamic;
    // An image's pixels are all quantized alike, so it is no matter that a tile's are scattered.
    const int64_t first_pixel = is_flat() ? place.column : place.image * shape_.output_pixels();
    const int32_t* zero_points = is_dynamic
                                     ? views.in[kZeroPointView].at<int32_t>(0, 0) + first_pixel
                                     : &arithmetic.input_zero_point;
    const int32_t zero_point = *zero_points;
    const std::byte* input = input_of(place, views.in[0], zero_point, staged);
    const int64_t output_bytes = ir::byte_width(arithmetic.output_type);
    std::byte* output =
        views.out.data +
        output_bytes * (pass.output_origin + place.image * pass.output_image_stride +
                        (place.row - views.out.first_row) * pass.output_row_stride +
                        place.column * pass.output_pixel_stride);
    const float* addend = arithmetic.has_addend ? views.in[kAddendView].at<float>(
                                                      place.image, place.row, place.column)
                                                : nullptr;
    Tile tile = common_;
    tile.input_offsets = tiling.offsets(place).input.data();
    tile.output_offsets = tiling.offsets(place).output.data();
    tile.rows = place.rows * place.columns;
    tile.input_zero_point = layer_.staged_zero_point(zero_point);
    if (is_dynamic) {
      const float* scales = views.in[kScalesView].at<float>(0, 0) + first_pixel;
      if (mixes_samples()) {
        tile.row_scales = scales;
      } else {
        tile.input_scale = *scales;
      }
      if (mixes_samples() && layer_.form_.multiplies_int8() && arithmetic.asymmetric_inputs) {
        tile.row_zero_points = zero_points;
        tile.input_zero_point = 0;
      }
    }
    const PackedLayer packed = layer_.packed(filter, views.in[kWeightsView].data);
    const std::span panels = layer_.panels_;
    const int64_t element_bytes = pass.element_bytes;
    const int32_t packed_zero_point = layer_.packed_zero_point_;
    const auto run = arithmetic.kind == Kind::kFloat ? nullptr : kernel.run;
    const ExactWinogradMicrokernel* winograd = layer_.form_.winograd;
    for (int64_t at = first_panel; at < end_panel; ++at) {
      const Filter::Panel& panel = panels[at];
      tile.input = input + panel.input_channel * element_bytes;
      packed.aim(tile, at);
      tile.output = output + panel.output_channel * output_bytes;
      tile.columns = panel.columns;
      if (packed_zero_point != 0) {
        auto* terms = reinterpret_cast<uint32_t*>(staged.data() + tiling.staged_bytes());
        if (std::exchange(staged.summed_channel, panel.input_channel) != panel.input_channel) {
          layer_.fast_.int8_linear.find_row_terms(tile, packed_zero_point, terms);
        }
        tile.row_terms = terms;
      }
      if (addend != nullptr) tile.addend = addend + panel.output_channel;
      if (winograd != nullptr) {
        winograd->run(tile, tiling.patches(place, staged.data()));
      } else {
        run != nullptr ? run(tile) : run_float_tile(kernel, tile);
      }
    }
  }

  const PackedConvolution& layer_;
  const Convolution shape_;
  const int64_t phase_;
  // The tiles are cut for so many threads.
  const int threads_;
  // It is empty if the pass has no outputs.
  std::optional<Tiling> tiling_;
  // It has what all the tiles share.
  Tile common_{};
  // Tiles that are cut for several threads would slow a run that turns out to have one, so the same
  // pass is cut both ways.
  std::unique_ptr<Rows> shared_;
};

Step PackedConvolution::plan(const ir::Operands& operands) const {
  const Convolution shape(operands);
  require_support(
      !is_op(operands, ir::kConvolution) || shape.input_channels == form_.groups * shape.depth,
      "it has groups, so its input's channels must be known at load; use the option \"shapes\"");
  Step step{.kernel = cat(form_.name(), "_", fast_.isa), .macs = shape.macs()};
  std::vector<std::shared_ptr<RowStep>> passes;
  for (int64_t phase = 0; phase < std::ssize(filters_); ++phase) {
    passes.push_back(std::make_shared<Rows>(*this, shape, phase, 1));
    step.thread_scratch_bytes = std::max(step.thread_scratch_bytes, passes.back()->scratch_bytes());
  }
  // Packing and dynamic quantization come before any row, and the phases of a transposed
  // convolution interleave theirs, so none of those offers rows.
  if (is_fed_) {
    const Filter& largest = *std::ranges::max_element(filters_, {}, &Filter::panel_bytes);
    step.scratch_bytes = channel_bytes() + largest.panels().unspilled_bytes();
  } else if (arithmetic_.kind == Kind::kDynamic) {
    step.scratch_bytes = DynamicInput::scratch_bytes(shape, source_type_);
  } else if (is_op(operands, ir::kConvolution) || is_op(operands, ir::kDepthwiseConvolution)) {
    step.rows = passes[0];
  }
  step.run = [this, shape, passes = std::move(passes)](StepContext& context) {
    Views views = passes[0]->views_in(context);
    if (arithmetic_.kind == Kind::kDynamic) {
      const DynamicInput input(context, shape, arithmetic_, source_type_, fast_);
      views.in[0].data = input.data;
      views.in[kScalesView].data = reinterpret_cast<std::byte*>(input.scales);
      views.in[kZeroPointView].data = reinterpret_cast<std::byte*>(input.zero_points);
    }
    if (is_fed_) views.in[kWeightsView].data = context.scratch();
    for (size_t phase = 0; phase < passes.size(); ++phase) {
      if (is_fed_) pack_fed(context, filters_[phase]);
      passes[phase]->run(context, views);
    }
  };
  return step;
}

}  // namespace

std::unique_ptr<Kernel> make_packed_convolution(const ir::Operands& operands,
                                                const Target& target) {
  Arithmetic arithmetic(operands);
  const std::optional<Filter::Form> form =
      choose_form(operands, arithmetic, *target.fast, Packing::kAtLoad);
  return form ? std::make_unique<PackedConvolution>(operands, target, std::move(arithmetic), *form)
              : nullptr;
}

Step plan_fed_convolution(const ir::Operands& operands, const Target& target) {
  Arithmetic arithmetic(operands);
  const std::optional<Filter::Form> form =
      choose_form(operands, arithmetic, *target.fast, Packing::kEachRun);
  if (!form) return plan_linear_reference(operands, target);
  const auto layer =
      std::make_shared<PackedConvolution>(operands, target, std::move(arithmetic), *form);
  Step step = layer->plan(operands);
  step.run = [layer, run = std::move(step.run)](StepContext& context) { run(context); };
  return step;
}

}  // namespace npu::cpu
