#include "backends/cpu/engine/placement.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "backends/cpu/engine/arena.h"
#include "backends/cpu/engine/chain.h"
#include "backends/cpu/engine/revision.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

using ir::ValueId;

// Elementwise steps take strided pixels one call at a time. A call costs about as much as copying
// so many bytes, so shorter pixels are left dense.
constexpr int64_t kLeastStridedPixelBytes = 128;
// A slice keeps its whole alive, so it is an alias only if the whole is at most so many times
// larger.
constexpr int64_t kMostWholeToPart = 4;
// This bounds the steps that are planned again for one value.
constexpr size_t kMostStridedUses = 16;

// This bounds the steps across which a part is weighed against the peak of memory.
constexpr size_t kLongestJoin = 256;

// A smaller value stays in the first-level cache between two steps, without a chain.
constexpr int64_t kLeastChainedBytes = 32 << 10;
// A layer in a chain reads its weights once for each strip, so it joins only to spare a value that
// would leave the second-level cache.
constexpr int64_t kLeastBytesBetweenLayers = 256 << 10;

class Placement {
 public:
  Placement(const ir::Graph& graph, const Segment& segment,
            const std::unordered_map<ValueId, ir::Value>& values, Plan& plan)
      : graph_(graph), segment_(segment), values_(values), plan_(plan) {
    for (size_t step = 0; step < plan.entries.size(); ++step) {
      const ir::Node& node = node_of(step);
      for (const ValueId id : node.inputs) {
        if (id != ir::kAbsent) add_use(homes_[id], step);
      }
      for (const ValueId id : node.outputs) {
        Home& home = homes_[id];
        home.is_in_arena = !node.op->sized_by_running;
        home.may_grow = plan.entries[step].may_grow;
        add_use(home, step);
      }
    }
    for (const ValueId id : segment.exports) homes_[id].is_exported = true;
    for (const size_t index : segment.outputs) {
      Home& home = homes_[graph.outputs[index]];
      home.is_output = true;
      home.is_cache = home.is_in_arena && plan.entries[home.uses[0]].extends_cache;
      home.is_in_arena &= !home.is_cache;
    }
  }

  // Joins steps into chains. The values within one have no place in the arena.
  void find_chains(int threads) {
    runs_at_.resize(plan_.entries.size());
    std::iota(runs_at_.begin(), runs_at_.end(), 0);
    for (size_t first = 0; first < plan_.entries.size();) {
      size_t last = first;
      while (last + 1 - first < Chain::kMostLinks && hands_on(last) &&
             chain_of(first, last + 1).pays(threads)) {
        homes_[node_of(last++).outputs[0]].is_in_arena = false;
      }
      for (; first <= last; ++first) runs_at_[first] = last;
    }
  }

  // Has parts lie in their wholes, and so spares their copies.
  void nest_parts() {
    for (size_t step = 0; step < plan_.entries.size(); ++step) {
      Parts& parts = plan_.entries[step].step.parts;
      for (Part& part : parts.list) part.is_in_whole = !parts.are_inputs && cut(step, part);
    }
    find_lifetimes();
    for (size_t step = 0; step < plan_.entries.size(); ++step) {
      if (plan_.entries[step].step.parts.are_inputs) join(step);
    }
    for (size_t step = 0; step < plan_.entries.size(); ++step) replan_copies(step);
  }

  void lay_out(int threads) {
    make_chains();
    const std::vector<size_t> scratch_blocks = make_blocks(threads);
    plan_.arena_bytes = lay_out_arena(blocks_);
    for (size_t step = 0; step < plan_.entries.size(); ++step) {
      Plan::Entry& entry = plan_.entries[step];
      entry.scratch_offset = blocks_[scratch_blocks[step]].offset;
      entry.thread_scratch_offset += entry.scratch_offset;
      for (const ValueId id : node_of(step).outputs) {
        const auto [root, offset] = root_of(id);
        if (root != id) plan_.aliases.push_back({id, root, offset});
        if (const std::optional<size_t> block = homes_[root].block) {
          plan_.placed.push_back({id, blocks_[*block].offset + offset});
        }
      }
    }
    std::ranges::sort(plan_.placed, {}, &Plan::Placed::id);
    for (const size_t index : segment_.outputs) {
      const ValueId id = graph_.outputs[index];
      const Home& home = homes_[id];
      if (home.is_in_arena || home.is_cache)
        plan_.outputs.push_back({index, bytes_of(id), home.is_in_arena});
    }
  }

