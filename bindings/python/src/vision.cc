#include <algorithm>
#include <array>
#include <deque>
#include <span>
#include <tuple>

#include "graph.h"
#include "signals.h"
#include "tensors.h"

namespace npu::python {
namespace {

using Bytes = py::array_t<uint8_t, py::array::c_style>;
// The fields of npu.vision's Frame and Transform.
using FrameFields = std::tuple<Bytes, size_t, size_t, std::string, size_t, size_t, std::string>;
using TransformFields = std::tuple<int32_t, int32_t, int32_t, int32_t, double, double, double,
                                   double, double, std::array<int32_t, 4>>;
using Outputs = std::vector<std::pair<Encoded, py::object>>;
using Floats = py::array_t<float, py::array::c_style>;

npu_frame c_frame(const FrameFields& fields) {
  const auto& [data, width, height, format, stride, chroma_offset, color] = fields;
  return {sizeof(npu_frame),
          data.data(),
          static_cast<size_t>(data.size()),
          c_string(format),
          c_string(color),
          width,
          height,
          stride,
          chroma_offset};
}

// Structs, and the list of pointers to them that the library takes.
template <typename Struct>
struct StructList {
  void add(const Struct& item) { pointers.push_back(&items.emplace_back(item)); }

  std::deque<Struct> items;
  std::vector<Struct*> pointers;
};

StructList<npu_frame> c_frames(const std::vector<FrameFields>& frames) {
  StructList<npu_frame> list;
  for (const FrameFields& fields : frames) list.add(c_frame(fields));
  return list;
}

py::tuple prepared_shape(const std::vector<FrameFields>& frames, py::handle descriptor,
                         const Options& options) {
  const auto pairs = c_options(options);
  auto info = NPU_INIT(npu_vision_info);
  check(npu_vision_describe_batch(c_frames(frames).pointers.data(), frames.size(),
                                  Declaration(descriptor).get(), pairs.data(), pairs.size(),
                                  &info));
  return numbers(info.shape, info.rank);
}

std::vector<TransformFields> prepare(const Closable<Context>& on,
                                     const std::vector<FrameFields>& fields, py::handle descriptor,
                                     const Options& options, const Encoded& out) {
  const auto context = on.open();
  const auto frames = c_frames(fields);
  const Declaration input(descriptor);
  const auto pairs = c_options(options);
  py::array tensor = out.data;
  StructList<npu_transform> maps;
  while (maps.items.size() < fields.size()) maps.add(NPU_INIT(npu_transform));
  check(without_gil([&, data = tensor.mutable_data(), size = static_cast<size_t>(tensor.nbytes())] {
    return npu_vision_prepare_batch(context->get(), frames.pointers.data(), fields.size(),
                                    input.get(), pairs.data(), pairs.size(), data, size,
                                    maps.pointers.data());
  }));
  std::vector<TransformFields> transforms;
  for (const npu_transform& map : maps.items) {
    transforms.emplace_back(map.width, map.height, map.tensor_width, map.tensor_height, map.scale_x,
                            map.scale_y, map.offset_x, map.offset_y, map.angle,
                            std::to_array(map.bars));
  }
  return transforms;
}

// An npu_vision_outputs, and what it points to.
class GivenOutputs {
 public:
  GivenOutputs(const Outputs& outputs, const std::vector<std::string>& labels) {
    for (const auto& [data, descriptor] : outputs) {
      descriptors_.push_back(declarations_.emplace_back(descriptor).get());
      tensors_.add(borrowed_.emplace_back(data).tensor());
    }
    for (const std::string& label : labels) labels_.push_back(c_string(label));
    fields = {sizeof fields,
              outputs.size(),
              descriptors_.data(),
              tensors_.pointers.data(),
              labels_.data(),
              labels_.size(),
              nullptr,
              0};
  }

  npu_vision_outputs fields{};

