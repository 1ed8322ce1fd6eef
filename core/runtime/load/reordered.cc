#include "runtime/load/reordered.h"

#include <algorithm>
#include <utility>

namespace npu::runtime {
namespace {

class ReorderedExecution final : public Execution {
 public:
  ReorderedExecution(std::unique_ptr<Execution> inner, const Order& inputs, const Order& outputs)
      : inner_(std::move(inner)), inputs_(inputs), outputs_(outputs) {}

  void set_input(size_t index, const ir::Shape& shape, const void* data) override {
    inner_->set_input(inputs_[index], shape, data);
  }
  void offer_output(size_t index, void* data, int64_t capacity) override {
    inner_->offer_output(outputs_[index], data, capacity);
  }
  void run(RunControl& control) override { inner_->run(control); }
  TensorView output(size_t index) const override { return inner_->output(outputs_[index]); }
  void set_profiling(bool enabled) override { inner_->set_profiling(enabled); }
  Schedule profile() const override { return inner_->profile(); }
  int64_t working_bytes() const override { return inner_->working_bytes(); }

 private:
  std::unique_ptr<Execution> inner_;
  const Order& inputs_;
  const Order& outputs_;
};

class ReorderedExecutable final : public Executable {
 public:
  ReorderedExecutable(std::unique_ptr<Executable> inner, Order inputs, Order outputs)
      : inner_(std::move(inner)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

  const char* device() const override { return inner_->device(); }
  std::unique_ptr<Execution> instantiate() const override {
    return std::make_unique<ReorderedExecution>(inner_->instantiate(), inputs_, outputs_);
  }
  Schedule plan(std::span<const ir::Shape> input_shapes) const override {
    std::vector<ir::Shape> shapes(inputs_.size());
    for (size_t index = 0; index < shapes.size(); ++index) {
      shapes[inputs_[index]] = input_shapes[index];
    }
    return inner_->plan(shapes);
  }
  int64_t weight_bytes() const override { return inner_->weight_bytes(); }
  bool is_worn_out() const override { return inner_->is_worn_out(); }

 private:
  std::unique_ptr<Executable> inner_;
  Order inputs_;
  Order outputs_;
};

}  // namespace

std::unique_ptr<Executable> reordered(std::unique_ptr<Executable> inner, Order inputs,
                                      Order outputs) {
  if (std::ranges::is_sorted(inputs) && std::ranges::is_sorted(outputs)) return inner;
  return std::make_unique<ReorderedExecutable>(std::move(inner), std::move(inputs),
                                               std::move(outputs));
}

}  // namespace npu::runtime
