#pragma once

// What a host and its worker say to each other.
//
// The host opens with a message of the runtime's. The worker may answer kNeedsModel with a
// PartName, any number of times, and is then sent those bytes. Every later request opens with its
// Request, and all but kStop get one reply, which opens with a ReplyHeader. Tensors lie in two
// regions of shared memory, each made by the side that writes it, and attached to a message
// whenever it has been replaced by a larger one.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/backend.h"
#include "ir/serialize.h"

namespace npu::isolated {

enum class Request : uint8_t { kRun, kStop, kPlan };
enum class Reply : uint8_t { kDone, kFailed, kAbsent, kNeedsModel };

// It is empty for the model's own file. Any other name is for the runtime to read.
using PartName = std::vector<std::byte>;

struct ReplyHeader {
  Reply reply = Reply::kDone;
  bool is_worn_out = false;
};

struct RunHeader {
  int64_t timeout_ns = -1;
  bool profiles = false;
  RandomKeys random_keys;
};

// A tensor in a region.
struct Extent {
  ir::Shape shape;
  int64_t offset = 0;
};

template <class Message>
void fields(Message& message, ReplyHeader& header) {
  message(header.reply, header.is_worn_out);
}

template <class Message>
void fields(Message& message, RunHeader& header) {
  message(header.timeout_ns, header.profiles, header.random_keys.seed, header.random_keys.run);
}

template <class Message>
void fields(Message& message, Extent& extent) {
  message(extent.shape, extent.offset);
}

}  // namespace npu::isolated

namespace npu {

template <class Message>
void fields(Message& message, StepRecord& step) {
  message(step.source, step.name, step.is_move, step.is_planning, step.depth, step.kernel,
          step.device, step.input_offsets, step.output_offsets, step.macs, step.bytes,
          step.seconds);
}

template <class Message>
void fields(Message& message, Schedule& schedule) {
  message(schedule.steps, schedule.arena_bytes, schedule.complete);
}

template <class Message>
void fields(Message& message, Placement& placement) {
  message(placement.index, placement.op, placement.name, placement.device, placement.reason);
}

}  // namespace npu
