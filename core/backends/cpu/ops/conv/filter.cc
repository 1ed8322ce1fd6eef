#include "backends/cpu/ops/conv/filter.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/engine/weight_cache.h"
#include "base/arithmetic.h"

namespace npu::cpu {

Taps phase_taps(int64_t kernel, int64_t stride, int64_t phase) {
  if (phase >= kernel) return {.are_zero = true};
  const int64_t count = ceil_div(kernel - phase, stride);
  return {phase + (count - 1) * stride, -stride, count};
}

Filter::Filter(const ir::Operands& operands, const Form& form, Taps rows, Taps columns,
               WeightCache* cache)
    : form_(form),
      layout_(operands),
      weight_type_(operands.in[1].type),
      weight_zero_point_(weight_zero_point(operands)),
      rows_(rows),
      columns_(columns) {
  const WeightLayout& layout = layout_;
  run_length_ = layout.depth * (form.joins_columns ? columns.count : 1);
  panel_bytes_ = form.is_depthwise ? packed_block_bytes(*form.kernel, runs())
                                   : (form.winograd != nullptr ? form.winograd->terms() : runs()) *
                                         packed_block_bytes(*form.kernel, run_length_);
  panels_ = {std::ssize(cut_into_panels(form, layout)), panel_bytes_, runs(), form.kernel->columns,
             form.kernel->depth_multiple};
  if (cache == nullptr) return;
  const ir::Value& weights = operands.in[1];
  packed_ =
      cache->pack(weights.data,
                  {form.name(),
                   {form.multiplies_int8(), form.spills_weights, form.groups, form.joins_columns,
                    static_cast<int64_t>(weights.type), weight_zero_point_, layout.channels,
                    layout.columns, layout.depth, layout.channel_stride, layout.tap_stride,
                    layout.depth_stride, rows.first, rows.step, rows.count, columns.first,
                    columns.step, columns.count, rows.are_zero || columns.are_zero}},
                  [&] {
                    Buffer packed = pack(weights.data.data());
                    return form.spills_weights ? panels_.spill(packed) : std::move(packed);
                  });
}

std::vector<Filter::Panel> Filter::cut_into_panels(const Form& form, const WeightLayout& layout) {
  const int64_t per_group = layout.channels / form.groups;
  std::vector<Panel> panels;
  for (int64_t group = 0; group < form.groups; ++group) {
    for (int64_t first = 0; first < per_group; first += form.kernel->columns) {
      panels.push_back({form.is_depthwise ? first : group * layout.depth, group * per_group + first,
                        std::min<int64_t>(form.kernel->columns, per_group - first)});
    }
  }
  return panels;
}

Buffer Filter::pack(const std::byte* weights) const {
  const std::vector<Panel> panels = cut_into_panels(form_, layout_);
  Buffer packed(form_.multiplies_int8() ? panels_.unspilled_bytes()
                                        : std::ssize(panels) * panel_bytes_);
  const int64_t tap_bytes = packed_block_bytes(*form_.kernel, run_length_);
  const Buffer taps(form_.winograd != nullptr ? runs() * tap_bytes : 0);
  for (int64_t index = 0; index < std::ssize(panels); ++index) {
    std::byte* to = packed.data() + index * panel_bytes_;
    pack_panel(weights, panels[index], form_.winograd != nullptr ? taps.data() : to);
    if (form_.winograd != nullptr) {
      form_.winograd->transform_weights(taps.data<int16_t>(), tap_bytes / 2,
                                        reinterpret_cast<int16_t*>(to));
    }
    if (form_.multiplies_int8()) panels_.sum_columns(packed.data(), index);
  }
  return packed;
}

void Filter::pack_panel(const std::byte* weights, const Panel& panel, std::byte* to) const {
  if (rows_.are_zero || columns_.are_zero) {
    std::memset(to, 0, panel_bytes_);
    return;
  }
  const auto pack_from = [&](int64_t tap, int64_t depth, int64_t depth_stride) {
    const int64_t first = panel.output_channel * layout_.channel_stride + tap * layout_.tap_stride;
    form_.kernel->pack_weights(
        {weights + first * ir::byte_width(weight_type_), to_element(weight_type_),
         weight_zero_point_, panel.columns, layout_.channel_stride, depth, depth_stride},
        to);
    to += packed_block_bytes(*form_.kernel, depth);
  };
  if (form_.is_depthwise) return pack_from(0, runs(), layout_.tap_stride);
  const int64_t runs_per_row = runs() / rows_.count;
  for (int64_t run = 0; run < runs(); ++run) {
    const int64_t row = rows_.first + run / runs_per_row * rows_.step;
    const int64_t column = columns_.first + run % runs_per_row * columns_.step;
    pack_from(row * layout_.columns + column, run_length_, layout_.depth_stride);
  }
}

std::vector<int32_t> Filter::run_offsets(int64_t row_step, int64_t column_step) const {
  const int64_t runs_per_row = runs() / rows_.count;
  std::vector<int32_t> offsets(runs());
  for (int64_t run = 0; run < runs(); ++run) {
    offsets[run] =
        static_cast<int32_t>(run / runs_per_row * row_step + run % runs_per_row * column_step);
  }
  return offsets;
}

}  // namespace npu::cpu
