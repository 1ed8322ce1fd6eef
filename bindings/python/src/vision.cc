#include <algorithm>
#include <array>
#include <deque>
#include <tuple>

#include "graph.h"
#include "tensors.h"

namespace npu::python {
namespace {

using Bytes = py::array_t<uint8_t, py::array::c_style>;
// The fields of npu.vision's Frame and Transform.
using FrameFields = std::tuple<Bytes, size_t, size_t, std::string, size_t, size_t, std::string>;
using TransformFields =
    std::tuple<int32_t, int32_t, int32_t, int32_t, double, double, double, double>;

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

py::tuple prepared_shape(const FrameFields& fields, py::handle descriptor, const Options& options) {
  const npu_frame frame = c_frame(fields);
  const auto pairs = c_options(options);
  auto info = NPU_INIT(npu_vision_info);
  check(npu_vision_describe(&frame, Declaration(descriptor).get(), pairs.data(), pairs.size(),
                            &info));
  return numbers(info.shape, info.rank);
}

TransformFields prepare(const Closable<Context>& on, const FrameFields& fields,
                        py::handle descriptor, const Options& options, const Encoded& out) {
  const auto context = on.open();
  const npu_frame frame = c_frame(fields);
  const Declaration input(descriptor);
  const auto pairs = c_options(options);
  py::array tensor = out.data;
  auto map = NPU_INIT(npu_transform);
  check(without_gil([&, data = tensor.mutable_data(), size = static_cast<size_t>(tensor.nbytes())] {
    return npu_vision_prepare(context->get(), &frame, input.get(), pairs.data(), pairs.size(), data,
                              size, &map);
  }));
  return {map.width,   map.height,  map.tensor_width, map.tensor_height,
          map.scale_x, map.scale_y, map.offset_x,     map.offset_y};
}

// Detects if there is a transform, and otherwise ranks classes.
py::list decode(const std::vector<std::pair<Encoded, py::object>>& outputs,
                const std::optional<TransformFields>& transform,
                const std::vector<std::string>& labels,
                const py::array_t<float, py::array::c_style>& anchors, size_t limit,
                const Options& options) {
  std::deque<Declaration> declarations;
  std::deque<Borrowed> borrowed;
  std::deque<npu_tensor> tensors;
  std::vector<const npu_descriptor*> descriptor_list;
  std::vector<const npu_tensor*> tensor_list;
  size_t bytes = 0;
  for (const auto& [data, descriptor] : outputs) {
    descriptor_list.push_back(declarations.emplace_back(descriptor).get());
    tensor_list.push_back(&tensors.emplace_back(borrowed.emplace_back(data).tensor()));
    bytes += tensors.back().size;
  }
  std::vector<const char*> names(labels.size());
  std::ranges::transform(labels, names.begin(), c_string);
  const npu_vision_outputs given{sizeof given,           outputs.size(),
                                 descriptor_list.data(), tensor_list.data(),
                                 names.data(),           names.size(),
                                 anchors.data(),         static_cast<size_t>(anchors.size()) / 4};
  const auto pairs = c_options(options);
  // No output holds more results than bytes.
  std::vector<npu_vision_result> results(std::min(limit, bytes));
  size_t count = 0;
  check(without_gil([&] {
    if (!transform) {
      return npu_vision_top_k(&given, pairs.data(), pairs.size(), results.data(), results.size(),
                              &count);
    }
    const auto map = std::apply(
        [](auto... fields) {
          return npu_transform{sizeof(npu_transform), fields...};
        },
        *transform);
    return npu_vision_detect(&given, &map, pairs.data(), pairs.size(), results.data(),
                             results.size(), &count);
  }));
  results.resize(count);
  py::list found;
  for (const npu_vision_result& result : results) {
    const py::object label =
        result.label == nullptr ? py::object(py::none()) : py::str(result.label);
    found.append(py::make_tuple(result.index, result.score, label, numbers(result.box, 4)));
  }
  return found;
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
  const Owned<npu_metadata, npu_metadata_release> metadata(handle);
  auto info = NPU_INIT(npu_metadata_info);
  check(npu_metadata_describe(handle, &info));
  return py::make_tuple(texts(info.labels, info.label_count), numbers(info.mean, info.mean_count),
                        numbers(info.std, info.std_count));
}

}  // namespace

void define_vision(py::module_& module) {
  module.def("prepared_shape", prepared_shape);
  module.def("prepare", prepare);
  module.def("decode", decode);
  module.def("read_metadata", read_metadata<false>);
  module.def("read_labels", read_metadata<true>);
}

}  // namespace npu::python
