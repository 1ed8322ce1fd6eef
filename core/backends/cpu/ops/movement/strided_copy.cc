#include "backends/cpu/ops/movement/strided_copy.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "backends/cpu/microkernels/microkernels.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

// Below this, setting a tile up costs more than copying it.
constexpr int64_t kLeastTileBytes = 1024;

void copy_reference(const std::byte* from, std::byte* to, const CopyBlock& block) {
  const auto& [outer, middle, inner, run] = block;
  for (int64_t i = 0; i < outer.count; ++i) {
    for (int64_t j = 0; j < middle.count; ++j) {
      for (int64_t k = 0; k < inner.count; ++k) {
        std::memcpy(to + i * outer.to + j * middle.to + k * inner.to,
                    from + i * outer.from + j * middle.from + k * inner.from, run);
      }
    }
  }
}

// Returns the loops in bytes and in the target's order, innermost first. The first is over the
// bytes of a run.
std::vector<CopyAxis> merge_axes(std::vector<CopyAxis> axes, int64_t width) {
  std::sort(axes.begin(), axes.end(), [](const auto& a, const auto& b) { return a.to < b.to; });
  std::vector<CopyAxis> merged{{width, 1, 1}};
  for (const CopyAxis& axis : axes) {
    if (axis.count == 1) continue;
    CopyAxis& last = merged.back();
    if (axis.from * width == last.count * last.from && axis.to * width == last.count * last.to) {
      last.count *= axis.count;
    } else {
      merged.push_back({axis.count, axis.from * width, axis.to * width});
    }
  }
  return merged;
}

int64_t count_elements(const Copy& copy) {
  int64_t elements = 1;
  for (const CopyAxis& axis : copy.axes) elements *= axis.count;
  return elements;
}

struct Piece {
  TiledCopy tiled;
  int64_t from;
  int64_t to;
  int input;
  int output;
};

// All the copies advance together, a slice at a time. Where they interleave, as when channels are
// joined or padded, each cache line is then finished while it is near, and by one thread.
Step plan_pieces(const std::vector<Copy>& copies, int64_t width, const ir::Constant& zero,
                 const Target& target) {
  int64_t bytes = 0;
  for (const Copy& copy : copies) bytes += count_elements(copy) * width;
  const int64_t slices = std::max<int64_t>(ceil_div(bytes, kCopyTileBytes), 1);
  std::vector<Piece> pieces;
  for (const Copy& copy : copies) {
    const int64_t share = count_elements(copy) * width;
    const int64_t tile_bytes = std::max(ceil_div(share, slices), kLeastTileBytes);
    pieces.push_back({TiledCopy(copy.axes, width, tile_bytes, target), copy.from * width,
                      copy.to * width, copy.input, copy.output});
  }
  const auto run = [pieces = std::move(pieces), zero, slices](StepContext& context) {
    const auto copy_slices = [&](int64_t begin, int64_t end, int /*thread_index*/) {
      for (int64_t slice = begin; slice < end; ++slice) {
        for (const Piece& piece : pieces) {
          const std::byte* from =
              piece.input == Copy::kZero ? zero->data() : context.in(piece.input);
          const int64_t tiles = piece.tiled.tiles();
          piece.tiled.run(from + piece.from, context.out(piece.output) + piece.to,
                          slices == 1 ? 0 : slice * tiles / slices,
                          slices == 1 ? tiles : (slice + 1) * tiles / slices);
        }
      }
    };
    if (slices == 1) return copy_slices(0, 1, 0);
    context.parallel(slices, kCopyTileBytes * kCopyCyclesPerByte, copy_slices);
  };
  return {.kernel = cat("copy_", target.fast != nullptr ? target.fast->isa : "reference"),
          .kind = Step::Kind::kMove,
          .run = run};
}

// Returns nothing unless the copy takes all of one operand, in order, to or from evenly spaced
// runs.
std::optional<Part> as_part(const ir::Operands& operands, const Copy& copy, bool is_input) {
  const Copy cut = is_input ? inverse(copy) : copy;
  if (cut.input != 0 || cut.output == Copy::kZero || cut.to != 0) return std::nullopt;
  const ir::Value& value = (is_input ? operands.in : operands.out)[cut.output];
  const int64_t width = ir::byte_width(value.type);
  const std::vector<CopyAxis> axes = merge_axes(cut.axes, width);
  const int64_t run_bytes = axes[0].count;
  const bool has_even_runs =
      axes.size() == 1 || (axes.size() == 2 && axes[1].to == run_bytes && axes[1].from > run_bytes);
  if (!has_even_runs || count_elements(cut) != value.elements()) return std::nullopt;
  return Part{static_cast<size_t>(cut.output), cut.from * width, run_bytes,
              axes.size() == 1 ? 0 : axes[1].from};
}

Copy as_copy(const Part& part, int64_t bytes, int64_t width, bool is_input) {
  const Copy cut{.axes = {{bytes / part.run_bytes, part.whole_stride / width, part.stride / width},
                          {part.run_bytes / width, 1, 1}},
                 .from = part.offset / width,
                 .output = static_cast<int>(part.operand)};
  return is_input ? inverse(cut) : cut;
}

}  // namespace

