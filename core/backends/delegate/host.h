#pragma once

#include <array>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "backends/delegate/partition.h"
#include "backends/delegate/plugin.h"
#include "backends/delegate/tensor_table.h"

namespace npu::delegate {

// Plays TFLite's interpreter to one delegate object, for one network.
class Host {
 public:
  // Operations that the delegate runs as one node.
  struct Partition {
    Boundary boundary;
    // The delegate gives its kernel this name.
    std::string name;
  };

  Host(const DeviceSettings& settings, Network network, Kind kind);
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host();

  struct Answers {
    std::string kernel;
    std::vector<OperationId> claimed;
  };
  // Call one of these two, once. This only hears what the delegate claims.
  Answers ask();
  // This has it compile its partitions.
  void hand_over();
  // Runs each partition once. NXP's delegate compiles only then, for longer than a run may take.
  void warm_up();

  const Network& network() const { return network_; }
  const std::string& label() const { return plugin_.label(); }
  const std::vector<Piece>& plan() const { return plan_; }
  // Null if the piece is the CPU's.
  const Partition* partition(const Piece& piece) const;
  // Why an operation that was offered is left to the CPU.
  static constexpr const char* kNotClaimed = "the delegate did not claim it";
  const std::string& refusal(OperationId id) const { return refusals_[id]; }
  int64_t bytes() const { return tensors_.bytes(); }

  // Any thread may call it. The lists follow the boundary's `fed` and `results`. An input is null
  // if there is nothing to copy in, as for scratch memory.
  void invoke(const Piece& piece, std::span<const void* const> inputs,
              std::span<const Buffer> outputs, RunControl& control);

 private:
  friend struct Callbacks;

  struct Node {
    Node(std::span<const ir::ValueId> inputs, std::span<const ir::ValueId> outputs);
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;
    ~Node();

    tfl::Node shown{};
    tfl::Registration registration{};
    // The rest is for partitions.
    Partition partition;
    tfl::DelegateParams params{};
    // Its `init` succeeded, and its `free` is yet to be called.
    bool is_live = false;
  };

  bool is_operation(int32_t node) const { return node >= 0 && node < std::ssize(refusals_); }
  void show_operation(const Operation& operation);
  std::string call_prepare();
  tfl::IntArray* keep(std::span<const int32_t> numbers);
  tfl::DelegateParams describe(const std::vector<OperationId>& partition, tfl::Delegate* delegate);

  std::vector<Piece> cut(const tfl::IntArray& claimed) const;
  void replace(const tfl::Registration& kernel, const tfl::IntArray& claimed,
               tfl::Delegate* delegate);
  std::string initialize(Piece& piece, const tfl::Registration& kernel, tfl::Delegate* delegate);
  std::string prepare(Node& node);
  // Keeps the partitions for which `step` finds no problem, and gives the others back to the CPU.
  std::vector<Piece> sift(std::vector<Piece> plan, FunctionRef<std::string(Piece&)> step);
  void release(Node& node);
  tfl::Tensor& boundary_tensor(ir::ValueId id);
  bool fetch(ir::ValueId id);

  const Network network_;
  const Kind kind_;
  // `impl` stays null, since XNNPACK would take it for TFLite's own object.
  struct Context {
    tfl::Context shown;
    Host* host;
  } context_{};
  TensorTable tensors_;
  // The operations', then the partitions'.
  std::deque<Node> nodes_;
  std::vector<Piece> plan_;
  std::vector<std::string> refusals_;

  // Delegates keep pointers to what they were shown, so nothing is freed or moved before they are.
  std::vector<OwnedArray<int32_t>> arrays_;
  std::deque<std::vector<tfl::DelegateParams>> previews_;
  std::vector<void*> scratch_;
  std::array<void*, tfl::kExternalContexts> external_contexts_{};

  enum class Phase { kIdle, kAsking, kClaiming } phase_ = Phase::kIdle;
  Answers answers_;
  // Whether a callback has had to refuse the delegate.
  bool has_refused_ = false;
  // Last, so that it is destroyed first.
  Plugin plugin_;
};

// Fills in the context's functions, which lead back to the host.
struct Callbacks {
  static void install(tfl::Context& context);

 private:
  static Host& host_of(const tfl::Context* context);
  // Runs `action` on the host, and turns its error into a complaint and a status.
  template <class Action>
  static tfl::Status answer(const tfl::Context* context, const Action& action) noexcept;
  static void install_for_nodes(tfl::Context& context);
  static void install_for_memory(tfl::Context& context);
};

}  // namespace npu::delegate
