// A graph from the builder's calls, through to a run.

#include "builder.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "targets.h"

namespace npu::fuzz {
namespace {

using Sizes = std::vector<int64_t>;

std::string comma_list(const Sizes& numbers) {
  std::string text;
  for (const int64_t number : numbers) text += cat(text.empty() ? "" : ",", number);
  return text;
}

// Starts from what would suit the operator and its first input, and strays from that at times.
class OperatorCall {
 public:
  OperatorCall(npu_builder* builder, std::vector<uint32_t>& results, Dice& dice)
      : builder_(builder), results_(results), dice_(dice) {}

  void add() {
    if (results_.empty() || dice_.one_in(8)) {
      const npu_type type = dice_.one_of({NPU_TYPE_F32, NPU_TYPE_S8, NPU_TYPE_U8, NPU_TYPE_S16});
      results_.push_back(declare_input(type, dice_.shape()));
    }
    inputs_ = {dice_.one_in(4) ? dice_.pick(results_) : results_.back()};
    auto first = NPU_INIT(npu_descriptor);
    if (!succeeded(npu_builder_describe(builder_, inputs_[0], &first))) return results_.clear();
    type_ = first.type;
    shape_ = settle_shape(first, 2, dice_);

    size_t count = 0;
    while (npu_builder_op_name(count) != nullptr) ++count;
    op_ = npu_builder_op_name(dice_.below(count));
    add_weights();
    add_window();
    add_layout();
    const uint32_t output = declare_result();
    if (succeeded(npu_builder_add(builder_, op_.data(), inputs_.data(), inputs_.size(), &output, 1,
                                  attributes_.data(), attributes_.size()))) {
      results_.push_back(output);
    }
  }

 private:
  bool is(std::initializer_list<std::string_view> endings) const {
    return std::ranges::any_of(endings, [&](auto ending) { return op_.ends_with(ending); });
  }
  bool strays() { return dice_.one_in(24); }
  int64_t axis() { return dice_.below(shape_.size()); }

  // Valid until the next.
  npu_descriptor describe(npu_type type, Sizes shape, int32_t channel_axis = -1) {
    auto descriptor = NPU_INIT(npu_descriptor);
    descriptor.type = strays() ? static_cast<npu_type>(dice_.below(24)) : type;
    declared_ = std::move(shape);
    if (strays()) dice_.change_list(declared_);
    descriptor.shape = declared_.data();
    descriptor.rank = static_cast<int32_t>(declared_.size());
    if ((descriptor.type == NPU_TYPE_F32) != strays()) return descriptor;
    descriptor.scale = dice_.one_in(4) ? dice_.real() : 1.0F / 256;
    descriptor.zero_point = type == NPU_TYPE_S8 && channel_axis < 0 ? -128 : 0;
    if (dice_.one_in(4)) descriptor.zero_point = static_cast<int32_t>(dice_.integer());
    if (channel_axis < 0 || channel_axis >= descriptor.rank || !dice_.one_in(2)) return descriptor;
    scales_.assign(std::clamp<int64_t>(declared_[channel_axis], 0, 256), descriptor.scale);
    zero_points_.assign(scales_.size(), descriptor.zero_point);
    descriptor.scale = 0;
    descriptor.zero_point = 0;
    descriptor.axis = channel_axis;
    descriptor.axis_count = scales_.size();
    descriptor.axis_scales = scales_.data();
    descriptor.axis_zero_points = zero_points_.data();
    return descriptor;
  }

  uint32_t declare_input(npu_type type, Sizes shape) {
    for (int64_t& size : shape) size = dice_.one_in(12) ? -1 : size;
    const npu_descriptor descriptor = describe(type, std::move(shape));
    uint32_t id = UINT32_MAX;
    succeeded(npu_builder_input(builder_, &descriptor, &id));
    return id;
  }

  void add_operand(npu_type type, Sizes shape, int32_t channel_axis = -1) {
    if (dice_.one_in(8)) return inputs_.push_back(declare_input(type, std::move(shape)));
    if (dice_.one_in(8)) return inputs_.push_back(dice_.pick(results_));
    const npu_descriptor descriptor = describe(type, std::move(shape), channel_axis);
    const Sample sample(descriptor.type, declared_, dice_);
    succeeded(npu_builder_constant(builder_, &descriptor, sample.data.data(), sample.data.size(),
                                   &inputs_.emplace_back()));
  }

  uint32_t declare_result() {
    npu_descriptor descriptor = describe(is({"quantize"}) ? NPU_TYPE_S8 : type_, {});
    const bool inherits = is({"pool2d", "reshape", "transpose", "concatenate", "pad", "slice",
                              "depth", "space", "bilinear", "nearest", "arg_max", "dequantize"});
    if (inherits != strays()) descriptor = NPU_INIT(npu_descriptor);
    if (!strays()) descriptor.shape = nullptr, descriptor.rank = 0;
    uint32_t id = UINT32_MAX;
    succeeded(npu_builder_tensor(builder_, &descriptor, &id));
    return id;
  }