 private:
  struct Home {
    // These steps write or read the value, in order.
    std::vector<size_t> uses;
    bool is_in_arena = false;
    bool is_exported = false;
    bool is_output = false;
    bool is_cache = false;
    bool may_grow = false;
    // If it has a whole, the value starts at this offset in it.
    ValueId whole = ir::kAbsent;
    int64_t offset = 0;
    // It is 0 for a dense value.
    int64_t pixel_stride = 0;
    // The rest is for a value that has no whole, and takes in all that lie within it.
    size_t first_step = SIZE_MAX;
    size_t last_step = 0;
    std::optional<size_t> block;
  };
  struct Within {
    ValueId root;
    int64_t offset;
  };

  static void add_use(Home& home, size_t step) {
    if (home.uses.empty() || home.uses.back() != step) home.uses.push_back(step);
  }
  const ir::Node& node_of(size_t step) const { return graph_.nodes[plan_.entries[step].node]; }
  const ir::Value& value(ValueId id) const {
    const auto found = values_.find(id);
    return found != values_.end() ? found->second : graph_.values[id];
  }
  int64_t bytes_of(ValueId id) const { return value(id).byte_size(); }
  int64_t pixel_bytes(ValueId id) const {
    const ir::Value& tensor = value(id);
    return (tensor.shape.rank() > 0 ? tensor.shape[-1] : 1) * ir::byte_width(tensor.type);
  }

  // Whether only the next step reads this one's output, and can do so strip by strip.
  bool hands_on(size_t step) {
    if (step + 1 == plan_.entries.size()) return false;
    for (const size_t index : {step, step + 1}) {
      const Plan::Entry& entry = plan_.entries[index];
      if (!entry.runs || !entry.step.rows || value(node_of(index).outputs[0]).shape.rank() != 4)
        return false;
    }
    const ValueId id = node_of(step).outputs[0];
    const Home& home = homes_[id];
    const ir::Node& reader = node_of(step + 1);
    if (home.is_exported || home.uses != std::vector{step, step + 1}) return false;
    if (plan_.entries[step + 1].step.runs_in_place) {
      return bytes_of(id) >= kLeastChainedBytes &&
             value(id).shape == value(reader.outputs[0]).shape;
    }
    return bytes_of(id) >= kLeastBytesBetweenLayers && reader.inputs[0] == id &&
           std::ranges::count(reader.inputs, id) == 1;
  }

  Chain chain_of(size_t first, size_t last) const {
    std::vector<Chain::Link> links;
    for (size_t step = first; step <= last; ++step)
      links.push_back({&node_of(step), plan_.entries[step].step.rows});
    return Chain(std::move(links));
  }

  // It waits until the strides are settled, since they decide a step's bands and scratch memory.
  void make_chains() {
    for (size_t first = 0; first < plan_.entries.size(); first = runs_at_[first] + 1) {
      const size_t last = runs_at_[first];
      if (last == first) continue;
      Plan::Entry& entry = plan_.entries[last];
      entry.chain = std::make_shared<Chain>(chain_of(first, last));
      entry.step.thread_scratch_bytes = entry.chain->thread_bytes();
      // The first link may still need what the last would overwrite.
      entry.step.runs_in_place = false;
      for (size_t step = first; step < last; ++step) plan_.entries[step].runs = false;
    }
  }

  // It shortens the paths that it follows, so that a long one is not followed again and again.
  Within root_of(ValueId id) {
    Within found{id, 0};
    while (homes_[found.root].whole != ir::kAbsent) {
      const Home& home = homes_[found.root];
      found = {home.whole, found.offset + home.offset};
    }
    for (int64_t offset = found.offset; id != found.root;) {
      Home& home = homes_[id];
      id = std::exchange(home.whole, found.root);
      offset -= std::exchange(home.offset, offset);
    }
    return found;
  }

  // An output of the graph keeps memory of its own, since it must outlast the inputs.
  bool cut(size_t step, const Part& part) {
    const ValueId whole = node_of(step).inputs[0];
    const ValueId id = node_of(step).outputs[part.operand];
    const bool pins_too_much =
        homes_[whole].is_in_arena && bytes_of(whole) > kMostWholeToPart * bytes_of(id);
    if (homes_[id].is_output || pins_too_much) return false;
    if (part.whole_stride != 0 && !spread(id, part, step)) return false;
    homes_[id].whole = whole;
    homes_[id].offset = part.offset;
    return true;
  }