 private:
  std::deque<Declaration> declarations_;
  std::deque<Borrowed> borrowed_;
  std::vector<const npu_descriptor*> descriptors_;
  StructList<npu_tensor> tensors_;
  std::vector<const char*> labels_;
};

py::list top_k(const Outputs& outputs, const std::vector<std::string>& labels, size_t k,
               const Options& options) {
  const GivenOutputs given(outputs, labels);
  const auto pairs = c_options(options);
  // No output holds more classes than bytes.
  std::vector<npu_vision_result> results(
      std::min<size_t>(k, outputs.empty() ? 0 : outputs[0].first.data.nbytes()));
  size_t count = 0;
  check(without_gil([&] {
    return npu_vision_top_k(&given.fields, pairs.data(), pairs.size(), results.data(),
                            results.size(), &count);
  }));
  py::list found;
  for (const npu_vision_result& result : std::span(results).first(count)) {
    found.append(py::make_tuple(result.index, result.score, result.label));
  }
  return found;
}

// A copy, or None if there is no data.
template <typename Element>
py::object array_or_none(const void* data, const std::vector<py::ssize_t>& shape) {
  if (data == nullptr) return py::none();
  return py::array_t<Element>(shape, static_cast<const Element*>(data));
}

py::tuple take_prediction(npu_prediction* handle) {
  const Owned<npu_prediction, npu_prediction_release> owner(handle);
  auto info = NPU_INIT(npu_prediction_info);
  check(npu_prediction_describe(handle, &info));
  py::list results;
  for (size_t index = 0; index < info.result_count; ++index) {
    auto result = NPU_INIT(npu_result);
    check(npu_prediction_result(handle, index, &result));
    const auto [left, top, right, bottom] = result.mask_box;
    results.append(py::make_tuple(
        result.index, result.score, result.label, numbers(result.box, 4),
        result.has_angle != 0 ? std::optional(result.angle) : std::nullopt,
        numbers(result.keypoints, 3 * result.keypoint_count), left, top,
        array_or_none<bool>(result.mask, {bottom - top, right - left}), result.area));
  }
  return py::make_tuple(
      info.task, results,
      array_or_none<float>(info.embedding, {static_cast<py::ssize_t>(info.embedding_count)}),
      array_or_none<int16_t>(info.class_map, {info.height, info.width}),
      py::make_tuple(info.width, info.height));
}

py::tuple decode(const Outputs& outputs, const TransformFields& transform,
                 const std::vector<std::string>& labels, const Floats& anchors,
                 const Options& options) {
  GivenOutputs given(outputs, labels);
  given.fields.anchors = anchors.data();
  given.fields.anchor_count = anchors.size() / 4;
  const auto& [width, height, across, down, scale_x, scale_y, offset_x, offset_y, angle, bars] =
      transform;
  const npu_transform map{sizeof map,
                          width,
                          height,
                          across,
                          down,
                          scale_x,
                          scale_y,
                          offset_x,
                          offset_y,
                          angle,
                          {bars[0], bars[1], bars[2], bars[3]}};
  const auto pairs = c_options(options);
  npu_prediction* made = nullptr;
  check(without_gil(
      [&] { return npu_vision_decode(&given.fields, &map, pairs.data(), pairs.size(), &made); }));
  return take_prediction(made);
}

py::tuple predict(const Closable<Graph>& on, const FrameFields& fields, const Options& options,
                  py::handle timeout) {
  const int64_t timeout_ns = nanoseconds(timeout);
  const auto graph = on.open();
  const npu_frame frame = c_frame(fields);
  const auto pairs = c_options(options);
  // A signal's handler may raise as the call succeeds.
  Owned<npu_prediction, npu_prediction_release> owner;
  call_interruptibly([&] {
    npu_prediction* made = nullptr;
    const npu_status status = npu_vision_predict(graph->handle.get(), &frame, pairs.data(),
                                                 pairs.size(), timeout_ns, &made);
    owner.reset(made);
    return status;
  });
  return take_prediction(owner.release());
}

py::tuple take_metadata(npu_metadata* handle) {
  const Owned<npu_metadata, npu_metadata_release> metadata(handle);
  auto info = NPU_INIT(npu_metadata_info);
  check(npu_metadata_describe(handle, &info));
  py::list facts;
  for (size_t index = 0; index < info.fact_count; ++index) {
    auto fact = NPU_INIT(npu_fact);
    check(npu_metadata_fact(handle, index, &fact));
    facts.append(py::make_tuple(fact.name, fact.value, fact.source));
  }
  return py::make_tuple(texts(info.labels, info.label_count), numbers(info.mean, info.mean_count),
                        numbers(info.std, info.std_count), facts);
}

template <bool LabelsOnly>
py::tuple read_metadata(const py::bytes& source, bool is_path) {
  const std::string_view file = file_bytes(source, is_path);
  const npu_option option{"labels_only", LabelsOnly ? "true" : "false"};
  npu_metadata* handle = nullptr;
  check(without_gil([&] {
    return is_path ? npu_metadata_read(file.data(), &option, 1, &handle)
                   : npu_metadata_read_memory(file.data(), file.size(), &option, 1, &handle);
  }));
  return take_metadata(handle);
}

py::tuple known_of(py::handle descriptor) {
  npu_metadata* handle = nullptr;
  check(npu_metadata_from_descriptor(Declaration(descriptor).get(), &handle));
  return take_metadata(handle);
}

}  // namespace

void define_vision(py::module_& module) {
  module.def("prepared_shape", prepared_shape);
  module.def("prepare", prepare);
  module.def("top_k", top_k);
  module.def("decode", decode);
  module.def("predict", predict);
  module.def("known_of", known_of);
  module.def("read_metadata", read_metadata<false>);
  module.def("read_labels", read_metadata<true>);
}

}  // namespace npu::python
