#include "backends/delegate/records.h"

#include <any>
#include <span>
#include <utility>

#include "ir/ops/linear.h"

namespace npu::delegate {
namespace {

int64_t count_macs(const ir::Node& node, std::span<const ir::Value> values) {
  const bool is_filter = node.op == &ir::kConvolution || node.op == &ir::kFullyConnected ||
                         node.op == &ir::kDepthwiseConvolution ||
                         node.op == &ir::kTransposedConvolution;
  if (!is_filter && node.op != &ir::kMatMul) return 0;
  // A node that only the delegate can run has had no shape checked.
  if (node.input(0) == ir::kAbsent || node.input(1) == ir::kAbsent) return 0;
  const ir::Shape& input = values[node.inputs[0]].shape;
  const ir::Shape& output = values[node.outputs[0]].shape;
  if (input.rank() < (is_filter ? 1 : 2) || output.rank() < 1) return 0;
  if (!is_filter) {
    const bool is_transposed = std::any_cast<const ir::MatMul&>(node.attributes).transpose_a;
    return output.elements() * input[is_transposed ? -2 : -1];
  }
  // Each weight is used once at each position.
  const ir::Shape& positions = node.op == &ir::kTransposedConvolution ? input : output;
  return positions.elements(0, positions.rank() - 1) * values[node.inputs[1]].elements();
}

}  // namespace

StepRecord record_partition(const Network& network, const Piece& piece,
                            const Host::Partition& partition) {
  const OperationId first = piece.operations[0];
  StepRecord record{.source = {network.operations[first].shown.name, first},
                    .kernel = partition.name,
                    .device = "delegate"};
  // A partition may hold a whole model, which is too much to spell out in a row.
  if (piece.operations.size() > 1) {
    record.source.fused = {cat(piece.operations.size() - 1, " more")};
  }
  const Boundary& boundary = partition.boundary;
  if (!boundary.outputs.empty()) record.name = network.values[boundary.outputs.back()].name;
  for (const auto* ids : {&boundary.inputs, &boundary.outputs}) {
    for (const ir::ValueId id : *ids) record.bytes += network.values[id].byte_size();
  }
  for (const OperationId id : piece.operations) {
    for (const ir::Node& node : network.operations[id].nodes) {
      record.macs += count_macs(node, network.values);
    }
  }
  record.input_offsets.assign(boundary.inputs.size(), -1);
  record.output_offsets.assign(boundary.outputs.size(), -1);
  return record;
}

void append_schedule(Schedule& whole, Schedule part) {
  for (StepRecord& step : part.steps) {
    for (auto* offsets : {&step.input_offsets, &step.output_offsets}) {
      for (int64_t& offset : *offsets) offset += offset < 0 ? 0 : whole.arena_bytes;
    }
    whole.steps.push_back(std::move(step));
  }
  whole.arena_bytes += part.arena_bytes;
  whole.complete &= part.complete;
}

}  // namespace npu::delegate
