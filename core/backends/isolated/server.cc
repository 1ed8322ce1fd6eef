#include "backends/isolated/server.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace npu::isolated {
namespace {

// Gives how `write` ended, and leaves its result or its error in `body`.
Reply attempt(MessageWriter& body, FunctionRef<void(MessageWriter&)> write) {
  try {
    write(body.clear());
    return Reply::kDone;
  } catch (const DeviceAbsent& absent) {
    write_error(body.clear(), absent);
    return Reply::kAbsent;
  } catch (const std::exception&) {
    write_error(body.clear(), Error::current());
    return Reply::kFailed;
  }
}

void send_reply(const MessageSocket& host, Reply reply, const MessageWriter& body,
                const FileDescriptor& region = {}, bool is_worn_out = false) {
  MessageWriter message;
  message(ReplyHeader{reply, is_worn_out});
  message.write_bytes(body.bytes().data(), body.bytes().size());
  host.send(message.bytes(), kNever, region);
}

// During a run, the host sends nothing but kStop.
int32_t has_host_spoken(void* host) {
  return static_cast<MessageSocket*>(host)->wait(Clock::now());
}

}  // namespace

void answer(const MessageSocket& host, FunctionRef<void(MessageWriter&)> write) {
  MessageWriter body;
  const Reply reply = attempt(body, write);
  send_reply(host, reply, body);
}

Buffer fetch_model(const MessageSocket& host, const PartName& part) {
  send_reply(host, Reply::kNeedsModel, MessageWriter()(part));
  Buffer model;
  if (host.receive(model) != MessageSocket::Outcome::kDone) {
    fail(ErrorKind::kCancelled, "the host sent no model");
  }
  return model;
}

Server::Server(const Executable& executable, std::vector<ir::Type> input_types,
               std::vector<ir::Type> output_types)
    : executable_(executable),
      interface_{executable.device(), std::move(input_types), std::move(output_types),
                 executable.weight_bytes()},
      execution_(executable.instantiate()),
      slots_(interface_.output_types.size()) {}

void Server::introduce(MessageWriter& reply, const MessageWriter& description) const {
  MessageWriter whole;
  whole(interface_).write_bytes(description.bytes().data(), description.bytes().size());
  reply(std::vector(whole.bytes().begin(), whole.bytes().end()));
}

void Server::serve(const MessageSocket& host) {
  Buffer message;
  MessageWriter body;
  FileDescriptor region;
  while (host.receive(message, kNever, &region) == MessageSocket::Outcome::kDone) {
    if (region) inputs_ = SharedMemory(std::move(region));
    MessageReader request(message.bytes());
    const auto kind = request.read<Request>();
    if (kind == Request::kStop) continue;
    const Reply reply = attempt(body, [&](MessageWriter& result) {
      if (kind == Request::kRun) return run(host, request, result);
      const auto shapes = request.read<std::vector<ir::Shape>>();
      MessageReader::expect(shapes.size() == interface_.input_types.size());
      result(executable_.plan(shapes));
    });
    send_reply(host, reply, body, outputs_.take_descriptor(), executable_.is_worn_out());
  }
}

void Server::run(const MessageSocket& host, MessageReader& request, MessageWriter& reply) {
  const auto header = request.read<RunHeader>();
  for (size_t index = 0; index < interface_.input_types.size(); ++index) {
    const auto [shape, offset] = request.read<Extent>();
    const int64_t size = ir::Typespec{interface_.input_types[index], shape}.byte_size();
    MessageReader::expect(shape.is_fixed() && offset >= 0 && offset % kAlignment == 0 &&
                          offset <= inputs_.size() - size);
    execution_->set_input(index, shape, inputs_.data() + offset);
  }
  for (size_t index = 0; index < slots_.size(); ++index) {
    const auto [offset, capacity] = slots_[index];
    execution_->offer_output(index, capacity > 0 ? outputs_.data() + offset : nullptr, capacity);
  }
  MessageSocket watched = host;
  RunControl control;
  control.arm(header.timeout_ns, has_host_spoken, &watched);
  control.random_keys = header.random_keys;
  execution_->set_profiling(header.profiles);
  execution_->run(control);

  place_outputs();
  for (size_t index = 0; index < slots_.size(); ++index) {
    reply(Extent{*execution_->output(index).shape, slots_[index].offset});
  }
  if (header.profiles) reply(execution_->profile());
}

int64_t Server::output_size(size_t index) const {
  return ir::Typespec{interface_.output_types[index], *execution_->output(index).shape}.byte_size();
}

void Server::place_outputs() {
  bool all_fit = true;
  for (size_t index = 0; index < slots_.size(); ++index) {
    all_fit &= output_size(index) <= slots_[index].capacity;
  }
  // Some outputs may lie in it still.
  SharedMemory outgrown;
  if (!all_fit) {
    std::vector<Slot> larger = slots_;
    int64_t end = 0;
    for (size_t index = 0; index < larger.size(); ++index) {
      larger[index] = {end, std::max(larger[index].capacity, output_size(index))};
      end += round_up(larger[index].capacity, kAlignment);
    }
    outgrown = std::exchange(outputs_, SharedMemory(end));
    slots_ = std::move(larger);
  }
  for (size_t index = 0; index < slots_.size(); ++index) {
    std::byte* slot = outputs_.data() + slots_[index].offset;
    const void* data = execution_->output(index).data;
    if (data != slot) copy_bytes(slot, data, output_size(index));
  }
}

}  // namespace npu::isolated
