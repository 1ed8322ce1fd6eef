#include <algorithm>

#include "vision/prepare.h"
#include "vision_arguments.h"

using namespace npu;
using namespace npu::capi;

namespace {

vision::Preparation to_preparation(const npu_frame* const* frames, size_t frame_count,
                                   const npu_descriptor* input, const npu_option* options,
                                   size_t option_count) {
  check_list(frames, frame_count, "frames");
  if (frame_count == 0) fail(ErrorKind::kInvalidArgument, "there are no frames to prepare");
  std::vector<vision::Frame> given;
  for (const npu_frame* frame : std::span(frames, frame_count)) given.push_back(to_frame(frame));
  const ir::Value value = to_value(input, false);
  blaming(ErrorKind::kInvalidArgument, [&] { ir::check_size(value.shape); });
  return {std::move(given),
          value,
          {to_options(options, option_count), metadata::Facts::decode(known_of(input))}};
}

npu_transform from_transform(const vision::Transform& transform) {
  const auto narrow = [](int64_t size) { return static_cast<int32_t>(size); };
  const auto& [x, y, angle] = transform;
  return {.width = narrow(x.picture),
          .height = narrow(y.picture),
          .tensor_width = narrow(x.tensor),
          .tensor_height = narrow(y.tensor),
          .scale_x = x.scale,
          .scale_y = y.scale,
          .offset_x = x.offset,
          .offset_y = y.offset,
          .angle = angle,
          .bars = {narrow(x.bar_before), narrow(y.bar_before), narrow(x.bar_after),
                   narrow(y.bar_after)}};
}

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
  return npu_vision_prepare_batch(context, &frame, 1, input, options, option_count, out_data,
                                  capacity, out_transform == nullptr ? nullptr : &out_transform);
}

npu_status npu_vision_prepare_batch(npu_context* context, const npu_frame* const* frames,
                                    size_t frame_count, const npu_descriptor* input,
                                    const npu_option* options, size_t option_count, void* out_data,
                                    size_t capacity, npu_transform* const* out_transforms) {
  return guard([&] {
    runtime::Context& shared = *NPU_REQUIRED(context).context;
    const auto preparation = to_preparation(frames, frame_count, input, options, option_count);
    if (to_size(capacity) < preparation.spec().byte_size()) {
      fail(ErrorKind::kInvalidArgument, preparation.spec(), " needs ",
           preparation.spec().byte_size(), " bytes, got a buffer of ", capacity);
    }
    check_array(out_data, 1, "out_data");
    const std::span transforms(out_transforms, out_transforms == nullptr ? 0 : frame_count);
    // A bad struct_size must be found before anything is written.
    for (const npu_transform* transform : transforms) stated_size(transform, "out_transform");
    preparation.run(shared.isa(), shared.pool(), out_data);
    for (size_t index = 0; index < transforms.size(); ++index) {
      write_struct(from_transform(preparation.transform(index)), transforms[index],
                   "out_transform");
    }
  });
}

npu_status npu_vision_describe(const npu_frame* frame, const npu_descriptor* input,
                               const npu_option* options, size_t option_count,
                               npu_vision_info* out_info) {
  return npu_vision_describe_batch(&frame, 1, input, options, option_count, out_info);
}

npu_status npu_vision_describe_batch(const npu_frame* const* frames, size_t frame_count,
                                     const npu_descriptor* input, const npu_option* options,
                                     size_t option_count, npu_vision_info* out_info) {
  return guard([&] {
    const ir::Typespec spec =
        to_preparation(frames, frame_count, input, options, option_count).spec();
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
    GivenOutputs given(outputs, to_options(options, option_count));
    if (given.decodable.outputs.size() != 1) {
      fail(ErrorKind::kInvalidArgument, "top-k takes 1 output, got ",
           given.decodable.outputs.size());
    }
    write_results(vision::top_k(std::move(given.decodable), to_size(capacity)), out_results,
                  out_count);
  });
}

npu_status npu_vision_detect(const npu_vision_outputs* outputs, const npu_transform* transform,
                             const npu_option* options, size_t option_count,
                             npu_vision_result* out_results, size_t capacity, size_t* out_count) {
  return guard([&] {
    Options settings = to_options(options, option_count);
    settings.add("limit", cat(to_size(capacity)));
    settings.add("masks", "false");
    GivenOutputs given(outputs, std::move(settings));
    const auto prediction = vision::decode(std::move(given.decodable), to_transform(transform));
    const auto is_turned = [](const vision::Result& result) { return result.angle.has_value(); };
    if (!vision::has_boxes(prediction.task) || std::ranges::any_of(prediction.results, is_turned)) {
      fail(ErrorKind::kUnsupported, "the answer to the task ", vision::name_of(prediction.task),
           " is not upright boxes; npu_vision_decode gives it");
    }
    write_results(prediction.results, out_results, out_count);
  });
}
