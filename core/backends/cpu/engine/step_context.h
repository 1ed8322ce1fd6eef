#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/backend.h"
#include "base/buffer.h"
#include "base/function_ref.h"
#include "ir/graph.h"

namespace npu::cpu {

class Profile;
class ThreadPool;

// The place that the caller offers for an output of the graph.
struct Offer {
  std::byte* data = nullptr;
  int64_t capacity = 0;
  // It is set if the place holds the input that this output extends.
  const ir::Shape* extent = nullptr;

  bool takes(int64_t bytes) const { return data != nullptr && bytes <= capacity; }
};

// Where a value is during a run.
struct Slot {
  std::byte* data = nullptr;
  // It is kept up to date for inputs, outputs, and values that cross from one plan to the next.
  ir::Shape shape;
  // If it is not null, the value is the start of a tensor of this shape, and has its strides. Only
  // caches do, and only kernels that say they take one are given them.
  const ir::Shape* extent = nullptr;
  // Holds an output that lies outside the arena, if no place is offered for it.
  Buffer owned;
  Offer offer;
};

class Workspace {
 public:
  virtual ~Workspace() = default;
  virtual int64_t bytes() const = 0;
};

// What a step sees while it runs. Tensors are aligned to their elements and no further, and have
// no slack after them. Scratch memory is aligned to kAlignment, and holds nothing between steps.
class StepContext {
 public:
  struct Memory {
    std::span<Slot> slots;
    std::byte* scratch = nullptr;
    std::byte* thread_scratch = nullptr;
    int64_t thread_stride = 0;
  };

  // Without a pool, everything runs on the caller's thread.
  StepContext(const ir::Node& node, const Memory& memory, Workspace* workspace, ThreadPool* pool,
              RunControl& control, Profile* profile = nullptr)
      : node_(node),
        memory_(memory),
        workspace_(workspace),
        pool_(pool),
        control_(control),
        profile_(profile) {}

  const ir::Node& node() const { return node_; }
  std::span<const Slot> slots() const { return memory_.slots; }
  const Slot& input_slot(size_t index) const { return memory_.slots[node_.inputs[index]]; }
  Slot& output_slot(size_t index) const { return memory_.slots[node_.outputs[index]]; }

  // Returns null for an absent input.
  template <class T = std::byte>
  const T* in(size_t index) const {
    const ir::ValueId id = node_.input(index);
    return id == ir::kAbsent ? nullptr : reinterpret_cast<const T*>(memory_.slots[id].data);
  }
  template <class T = std::byte>
  T* out(size_t index = 0) const {
    return reinterpret_cast<T*>(memory_.slots[node_.outputs[index]].data);
  }
  // Gives memory to the output of an operator that is sized by running. It allocates only to grow.
  std::byte* allocate_output(size_t index, const ir::Typespec& spec);

  template <class T = std::byte>
  T* scratch() const {
    return reinterpret_cast<T*>(memory_.scratch);
  }
  // This memory is private to the thread that was given `thread_index`.
  template <class T = std::byte>
  T* thread_scratch(int thread_index) const {
    return reinterpret_cast<T*>(memory_.thread_scratch + thread_index * memory_.thread_stride);
  }
  template <class T>
  T& workspace() const {
    return static_cast<T&>(*workspace_);
  }

  // Calls body(begin, end, thread_index) over [0, count), on several threads if the work repays
  // that. `item_cycles` is a rough guess at one item's cost. A stop request is seen between calls,
  // so an item should stay under a millisecond. The body must not throw.
  void parallel(int64_t count, double item_cycles,
                FunctionRef<void(int64_t, int64_t, int)> body) const;

  // Throws if the run was cancelled or is out of time. Long loops outside parallel() call it.
  void check_stop() const { control_.check(); }
  RunControl& control() const { return control_; }
  ThreadPool* pool() const { return pool_; }
  // Every thread index that parallel() gives is below this.
  int threads() const;
  // Returns null unless the run is profiled.
  Profile* profile() const { return profile_; }

 private:
  const ir::Node& node_;
  const Memory& memory_;
  Workspace* workspace_;
  ThreadPool* pool_;
  RunControl& control_;
  Profile* profile_;
};

}  // namespace npu::cpu
