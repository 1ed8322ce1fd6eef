#include "backends/isolated/proxy.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace npu::isolated {

// The worker's regions serve every job in turn, so a run copies its tensors in and out.
class Proxy::Remote final : public Execution {
 public:
  explicit Remote(const Proxy& proxy)
      : proxy_(proxy),
        inputs_(proxy.interface_.input_types.size()),
        outputs_(proxy.interface_.output_types.size()) {}

  void set_input(size_t index, const ir::Shape& shape, const void* data) override {
    const ir::Typespec spec{proxy_.interface_.input_types[index], shape};
    inputs_[index] = {{shape}, data, spec.byte_size()};
  }

  void offer_output(size_t index, void* data, int64_t capacity) override {
    outputs_[index].offered = data;
    outputs_[index].capacity = capacity;
  }

  void run(RunControl& control) override {
    const Supervisor::Turn worker(proxy_.supervisor(), control);
    std::byte* region = worker->inputs(lay_out_inputs());
    for (const Input& input : inputs_) {
      copy_bytes(region + input.extent.offset, input.data, input.size);
    }
    control.check();
    MessageWriter& request = worker->new_request(Request::kRun);
    request(RunHeader{nanoseconds_left(control), profiles_, control.random_keys});
    for (const Input& input : inputs_) request(input.extent);

    MessageReader reply = worker->call(control, worker->take_new_inputs());
    for (size_t index = 0; index < outputs_.size(); ++index) {
      collect(index, reply.read<Extent>(), worker->outputs());
    }
    if (profiles_) reply(profile_);
  }

  TensorView output(size_t index) const override {
    return {&outputs_[index].shape, outputs_[index].data};
  }
  void set_profiling(bool enabled) override { profiles_ = enabled; }
  Schedule profile() const override { return profile_; }

  int64_t working_bytes() const override {
    int64_t bytes = 0;
    for (const Output& output : outputs_) bytes += output.own.capacity();
    return bytes;
  }

 private:
  struct Input {
    Extent extent;
    const void* data = nullptr;
    int64_t size = 0;
  };
  struct Output {
    void* offered = nullptr;
    int64_t capacity = 0;
    Buffer own;
    ir::Shape shape;
    void* data = nullptr;
  };

  static int64_t nanoseconds_left(const RunControl& control) {
    if (control.deadline() == kNever) return -1;
    const std::chrono::nanoseconds left = control.deadline() - Clock::now();
    return std::max<int64_t>(left.count(), 0);
  }

  int64_t lay_out_inputs() {
    int64_t end = 0;
    for (Input& input : inputs_) {
      input.extent.offset = end;
      end += round_up(input.size, kAlignment);
    }
    return end;
  }

  void collect(size_t index, const Extent& extent, const SharedMemory& region) {
    const int64_t size =
        ir::Typespec{proxy_.interface_.output_types[index], extent.shape}.byte_size();
    MessageReader::expect(extent.shape.is_fixed() && extent.offset >= 0 &&
                          extent.offset <= region.size() - size);
    Output& output = outputs_[index];
    const bool is_direct = output.offered != nullptr && size <= output.capacity;
    if (!is_direct) output.own.resize(size);
    output.data = is_direct ? output.offered : output.own.data();
    output.shape = extent.shape;
    copy_bytes(output.data, region.data() + extent.offset, size);
  }

  const Proxy& proxy_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  bool profiles_ = false;
  Schedule profile_;
};

Proxy::Proxy(Settings settings, MessageWriter opening,
             FunctionRef<Buffer(const PartName&)> read_model) {
  const auto recipe = std::make_shared<Recipe>();
  recipe->settings = std::move(settings);
  recipe->opening = std::move(opening);
  auto connection = std::make_unique<Connection>(recipe->settings);
  const auto keep_model = [&](const PartName& part) -> const Buffer& {
    const auto [kept, is_new] = recipe->model.try_emplace(part);
    if (is_new) kept->second = read_model(part);
    return kept->second;
  };
  connection->open(recipe->opening.bytes(), keep_model)(recipe->description);
  interface_ = MessageReader(recipe->description).read<Interface>();
  recipe_ = recipe;
  supervisor_ = std::make_unique<Supervisor>(recipe, std::move(connection));
}

Proxy::~Proxy() {
  // The threads of a fork's parent may have been using it, so it cannot be taken apart.
  if (supervisor_->generation != fork_generation()) static_cast<void>(supervisor_.release());
}

MessageReader Proxy::description() const {
  MessageReader reader(recipe_->description);
  reader.read<Interface>();
  return reader;
}

Supervisor& Proxy::supervisor() const {
  const std::lock_guard lock(bookkeeping_mutex());
  if (supervisor_->generation != fork_generation()) {
    auto own = std::make_unique<Supervisor>(recipe_, nullptr);
    static_cast<void>(supervisor_.release());
    supervisor_ = std::move(own);
  }
  return *supervisor_;
}

std::unique_ptr<Execution> Proxy::instantiate() const { return std::make_unique<Remote>(*this); }

Schedule Proxy::plan(std::span<const ir::Shape> input_shapes) const {
  RunControl control;
  control.arm(std::chrono::nanoseconds(recipe_->settings.load_limit).count());
  const Supervisor::Turn worker(supervisor(), control);
  worker->new_request(Request::kPlan)(std::vector(input_shapes.begin(), input_shapes.end()));
  return worker->call(control).read<Schedule>();
}

}  // namespace npu::isolated