  // Has a step's inputs written straight into its output.
  void join(size_t step) {
    const ValueId whole = node_of(step).outputs[0];
    // A reshape moves along with the value that it is a view of, so these are by that value.
    std::map<ValueId, Part*> movable;
    for (Part& part : plan_.entries[step].step.parts.list) {
      const ValueId input = node_of(step).inputs[part.operand];
      const ValueId id = root_of(input).root;
      const Home& home = homes_[id];
      const bool is_near = std::max(step - home.first_step, home.last_step - step) <= kLongestJoin;
      if (home.is_in_arena && !home.is_output && !home.may_grow && is_near &&
          bytes_of(id) == bytes_of(input) && !movable.contains(id) &&
          (part.whole_stride == 0 || (id == input && spread(id, part, step)))) {
        movable[id] = &part;
      }
    }
    const bool joins = share_lifetimes(homes_[whole], bytes_of(whole), movable);
    for (const auto& [id, part] : movable) {
      Home& home = homes_[id];
      part->is_in_whole = joins;
      if (joins) {
        home.whole = whole;
        home.offset = part->offset;
      } else if (std::exchange(home.pixel_stride, 0) != 0) {
        for (const size_t use : home.uses) set_stride(use, id, part->run_bytes);
      }
    }
  }

  // Keeps a whole alive for as long as any of its parts, unless that raises the peak of memory.
  bool share_lifetimes(Home& whole, int64_t bytes, const std::map<ValueId, Part*>& parts) {
    size_t first = whole.first_step;
    size_t last = whole.last_step;
    for (const auto& [id, part] : parts) {
      first = std::min(first, homes_[id].first_step);
      last = std::max(last, homes_[id].last_step);
    }
    if (parts.empty() || last - first > 2 * kLongestJoin) return false;
    std::vector<int64_t> live(&live_bytes_[first], &live_bytes_[last + 1]);
    const auto add = [&](size_t from, size_t to, int64_t more) {
      for (size_t step = from; step <= to; ++step) live[step - first] += more;
    };
    add(first, last, bytes);
    add(whole.first_step, whole.last_step, -bytes);
    for (const auto& [id, part] : parts)
      add(homes_[id].first_step, homes_[id].last_step, -bytes_of(id));
    if (std::ranges::max(live) > peak_bytes_) return false;
    std::ranges::copy(live, &live_bytes_[first]);
    whole.first_step = first;
    whole.last_step = last;
    return true;
  }

  void find_lifetimes() {
    const size_t steps = plan_.entries.size();
    std::vector<ValueId> roots;
    for (size_t step = 0; step < steps; ++step) {
      for (const ValueId id : node_of(step).outputs) {
        Home& root = homes_[root_of(id).root];
        root.first_step = std::min(root.first_step, step);
        root.last_step = std::max(
            root.last_step, homes_[id].is_exported ? steps : runs_at_[homes_[id].uses.back()]);
        if (homes_[id].whole == ir::kAbsent && root.is_in_arena) roots.push_back(id);
      }
    }
    live_bytes_.resize(steps + 2);
    for (const ValueId id : roots) {
      live_bytes_[homes_[id].first_step] += bytes_of(id);
      live_bytes_[homes_[id].last_step + 1] -= bytes_of(id);
    }
    std::partial_sum(live_bytes_.begin(), live_bytes_.end(), live_bytes_.begin());
    peak_bytes_ = std::ranges::max(live_bytes_);
  }

  // Gives a value the strides that it has as this part, if every step that uses it can take them.
  bool spread(ValueId id, const Part& part, size_t moving_step) {
    Home& home = homes_[id];
    if (part.run_bytes != pixel_bytes(id) || part.run_bytes < kLeastStridedPixelBytes ||
        home.is_exported || home.uses.size() > kMostStridedUses) {
      return false;
    }
    const auto takes = [&](size_t step) { return set_stride(step, id, part.whole_stride); };
    const auto refusing = std::ranges::find_if(home.uses, [&](size_t step) {
      const bool is_cut_here = step == moving_step && !plan_.entries[step].step.parts.are_inputs;
      return !is_cut_here && !takes(step);
    });
    if (refusing == home.uses.end()) {
      home.pixel_stride = part.whole_stride;
      return true;
    }
    for (auto step = home.uses.begin(); step != refusing; ++step)
      set_stride(*step, id, part.run_bytes);
    return false;
  }

  // Returns whether the step can take a value whose pixels are so far apart.
  bool set_stride(size_t index, ValueId id, int64_t stride) {
    Step& step = plan_.entries[index].step;
    const ir::Node& node = node_of(index);
    if (step.parts.are_inputs) {
      // A step that joins can copy from any stride, if it takes the value a pixel at a time.
      const auto by_pixels = [&](const Part& part) {
        return node.inputs[part.operand] == id && part.run_bytes == pixel_bytes(id);
      };
      return node.outputs[0] != id && std::ranges::count_if(step.parts.list, by_pixels) ==
                                          std::ranges::count(node.inputs, id);
    }
    if (!step.rows) return false;
    Views layout = step.rows->layout();
    for (size_t operand = 0; operand <= node.inputs.size(); ++operand) {
      const bool is_input = operand < node.inputs.size();
      if ((is_input ? node.inputs[operand] : node.outputs[0]) != id) continue;
      View& view = is_input ? layout.in[operand] : layout.out;
      // Weights have no strides.
      if (view.pixel_stride == 0) return false;
      view = view.with_pixel_stride(stride);
    }
    if (!step.rows->set_layout(layout)) return false;
    step.thread_scratch_bytes = step.rows->scratch_bytes();
    return true;
  }

