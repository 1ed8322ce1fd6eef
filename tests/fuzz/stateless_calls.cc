#include "stateless_calls.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace npu::fuzz {
namespace {

constexpr size_t kLargestBlock = 1 << 20;

bool is_odd_case(Dice& dice) { return dice.one_in(16); }

int64_t at_times_odd(int64_t usual, Dice& dice) {
  return is_odd_case(dice) ? dice.integer_for(usual) : usual;
}

// A block has the size that the library is told, whether or not that is the right one.
size_t block_size(size_t wanted, Dice& dice) {
  return std::min<size_t>(at_times_odd(static_cast<int64_t>(wanted), dice), kLargestBlock);
}

struct DescribedSample {
  DescribedSample(std::vector<int64_t> shape, Dice& dice)
      : sample(pick_type(dice), vary(std::move(shape), dice), dice), tensor(sample.tensor()) {
    descriptor.name = "x";
    descriptor.type = sample.type;
    descriptor.rank = tensor.rank;
    descriptor.shape = tensor.shape;
    descriptor.scale = sample.type == NPU_TYPE_F32 && !is_odd_case(dice) ? 1 : dice.real();
    descriptor.zero_point = static_cast<int32_t>(at_times_odd(0, dice));
    if (is_odd_case(dice)) tensor.type = NPU_TYPE_UNSPECIFIED, tensor.rank = 0;
    if (!dice.one_in(8) || sample.shape.empty()) return;
    descriptor.axis = static_cast<int32_t>(at_times_odd(tensor.rank - 1, dice));
    descriptor.axis_count = std::min<size_t>(block_size(sample.shape.back(), dice), 256);
    scales.assign(descriptor.axis_count, std::exchange(descriptor.scale, 0));
    zero_points.assign(descriptor.axis_count, descriptor.zero_point);
    descriptor.axis_scales = scales.data();
    descriptor.axis_zero_points = zero_points.data();
  }

  static npu_type pick_type(Dice& dice) {
    if (dice.one_in(8)) return static_cast<npu_type>(dice.below(24));
    return dice.one_of({NPU_TYPE_F32, NPU_TYPE_F32, NPU_TYPE_S8, NPU_TYPE_U8});
  }
  static std::vector<int64_t> vary(std::vector<int64_t> shape, Dice& dice) {
    if (is_odd_case(dice)) dice.change_list(shape);
    return shape;
  }

  Sample sample;
  npu_tensor tensor;
  npu_descriptor descriptor = NPU_INIT(npu_descriptor);
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
};

npu_frame pick_frame(Dice& dice) {
  auto frame = NPU_INIT(npu_frame);
  const auto [format, half_bytes] = dice.one_of<std::pair<const char*, size_t>>({{"rgb", 6},
                                                                                 {"bgr", 6},
                                                                                 {"rgba", 8},
                                                                                 {"bgra", 8},
                                                                                 {"gray", 2},
                                                                                 {"nv12", 3},
                                                                                 {"i420", 3},
                                                                                 {"yuyv", 4}});
  frame.format = format;
  if (dice.one_in(4)) frame.color = dice.one_of({"bt601", "bt709", "bt601_full", "bt709_full", ""});
  frame.width = dice.one_in(2) ? dice.dimension() : dice.between(1, 200);
  frame.height = dice.one_in(2) ? dice.dimension() : dice.between(1, 200);
  size_t size = frame.width * frame.height * half_bytes / 2;
  if (dice.one_in(3)) {
    frame.stride = at_times_odd(frame.width * (half_bytes / 2) + dice.below(9), dice);
    size = frame.stride * frame.height * (half_bytes == 3 ? 3 : 2) / 2 + dice.between(-8, 8);
  }
  if (dice.one_in(8)) frame.chroma_offset = at_times_odd(frame.stride * frame.height, dice);
  frame.size = block_size(size, dice);
  return frame;
}

// The outputs of a classifier, of YOLOv8, and of SSD with and without post-processing.
std::vector<std::vector<int64_t>> pick_output_shapes(int64_t boxes, int64_t classes, Dice& dice) {
  return dice.one_of<std::vector<std::vector<int64_t>>>(
      {{{1, classes}},
       {{1, classes % 1000 + 4, boxes}},
       {{1, boxes, classes % 1000 + 4}},
       {{1, boxes, 4}, {1, boxes, classes}},
       {{1, boxes, 4}, {1, boxes}, {1, boxes}, {1}},
       {{1, boxes}, {1, boxes, 4}, {1}, {1, boxes}},
       // For a tensor of 32x32, which has 21 cells.
       {{1, classes % 1000 + 4, 21}},
       {{1, 63, classes % 1000 + 5}},
       {{1, classes % 1000 + 6, 21}, {1, 2, 8, 8}},
       {{1, boxes, 9}, {1, 8, 8, 3}},
       {{1, 56, 16}, {1, 56, 1}},
       {{1, 1, 17, 3}},
       {{1, boxes, boxes, classes}}});
}

npu_transform pick_transform(Dice& dice) {
  auto transform = NPU_INIT(npu_transform);
  for (int32_t* size :
       {&transform.width, &transform.height, &transform.tensor_width, &transform.tensor_height}) {
    *size = static_cast<int32_t>(at_times_odd(32, dice));
  }
  for (double* number :
       {&transform.scale_x, &transform.scale_y, &transform.offset_x, &transform.offset_y}) {
    *number = is_odd_case(dice) ? dice.real() : 1;
  }
  if (dice.one_in(4)) transform.angle = dice.real();
  return transform;
}

}  // namespace

