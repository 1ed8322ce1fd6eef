#include "backends/delegate/partition.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace npu::delegate {
namespace {

// Takes turns: everything unclaimed that can run, then everything claimed that can. A partition so
// made reads only what was scheduled before it, so no cycle can pass through it.
class Cutter {
 public:
  Cutter(const Network& network, std::vector<Piece> plan, std::vector<bool> is_claimed, Kind kind)
      : network_(network),
        waiting_(std::move(plan)),
        is_claimed_(std::move(is_claimed)),
        kind_(kind),
        turns_(network.operations.size(), Turn::kWaiting) {}

  std::vector<Piece> cut() && {
    for (schedule_unclaimed(); !waiting_.empty(); schedule_unclaimed()) {
      std::vector<OperationId> partition = gather();
      while (kind_ != Kind::kOther && end_at_shared_tensor(partition)) {
      }
      if (partition.empty()) {
        is_claimed_[waiting_.front().node] = false;
        continue;
      }
      schedule({std::move(partition)});
    }
    return std::move(scheduled_);
  }

 private:
  enum class Turn { kWaiting, kGathered, kScheduled };

  Turn turn_of(OperationId id) const { return id == kOutside ? Turn::kScheduled : turns_[id]; }

  bool is_ready(std::span<const OperationId> operations) const {
    for (const OperationId id : operations) {
      for (const ir::ValueId value : network_.operations[id].reads) {
        const OperationId writer = network_.writer[value];
        if (turn_of(writer) == Turn::kWaiting && std::ranges::count(operations, writer) == 0) {
          return false;
        }
      }
    }
    return true;
  }

  void schedule(Piece piece) {
    for (const OperationId id : piece.operations) turns_[id] = Turn::kScheduled;
    scheduled_.push_back(std::move(piece));
  }

  void schedule_unclaimed() {
    std::vector<Piece> left;
    for (Piece& piece : waiting_) {
      if (turns_[piece.operations[0]] == Turn::kScheduled) continue;
      if (!is_claimed_[piece.node] && is_ready(piece.operations)) {
        schedule(std::move(piece));
      } else {
        left.push_back(std::move(piece));
      }
    }
    waiting_ = std::move(left);
  }

  std::vector<OperationId> gather() {
    std::vector<OperationId> partition;
    std::set<ir::ValueId> inputs;
    for (const Piece& piece : waiting_) {
      if (!is_claimed_[piece.node] || !is_ready(piece.operations)) continue;
      const OperationId id = piece.operations[0];
      if (kind_ == Kind::kTeflon && !can_join_its_convolution(id)) continue;
      if (kind_ == Kind::kEarlyTeflon) {
        std::set<ir::ValueId> wider = inputs;
        for (const ir::ValueId value : network_.operations[id].reads) {
          if (turn_of(network_.writer[value]) != Turn::kGathered) wider.insert(value);
        }
        if (wider.size() > 1) continue;
        inputs = std::move(wider);
      }
      turns_[id] = Turn::kGathered;
      partition.push_back(id);
    }
    return partition;
  }

  // Rockchip's driver makes an ADD part of the convolution that writes its first operand. That
  // convolution's own result is then lost, and it must run after the second operand is ready.
  bool can_join_its_convolution(OperationId id) const {
    using tflite::view::Code;
    const tflite::view::Operator& op = network_.operations[id].shown;
    if (op.code != Code::kAdd) return true;
    const OperationId first = network_.writer[op.inputs[0]];
    const OperationId second = network_.writer[op.inputs[1]];
    if (turn_of(first) != Turn::kGathered || network_.readers[op.inputs[0]].size() != 1)
      return false;
    const Code code = network_.operations[first].shown.code;
    return (code == Code::kConvolution || code == Code::kDepthwiseConvolution) &&
           (turn_of(second) != Turn::kGathered || second < first);
  }

  // etnaviv leaves an output in its own layout if the partition also reads it. Such readers wait
  // for the next partition, which may leave earlier tensors read on both sides in their turn.
  bool end_at_shared_tensor(std::vector<OperationId>& partition) {
    const auto is_outside = [&](OperationId id) { return turn_of(id) != Turn::kGathered; };
    const auto is_cut_off = [&](ir::ValueId value) {
      const Turn written = turn_of(network_.writer[value]);
      return written == Turn::kWaiting ||
             (written == Turn::kGathered &&
              std::ranges::any_of(network_.readers[value], is_outside));
    };
    for (const OperationId id : partition) {
      if (std::ranges::any_of(network_.operations[id].reads, is_cut_off)) {
        turns_[id] = Turn::kWaiting;
      }
    }
    return std::erase_if(partition, is_outside) > 0;
  }

  const Network& network_;
  std::vector<Piece> waiting_;
  std::vector<bool> is_claimed_;
  const Kind kind_;
  std::vector<Turn> turns_;
  std::vector<Piece> scheduled_;
};

}  // namespace

std::vector<Piece> undivided_plan(const Network& network) {
  std::vector<Piece> plan;
  for (OperationId id = 0; id < std::ssize(network.operations); ++id) {
    if (!network.operations[id].nodes.empty()) plan.push_back({{id}, id});
  }
  return plan;
}

std::vector<Piece> cut_into_partitions(const Network& network, std::vector<Piece> plan,
                                       const std::vector<bool>& is_claimed, Kind kind) {
  return Cutter(network, std::move(plan), is_claimed, kind).cut();
}

Boundary boundary_of(const Network& network, std::span<const OperationId> partition) {
  const std::set<OperationId> members(partition.begin(), partition.end());
  const auto is_member = [&](OperationId id) { return members.contains(id); };
  std::set<ir::ValueId> inputs;
  std::set<ir::ValueId> outputs;
  std::map<ir::ValueId, ir::ValueId> fed;
  std::map<ir::ValueId, ir::ValueId> results;
  for (const OperationId id : partition) {
    const tflite::view::Operator& op = network.operations[id].shown;
    for (const ir::ValueId tensor : op.inputs) {
      if (tensor == ir::kAbsent) continue;
      const ir::ValueId value = op.read_from(tensor);
      if (value != tensor) results[tensor] = op.written_to(tensor);
      if (is_member(network.writer[value])) continue;
      inputs.insert(tensor);
      if (!network.values[value].data) fed[tensor] = value;
    }
    // One that nobody reads is an output too: a precompiled operator writes all of its own.
    for (const ir::ValueId tensor : op.outputs) {
      const std::vector<OperationId>& readers = network.readers[op.written_to(tensor)];
      if (!readers.empty() && std::ranges::all_of(readers, is_member)) continue;
      outputs.insert(tensor);
      results[tensor] = op.written_to(tensor);
    }
  }
  Boundary boundary{{inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}};
  for (const auto& [tensor, value] : fed) boundary.fed.push_back({tensor, value});
  for (const auto& [tensor, value] : results) boundary.results.push_back({tensor, value});
  return boundary;
}

}  // namespace npu::delegate