  void replan_copies(size_t index) {
    Plan::Entry& entry = plan_.entries[index];
    Parts parts = std::exchange(entry.step.parts, {});
    const ir::Node& node = node_of(index);
    bool has_changed = false;
    for (Part& part : parts.list) {
      const ValueId id = (parts.are_inputs ? node.inputs : node.outputs)[part.operand];
      if (homes_[id].pixel_stride != 0) part.stride = homes_[id].pixel_stride;
      has_changed |= part.is_in_whole || part.stride != part.run_bytes;
      if (part.is_in_whole) entry.bytes -= 2 * bytes_of(id);
    }
    if (!has_changed) return;
    entry.step = parts.replan(parts.list);
    if (entry.step.run) return;
    entry.step = {.kernel = "view", .kind = Step::Kind::kMove};
    entry.runs = false;
    entry.bytes = 0;
  }

  // Returns the block of each step's scratch memory.
  std::vector<size_t> make_blocks(int threads) {
    std::vector<size_t> scratch_blocks;
    for (size_t step = 0; step < plan_.entries.size(); ++step) {
      for (const ValueId id : node_of(step).outputs) {
        const ValueId root = root_of(id).root;
        Home& home = homes_[root];
        if (!home.is_in_arena || home.block) continue;
        home.block = root == id ? block_to_overwrite(step) : std::nullopt;
        if (home.block) {
          blocks_[*home.block].last_step = home.last_step;
        } else {
          home.block = blocks_.size();
          const int64_t bytes = home.may_grow ? Revision::room_for(bytes_of(root)) : bytes_of(root);
          blocks_.push_back({bytes, home.first_step, home.last_step});
        }
      }
      Plan::Entry& entry = plan_.entries[step];
      const auto room = [&](int64_t bytes) {
        return round_up(entry.is_revised && bytes > 0 ? Revision::room_for(bytes) : bytes,
                        kAlignment);
      };
      entry.thread_scratch_offset = room(entry.step.scratch_bytes);
      entry.thread_stride = room(entry.step.thread_scratch_bytes);
      const int64_t bytes = entry.thread_scratch_offset + entry.thread_stride * threads;
      scratch_blocks.push_back(blocks_.size());
      blocks_.push_back({entry.runs || entry.is_revised ? bytes : 0, step, step});
    }
    return scratch_blocks;
  }

  // Returns the block of an input that the step is the last to read, if it can run in place there.
  std::optional<size_t> block_to_overwrite(size_t step) {
    if (!plan_.entries[step].step.runs_in_place) return std::nullopt;
    const ir::Node& node = node_of(step);
    const ir::Value& output = value(node.outputs[0]);
    const auto block_of = [&](ValueId id) {
      return id == ir::kAbsent ? std::nullopt : homes_[root_of(id).root].block;
    };
    for (const ValueId id : node.inputs) {
      const std::optional<size_t> block = block_of(id);
      const auto lines_up = [&](ValueId other) {
        return block_of(other) != block ||
               (value(other).shape == output.shape && bytes_of(other) == output.byte_size());
      };
      if (block && blocks_[*block].last_step == step &&
          blocks_[*block].bytes == output.byte_size() &&
          std::ranges::all_of(node.inputs, lines_up)) {
        return block;
      }
    }
    return std::nullopt;
  }

  const ir::Graph& graph_;
  const Segment& segment_;
  const std::unordered_map<ValueId, ir::Value>& values_;
  Plan& plan_;
  // It holds only the segment's values, since a graph may have a segment for each node.
  std::unordered_map<ValueId, Home> homes_;
  // These count the bytes of the values that are alive at each step, and their most before any
  // join.
  std::vector<int64_t> live_bytes_;
  int64_t peak_bytes_ = 0;
  // It gives, for each step, the last of its chain, which is when it runs.
  std::vector<size_t> runs_at_;
  std::vector<Block> blocks_;
};

}  // namespace

void place_values(const ir::Graph& graph, const Segment& segment,
                  const std::unordered_map<ir::ValueId, ir::Value>& values, int threads,
                  Plan& plan) {
  Placement placement(graph, segment, values, plan);
  placement.find_chains(threads);
  placement.nest_parts();
  placement.lay_out(threads);
}

}  // namespace npu::cpu