void call_prepare(Dice& dice) {
  npu_frame frame = pick_frame(dice);
  const std::vector<char> pixels(frame.size, 99);
  frame.data = pixels.data();
  std::vector<int64_t> shape{1, dice.dimension(), dice.dimension(), dice.one_of({3, 1})};
  if (dice.one_in(3)) std::swap(shape[1], shape[3]);
  const DescribedSample input(shape, dice);

  OptionList options;
  options.add("fit", dice.one_of({"stretch", "crop", "letterbox"}));
  if (dice.one_in(4)) options.add("pad", cat(dice.integer()));
  if (dice.one_in(4)) options.add("mean", cat(dice.real(), dice.one_of({"", ",1,2"})));
  if (dice.one_in(4)) options.add("std", cat(dice.real(), dice.one_of({"", ",1,2"})));
  if (dice.one_in(4)) options.add("order", "bgr");
  if (dice.one_in(8)) options.add("layout", dice.one_of({"nhwc", "nchw"}));
  if (dice.one_in(8)) options.add("size", cat(dice.dimension(), ",", dice.dimension()));
  if (dice.one_in(2)) options.add("scaling", dice.one_of({"0..1", "-1..1", "imagenet", "caffe"}));
  if (dice.one_in(4)) options.add("antialias", "false");
  if (dice.one_in(4)) options.add("angle", cat(dice.real()));
  if (dice.one_in(8)) options.add("padding", cat(dice.real()));
  if (dice.one_in(3)) {
    options.add("region",
                cat(dice.real(), ",", dice.real(), ",", dice.dimension(), ",", dice.dimension()));
  }
  auto info = NPU_INIT(npu_vision_info);
  succeeded(npu_vision_describe(&frame, &input.descriptor, options.data(), options.size(), &info));
  std::vector<char> tensor(block_size(info.size, dice));
  auto transform = NPU_INIT(npu_transform);
  succeeded(npu_vision_prepare(pick_context(dice), &frame, &input.descriptor, options.data(),
                               options.size(), tensor.data(), tensor.size(), &transform));
}

