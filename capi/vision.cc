#include <algorithm>

#include "boundary.h"
#include "vision/detect.h"
#include "vision/prepare.h"
#include "vision/top_k.h"

using namespace npu;
using namespace npu::capi;

namespace {

vision::Preparation to_preparation(const npu_frame* frame, const npu_descriptor* input,
                                   const npu_option* options, size_t option_count) {
  const npu_frame given = read_struct(frame, "frame");
  check_array(given.data, given.size, "the frame's data");
  const ir::Value value = to_value(input, false);
  blaming(ErrorKind::kInvalidArgument, [&] { ir::check_size(value.shape); });
  return {{.data = static_cast<const uint8_t*>(given.data),
           .size = to_size(given.size),
           .format = given.format == nullptr ? "" : given.format,
           .color = given.color == nullptr ? "" : given.color,
           .width = to_size(given.width),
           .height = to_size(given.height),
           .stride = to_size(given.stride),
           .chroma_offset = to_size(given.chroma_offset)},
          value,
          to_options(options, option_count)};
}

struct Decodable {
  explicit Decodable(const npu_vision_outputs* source) {
    const npu_vision_outputs given = read_struct(source, "outputs");
    check_list(given.descriptors, given.count, "descriptors");
    check_list(given.tensors, given.count, "tensors");
    check_list(given.labels, given.label_count, "labels");
    check_list(given.anchors, given.anchor_count, "anchors");
    outputs.reserve(given.count);
    for (size_t index = 0; index < given.count; ++index) {
      outputs.emplace_back(to_value(given.descriptors[index], false),
                           to_tensor(given.tensors[index], "tensor"));
    }
    labels = {given.labels, given.label_count};
    for (const char* label : labels) required(label, "a label");
    anchors = {given.anchors, 4 * given.anchor_count};
  }

  std::vector<vision::Output> outputs;
  vision::Labels labels;
  std::span<const float> anchors;
};

void write_results(const std::vector<vision::Result>& results, npu_vision_result* out_results,
                   size_t* out_count) {
  check_array(out_results, results.size(), "out_results");
  NPU_REQUIRED(out_count) = results.size();
  std::ranges::transform(results, out_results, [](const vision::Result& result) {
    const auto& box = result.box;
    return npu_vision_result{result.label,
                             static_cast<int32_t>(result.index),
                             result.score,
                             {box[0], box[1], box[2], box[3]}};
  });
}

}  // namespace

npu_status npu_vision_prepare(npu_context* context, const npu_frame* frame,
                              const npu_descriptor* input, const npu_option* options,
                              size_t option_count, void* out_data, size_t capacity,
                              npu_transform* out_transform) {
  return guard([&] {
    runtime::Context& shared = *NPU_REQUIRED(context).context;
    const vision::Preparation preparation = to_preparation(frame, input, options, option_count);
    if (to_size(capacity) < preparation.spec().byte_size()) {
      fail(ErrorKind::kInvalidArgument, preparation.spec(), " needs ",
           preparation.spec().byte_size(), " bytes, got a buffer of ", capacity);
    }
    check_array(out_data, 1, "out_data");
    // A bad struct_size must be found before anything is written.
    if (out_transform != nullptr) stated_size(out_transform, "out_transform");
    preparation.run(shared.isa(), shared.pool(), out_data);
    if (out_transform == nullptr) return;
    const vision::Transform transform = preparation.transform();
    write_struct(npu_transform{.width = static_cast<int32_t>(transform.x.picture),
                               .height = static_cast<int32_t>(transform.y.picture),
                               .tensor_width = static_cast<int32_t>(transform.x.tensor),
                               .tensor_height = static_cast<int32_t>(transform.y.tensor),
                               .scale_x = transform.x.scale,
                               .scale_y = transform.y.scale,
                               .offset_x = transform.x.offset,
                               .offset_y = transform.y.offset},
                 out_transform, "out_transform");
  });
}

npu_status npu_vision_describe(const npu_frame* frame, const npu_descriptor* input,
                               const npu_option* options, size_t option_count,
                               npu_vision_info* out_info) {
  return guard([&] {
    const ir::Typespec spec = to_preparation(frame, input, options, option_count).spec();
    if (spec.byte_size() > limits::kBufferBytes) {
      fail(ErrorKind::kLimit, spec, " is past the ", limits::kBufferBytes, " bytes allowed");
    }
    npu_vision_info info{.size = static_cast<size_t>(spec.byte_size()),
                         .type = static_cast<npu_type>(spec.type),
                         .rank = spec.shape.rank()};
    std::ranges::copy(spec.shape, info.shape);
    write_struct(info, out_info, "out_info");
  });
}

npu_status npu_vision_top_k(const npu_vision_outputs* outputs, const npu_option* options,
                            size_t option_count, npu_vision_result* out_results, size_t capacity,
                            size_t* out_count) {
  return guard([&] {
    const Decodable given(outputs);
    if (given.outputs.size() != 1) {
      fail(ErrorKind::kInvalidArgument, "top-k takes 1 output, got ", given.outputs.size());
    }
    write_results(vision::top_k(given.outputs.front(), given.labels, to_size(capacity),
                                to_options(options, option_count)),
                  out_results, out_count);
  });
}

npu_status npu_vision_detect(const npu_vision_outputs* outputs, const npu_transform* transform,
                             const npu_option* options, size_t option_count,
                             npu_vision_result* out_results, size_t capacity, size_t* out_count) {
  return guard([&] {
    const Decodable given(outputs);
    const npu_transform map = read_struct(transform, "transform");
    const vision::Detecting request{given.outputs,
                                    {{map.width, map.tensor_width, map.scale_x, map.offset_x},
                                     {map.height, map.tensor_height, map.scale_y, map.offset_y}},
                                    given.labels,
                                    given.anchors};
    write_results(vision::detect(request, to_size(capacity), to_options(options, option_count)),
                  out_results, out_count);
  });
}