  void set(const char* key, Sizes numbers) {
    if (dice_.one_in(8)) dice_.change_list(numbers);
    attributes_.add(key, comma_list(numbers));
  }
  void set_flag(const char* key) { attributes_.add(key, dice_.one_in(3) ? "true" : "false"); }
  Sizes pair(int64_t most) { return {dice_.between(1, most), dice_.between(1, most)}; }

  void add_weights() {
    const int64_t depth = shape_.empty() ? 1 : std::clamp<int64_t>(shape_.back(), 0, INT32_MAX);
    if (is({"add", "sub", "mul", "concatenate"}) && !is({"matmul"})) {
      Sizes other = shape_;
      for (int64_t& size : other) size = dice_.one_in(6) ? 1 : size;
      add_operand(type_, other);
    }
    if (is({"matmul"})) {
      add_operand(type_, {depth, dice_.dimension()});
      set_flag(dice_.one_of({"transpose_a", "transpose_b"}));
    }
    if (!is({"conv2d", "fully_connected"})) return;
    const bool is_depthwise = is({"depthwise_conv2d"});
    const int64_t channels = is_depthwise ? depth * dice_.between(1, 2) : dice_.dimension();
    const Sizes window = dice_.one_in(2) ? pair(5) : Sizes{3, 3};
    Sizes filter = {channels, window[0], window[1], dice_.one_in(8) ? depth / 2 : depth};
    if (is_depthwise) filter = {1, window[0], window[1], channels};
    if (is({"fully_connected"})) filter = {channels, depth};
    const bool is_wide = type_ == NPU_TYPE_S16;
    add_operand(is_wide || dice_.one_in(8) ? NPU_TYPE_S8 : type_, filter, is_depthwise ? 3 : 0);
    if (dice_.one_in(4)) return;
    add_operand(type_ == NPU_TYPE_F32 ? type_
                : is_wide             ? NPU_TYPE_S64
                                      : NPU_TYPE_S32,
                {channels}, 0);
  }

  void add_window() {
    if (is({"conv2d", "pool2d", "connected", "add"})) {
      attributes_.add("activation", dice_.one_of({"none", "relu", "relu6"}));
    }
    if (!is({"conv2d", "pool2d"})) return;
    if (is({"pool2d"})) set("window", pair(4));
    if (is({"conv2d"}) && dice_.one_in(4)) set("dilation", pair(3));
    set("stride", pair(dice_.one_in(2) ? 3 : 1));
    if (!dice_.one_in(3)) return attributes_.add("padding", dice_.one_of({"same", "valid"}));
    set("padding", {dice_.between(0, 3), dice_.between(0, 3), dice_.between(0, 3), 1});
  }

  void add_layout() {
    const size_t rank = shape_.size();
    if (is({"mean"})) set("axes", {axis(), axis()}), set_flag("keep_dims");
    if (is({"softmax"})) attributes_.add("beta", cat(dice_.real()));
    if (is({"concatenate", "arg_max"})) set("axis", {axis()});
    if (is({"reshape"})) set("shape", {1, -1, dice_.dimension(), dice_.between(1, 2)});
    if (is({"to_depth", "to_space"})) set("block", {dice_.between(1, 3)});
    if (is({"pad"})) set("before", Sizes(rank, dice_.below(2))), set("after", Sizes(rank, 1));
    if (is({"slice"})) set("begin", Sizes(rank, dice_.below(2))), set("size", Sizes(rank, -1));
    if (is({"bilinear", "nearest"})) {
      set("size", {dice_.dimension(), dice_.dimension()});
      set_flag(dice_.one_of({"align_corners", "half_pixel_centers"}));
    }
    if (!is({"transpose"})) return;
    Sizes order;
    for (int64_t next = 0; next < std::ssize(shape_); ++next) {
      order.insert(order.begin() + dice_.between(0, next), next);
    }
    set("permutation", order);
  }

  npu_builder* builder_;
  std::vector<uint32_t>& results_;
  Dice& dice_;
  std::string_view op_;
  // Of the first input.
  npu_type type_ = NPU_TYPE_UNSPECIFIED;
  Sizes shape_;
  std::vector<uint32_t> inputs_;
  OptionList attributes_;
  // What the latest descriptor points at.
  Sizes declared_;
  std::vector<float> scales_;
  std::vector<int32_t> zero_points_;
};

}  // namespace

void add_operator(npu_builder* builder, std::vector<uint32_t>& results, Dice& dice) {
  OperatorCall(builder, results, dice).add();
}

void build_and_exercise(Dice& dice, const OptionList& options) {
  Dice caller(dice.below(256));
  npu_builder* builder = nullptr;
  if (!succeeded(npu_builder_create(&builder))) return;
  std::vector<uint32_t> results;
  for (int64_t count = dice.between(1, 8); count > 0 && !dice.is_spent(); --count) {
    add_operator(builder, results, dice);
  }
  if (!results.empty() && !dice.one_in(4)) results = {results.back()};
  npu_graph* graph = nullptr;
  succeeded(npu_builder_build(builder, pick_context(caller), results.data(), results.size(),
                              options.data(), options.size(), &graph));
  npu_builder_release(builder);
  if (graph != nullptr) exercise_and_release(graph, caller);
}

void run_builder(std::string_view script) {
  Dice dice = Dice::scripted_by(script);
  build_and_exercise(dice, load_options());
}

}  // namespace npu::fuzz