void call_decoder(Dice& dice) {
  const int64_t boxes = dice.dimension();
  const int64_t classes = dice.dimension();
  std::list<DescribedSample> samples;
  std::vector<const npu_descriptor*> descriptors;
  std::vector<const npu_tensor*> tensors;
  for (const std::vector<int64_t>& shape : pick_output_shapes(boxes, classes, dice)) {
    descriptors.push_back(&samples.emplace_back(shape, dice).descriptor);
    tensors.push_back(&samples.back().tensor);
  }
  const size_t label_count = dice.one_in(2) ? 0 : (classes % 1000 + dice.between(-1, 1)) & 255;
  const std::vector<const char*> labels(label_count, dice.one_of({"cat", "background", "???"}));
  const bool has_anchors = (samples.size() == 2) != is_odd_case(dice);
  const std::vector<float> anchors(has_anchors ? 4 * (block_size(boxes, dice) & 255) : 0,
                                   dice.real());
  const npu_vision_outputs outputs{sizeof outputs, samples.size(),    descriptors.data(),
                                   tensors.data(), labels.data(),     labels.size(),
                                   anchors.data(), anchors.size() / 4};

  OptionList options;
  if (dice.one_in(6)) options.add("activation", dice.one_of({"none", "softmax", "sigmoid"}));
  std::vector<npu_vision_result> results(dice.below(12));
  size_t count = 0;
  succeeded(npu_vision_top_k(&outputs, options.data(), options.size(), results.data(),
                             results.size(), &count));
  if (dice.one_in(4)) options.add("threshold", cat(dice.real() / 4));
  if (dice.one_in(4)) options.add("iou", cat(dice.real() / 4));
  if (dice.one_in(4)) options.add("agnostic", "true");
  if (dice.one_in(8)) options.add("boxes", dice.one_of({"pixels", "normalized"}));
  if (dice.one_in(8)) options.add("layout", dice.one_of({"anchors_last", "anchors_first"}));
  if (dice.one_in(2)) {
    options.add("head",
                dice.one_of({"classes", "embedding", "yolov5", "yolov8", "yolox", "finished", "ssd",
                             "ssd_anchors", "yunet", "blazeface", "movenet", "deeplab", "detr"}));
  }
  if (dice.one_in(8)) options.add("task", dice.one_of({"pose", "oriented", "semantic"}));
  if (dice.one_in(8)) options.add("keypoints", cat(dice.dimension()));
  const npu_transform transform = pick_transform(dice);
  npu_prediction* prediction = nullptr;
  succeeded(npu_vision_decode(&outputs, &transform, options.data(), options.size(), &prediction));
  npu_prediction_release(prediction);
  succeeded(npu_vision_detect(&outputs, &transform, options.data(), options.size(), results.data(),
                              results.size(), &count));
  for (size_t index = 0; index < count; ++index) {
    if (results.at(index).label != nullptr) read_text(results[index].label);
  }
}

void call_compute_unit(Dice& dice) {
  const int64_t batch = dice.dimension(), rows = dice.dimension();
  const int64_t depth = dice.dimension(), columns = dice.dimension();
  const struct Unit {
    const char* name;
    decltype(&npu_compute_gemm) compute;
    std::vector<int64_t> a, b;
  } units[] = {
      {"gemm", npu_compute_gemm, {rows, depth}, {depth, columns}},
      {"batched_gemm", npu_compute_batched_gemm, {batch, rows, depth}, {batch, depth, columns}},
      {"conv1x1", npu_compute_conv1x1, {1, batch, rows, depth}, {1, 1, depth, columns}}};
  const Unit& unit = dice.pick(units);
  const DescribedSample a(unit.a, dice);
  const DescribedSample b(unit.b, dice);
  auto info = NPU_INIT(npu_compute_info);
  succeeded(npu_compute_describe(unit.name, &a.tensor, &b.tensor, &info));
  // These calls have no deadline.
  if (info.operations > 1 << 22) return;
  std::vector<char> product(block_size(info.size, dice));
  succeeded(unit.compute(pick_context(dice), &a.tensor, &b.tensor, product.data(), product.size()));
}

void call_conversion(Dice& dice) {
  const DescribedSample stored(dice.shape(), dice);
  const int64_t count = std::max<int64_t>(storable_elements(stored.sample.shape), 0);
  std::vector<float> real(block_size(count, dice) & 0xffff, dice.real());
  std::vector<char> quantized(block_size(stored.tensor.size, dice));
  succeeded(npu_quantize(&stored.descriptor, real.data(), real.size(), quantized.data(),
                         quantized.size()));
  succeeded(npu_dequantize(&stored.descriptor, stored.tensor.data, stored.tensor.size, real.data(),
                           real.size()));
  auto cost = NPU_INIT(npu_cost);
  succeeded(npu_cost_estimate(dice.integer(), dice.real(), dice.real(), &cost));
  auto report = NPU_INIT(npu_report_info);
  report.operations = dice.integer();
  report.complete = dice.one_in(2) ? 1 : 0;
  succeeded(npu_report_cost(&report, dice.real(), &cost));
}

}  // namespace npu::fuzz
