#include "backends/cpu/engine/segment.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/op.h"

namespace npu::cpu {
namespace {

constexpr int kNoSegment = -1;

// Sets `home` to the segment that writes each value.
std::vector<Segment> find_bounds(const ir::Graph& graph, std::vector<int>& home) {
  // Whether a value follows from constants and shapes alone.
  std::vector<bool> is_derived(graph.values.size());
  for (size_t id = 0; id < is_derived.size(); ++id)
    is_derived[id] = graph.values[id].data != nullptr;
  const auto derived = [&](ir::ValueId id) { return id == ir::kAbsent || is_derived[id]; };

  std::vector<Segment> segments;
  bool must_cut = true;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const ir::Node& node = graph.nodes[index];
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const ir::ValueId id = node.inputs[input];
      must_cut |=
          node.op->is_planned(input) && !derived(id) && home[id] + 1 == std::ssize(segments);
    }
    if (must_cut) segments.push_back({.begin = index});
    segments.back().end = index + 1;
    must_cut = node.op->sized_by_running;

    const bool derives = node.op->reads_only_shapes ||
                         (node.op->can_fold() && node.subgraphs.empty() &&
                          std::all_of(node.inputs.begin(), node.inputs.end(), derived));
    for (const ir::ValueId id : node.outputs) {
      home[id] = static_cast<int>(segments.size()) - 1;
      is_derived[id] = derives;
    }
  }
  return segments;
}

// Walks backward from the planned inputs, through the shape arithmetic that they come from.
void find_imports(const ir::Graph& graph, const std::vector<int>& home, int number,
                  Segment& segment) {
  std::set<ir::ValueId> needed;
  std::map<ir::ValueId, bool> imports;
  segment.is_folded.resize(segment.end - segment.begin);
  for (size_t index = segment.end; index-- > segment.begin;) {
    const ir::Node& node = graph.nodes[index];
    const bool folded = std::any_of(node.outputs.begin(), node.outputs.end(),
                                    [&](ir::ValueId id) { return needed.contains(id); });
    segment.is_folded[index - segment.begin] = folded;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const ir::ValueId id = node.inputs[input];
      if (id == ir::kAbsent || graph.values[id].data) continue;
      const bool by_contents =
          node.op->is_planned(input) || (folded && !node.op->reads_only_shapes);
      if (by_contents) needed.insert(id);
      if (home[id] != number) imports[id] |= by_contents;
    }
  }
  for (const auto& [id, by_contents] : imports) segment.imports.push_back({id, by_contents});
}

}  // namespace

std::vector<Segment> cut_into_segments(const ir::Graph& graph) {
  std::vector<int> home(graph.values.size(), kNoSegment);
  std::vector<Segment> segments = find_bounds(graph, home);
  std::set<ir::ValueId> exported(graph.outputs.begin(), graph.outputs.end());
  for (int number = 0; number < std::ssize(segments); ++number) {
    find_imports(graph, home, number, segments[number]);
    for (const Segment::Import& import : segments[number].imports) exported.insert(import.id);
  }
  for (const ir::ValueId id : exported) {
    if (home[id] != kNoSegment) segments[home[id]].exports.push_back(id);
  }
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    const int number = home[graph.outputs[index]];
    if (number != kNoSegment) segments[number].outputs.push_back(index);
  }
  return segments;
}

Segment without_first_output(const ir::Graph& graph, Segment segment) {
  std::erase(segment.exports, graph.outputs[0]);
  std::erase(segment.outputs, 0);
  std::set<ir::ValueId> needed(segment.exports.begin(), segment.exports.end());
  segment.is_skipped.resize(segment.end - segment.begin);
  for (size_t index = segment.end; index-- > segment.begin;) {
    const ir::Node& node = graph.nodes[index];
    if (std::ranges::any_of(node.outputs, [&](ir::ValueId id) { return needed.contains(id); })) {
      needed.insert(node.inputs.begin(), node.inputs.end());
    } else {
      segment.is_skipped[index - segment.begin] = true;
    }
  }
  return segment;
}

}  // namespace npu::cpu