std::vector<CopyAxis> box_axes(const ir::Shape& box, const ir::Shape& from_strides,
                               const ir::Shape& to_strides) {
  std::vector<CopyAxis> axes(box.rank());
  for (int axis = 0; axis < box.rank(); ++axis) {
    axes[axis] = {box[axis], from_strides[axis], to_strides[axis]};
  }
  return axes;
}

TiledCopy::TiledCopy(std::vector<CopyAxis> axes, int64_t width, int64_t tile_bytes,
                     const Target& target)
    : function_(target.fast != nullptr ? target.fast->copy.runs : copy_reference) {
  for (const CopyAxis& axis : merge_axes(std::move(axes), width)) loops_.push_back({axis});
  loops_.resize(std::max<size_t>(loops_.size(), 4));
  const int64_t run = loops_[0].count;
  int64_t inner_limit = INT64_MAX;
  if (target.fast != nullptr && run <= 8 && std::has_single_bit<uint64_t>(run) &&
      loops_[1].to == run) {
    const auto along_source = std::find_if(loops_.begin() + 2, loops_.end(),
                                           [&](const Loop& loop) { return loop.from == run; });
    if (loops_[1].from == 0) {
      function_ = target.fast->copy.repeat;
    } else if (along_source != loops_.end()) {
      function_ = target.fast->copy.transpose;
      std::rotate(loops_.begin() + 2, along_source, along_source + 1);
      // Leaves room in the tile for whole cache lines of the source.
      inner_limit = tile_bytes / std::min(loops_[2].count * run, kAlignment);
    }
  }

  int64_t room = tile_bytes;
  for (size_t index = 0; index < loops_.size(); ++index) {
    Loop& loop = loops_[index];
    const int64_t most = std::max<int64_t>(index == 1 ? std::min(room, inner_limit) : room, 1);
    if (index < 4) {
      // Even tiles, in whole vectors where they are large.
      const int64_t even = ceil_div(loop.count, ceil_div(loop.count, most));
      loop.tile = std::min(loop.count, even > 8 ? round_up(even, 16) : even);
    }
    room /= loop.tile;
    loop.tiles = ceil_div(loop.count, loop.tile);
    tiles_ *= loop.tiles;
  }
}

void TiledCopy::run(const std::byte* from, std::byte* to, int64_t first_tile,
                    int64_t end_tile) const {
  for (int64_t tile = first_tile; tile < end_tile; ++tile) {
    CopyAxis inside[4];
    int64_t from_offset = 0;
    int64_t to_offset = 0;
    // There are fewer tiles than elements, and a narrow division is much the quicker.
    auto rest = static_cast<uint32_t>(tile);
    for (size_t index = 0; index < loops_.size(); ++index) {
      const Loop& loop = loops_[index];
      int64_t start = 0;
      if (rest != 0 && loop.tiles > 1) {
        start = rest % static_cast<uint32_t>(loop.tiles) * loop.tile;
        rest /= static_cast<uint32_t>(loop.tiles);
      }
      from_offset += start * loop.from;
      to_offset += start * loop.to;
      if (index < 4) inside[index] = {std::min(loop.tile, loop.count - start), loop.from, loop.to};
    }
    function_(from + from_offset, to + to_offset,
              {inside[3], inside[2], inside[1], inside[0].count});
  }
}

Step copy_step(const ir::Operands& operands, const Target& target, std::vector<Copy> copies) {
  std::erase_if(copies, [](const Copy& copy) { return count_elements(copy) == 0; });
  const ir::Value& output = operands.out[0];
  const int64_t width = ir::byte_width(output.type);
  ir::Constant zero;
  if (std::ranges::find(copies, Copy::kZero, &Copy::input) != copies.end()) {
    zero = ir::zeros_like(ir::make_value(output.type, {}, output.quantization)).data;
  }
  const Target own{target.fast, target.threads};
  Step step = plan_pieces(copies, width, zero, own);

  Parts& parts = step.parts;
  parts.are_inputs = operands.out.size() == 1 && copies.size() > 1;
  // An input that is read twice, as by a pad that mirrors it, must stay as it is.
  std::map<int, int> reads;
  for (const Copy& copy : copies) ++reads[copy.input];
  std::vector<Copy> others;
  for (const Copy& copy : copies) {
    const std::optional<Part> part = parts.are_inputs && reads[copy.input] > 1
                                         ? std::nullopt
                                         : as_part(operands, copy, parts.are_inputs);
    part ? parts.list.push_back(*part) : others.push_back(copy);
  }
  if (parts.list.empty()) return step;
  std::vector<int64_t> bytes;
  for (const ir::Value& value : parts.are_inputs ? operands.in : operands.out) {
    bytes.push_back(value.is_present() ? value.byte_size() : 0);
  }
  parts.replan = [=, are_inputs = parts.are_inputs](std::span<const Part> list) {
    std::vector<Copy> left = others;
    for (const Part& part : list) {
      if (!part.is_in_whole) left.push_back(as_copy(part, bytes[part.operand], width, are_inputs));
    }
    return left.empty() ? Step{} : plan_pieces(left, width, zero, own);
  };
  return step;
}

Copy inverse(Copy copy) {
  for (CopyAxis& axis : copy.axes) std::swap(axis.from, axis.to);
  std::swap(copy.from, copy.to);
  std::swap(copy.input, copy.output);
  return copy;
}

}  // namespace npu::cpu
