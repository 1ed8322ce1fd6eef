#include "vision_arguments.h"

#include <utility>

namespace npu::capi {

std::string_view known_of(const npu_descriptor* descriptor) {
  const npu_descriptor given = read_struct(descriptor, "descriptor");
  check_list(given.vision, given.vision_size, "the descriptor's vision");
  return {static_cast<const char*>(given.vision), given.vision_size};
}

vision::Frame to_frame(const npu_frame* frame) {
  const npu_frame given = read_struct(frame, "frame");
  check_array(given.data, given.size, "the frame's data");
  return {.data = static_cast<const uint8_t*>(given.data),
          .size = to_size(given.size),
          .format = given.format == nullptr ? "" : given.format,
          .color = given.color == nullptr ? "" : given.color,
          .width = to_size(given.width),
          .height = to_size(given.height),
          .stride = to_size(given.stride),
          .chroma_offset = to_size(given.chroma_offset)};
}

vision::Transform to_transform(const npu_transform* transform) {
  const npu_transform map = read_struct(transform, "transform");
  return {{map.width, map.tensor_width, map.scale_x, map.offset_x, map.bars[0], map.bars[2]},
          {map.height, map.tensor_height, map.scale_y, map.offset_y, map.bars[1], map.bars[3]},
          map.angle};
}

GivenOutputs::GivenOutputs(const npu_vision_outputs* source, Options options)
    : decodable{.settings = {std::move(options)}} {
  const npu_vision_outputs given = read_struct(source, "outputs");
  check_list(given.descriptors, given.count, "descriptors");
  check_list(given.tensors, given.count, "tensors");
  check_list(given.labels, given.label_count, "labels");
  check_list(given.anchors, given.anchor_count, "anchors");
  for (size_t index = 0; index < given.count; ++index) {
    const ir::Value descriptor = to_value(given.descriptors[index], false);
    const runtime::HostTensor tensor = to_tensor(given.tensors[index], "tensor");
    decodable.outputs.emplace_back(descriptor, tensor.data, tensor.size, tensor.spec);
    const std::string_view known = known_of(given.descriptors[index]);
    metadata::Facts& facts = decodable.settings.known;
    if (facts.all().empty()) facts = metadata::Facts::decode(known);
    if (own_labels_.empty()) own_labels_ = metadata::Facts::labels_in(known);
  }
  decodable.labels = {given.labels, given.label_count};
  for (const char* label : decodable.labels) required(label, "a label");
  decodable.own_labels = own_labels_;
  decodable.anchors = {given.anchors, 4 * given.anchor_count};
}

}  // namespace npu::capi
