#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "backends/cpu/engine/plan.h"

namespace npu::cpu {

// Adjusts a plan to new shapes, where few of its steps depend on them. With each token a decoder's
// cache is one longer, and only its attention notices.
//
// The values that varied between the last two plans are given room to spare, and the steps that use
// them take no part in chains or strided views. So they can be planned again while all else stays
// where it is.
class Revision {
 public:
  // A node that reads or writes a value which varies.
  struct Node {
    ir::Operands operands;
    const Kernel* kernel;
    // It has none if it is folded.
    std::optional<size_t> entry;
    bool may_grow;
  };

  // Returns the memory that is set aside for so many bytes which may become more.
  static int64_t room_for(int64_t bytes);
  static bool pays(const Plan& plan, std::span<const Node> nodes);
  // Marks the nodes' entries, before their values are placed.
  static void prepare(Plan& plan, std::span<const Node> nodes);

  // The plan is placed, and stays at its address.
  Revision(const ir::Graph& graph, Plan& plan, std::vector<Node> nodes,
           const std::unordered_set<ir::ValueId>& varying);

  // Returns whether the plan now fits the imports in `slots`. If it does not, or this throws, the
  // plan must not run until a later call succeeds.
  bool revise(std::span<const Slot> slots);

 private:
  // Where the plan mentions a value that varies.
  struct Varying {
    // It is what the value is now, and lies in `imports_` or in a Redo.
    const ir::Value* value;
    bool has_changed = true;
    // The value may have at most so many bytes.
    int64_t room = INT64_MAX;
    Plan::Known* folded = nullptr;
    Plan::Known* exported = nullptr;
    Plan::Output* output = nullptr;
  };
  struct Redo : Node {
    // These are its outputs as the rest of the plan knows them.
    std::vector<ir::Value> planned;
    // Each pair is an input's number and its index in `varying_`.
    std::vector<std::pair<size_t, size_t>> reads;
    // If its outputs may grow, this is the index of the first.
    size_t first_output = 0;
    bool is_alias = false;
    int64_t scratch_room = 0;
  };

  bool take_imports(std::span<const Slot> slots);
  bool plan_again(Redo& redo);
  bool replace_step(Redo& redo);

  const ir::Graph& graph_;
  Plan& plan_;
  std::vector<Redo> redos_;
  // These are in the order of the plan's. One that does not vary has no index.
  std::vector<ir::Value> imports_;
  std::vector<std::optional<size_t>> import_indices_;
  std::vector<Varying> varying_;
  // It is false after a revision that stopped halfway.
  bool is_whole_ = true;
};

}  // namespace npu::cpu
