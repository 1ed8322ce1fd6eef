#include "vision.h"

#include <algorithm>
#include <array>
#include <limits>
#include <sstream>

#include "prediction.h"

namespace nif {
namespace {

template <typename T>
T required_field(ErlNifEnv* env, Term map, std::string_view key) {
  const Term value = field(env, map, key);
  if (is_atom(env, value, "nil")) throw BadTerm(env, map, "a map with :" + std::string(key));
  return decode<T>(env, value);
}

Term make_transform(ErlNifEnv* env, const npu_transform& transform) {
  Map map(env);
  if (transform.angle != 0) map.put("angle", transform.angle);
  if (std::ranges::count(transform.bars, 0) < 4) map.put("bars", std::span(transform.bars, 4));
  return map.put("width", transform.width)
      .put("height", transform.height)
      .put("tensor_width", transform.tensor_width)
      .put("tensor_height", transform.tensor_height)
      .put("scale_x", transform.scale_x)
      .put("scale_y", transform.scale_y)
      .put("offset_x", transform.offset_x)
      .put("offset_y", transform.offset_y)
      .term();
}

std::vector<float> read_anchors(ErlNifEnv* env, Term map) {
  std::vector<float> anchors;
  for (const Term anchor : field_or<std::vector<Term>>(env, map, "anchors", {})) {
    const auto numbers = tuple_items(env, anchor);
    if (!numbers || numbers->size() != 4)
      throw BadTerm(env, anchor, "an anchor as {y, x, height, width}");
    for (const ERL_NIF_TERM number : *numbers) {
      anchors.push_back(static_cast<float>(decode<double>(env, {number})));
    }
  }
  return anchors;
}

// Structs, and the list of pointers to them that the library takes.
template <typename Struct>
struct StructList {
  explicit StructList(size_t count) { items.reserve(count); }
  void add(const Struct& item) { pointers.push_back(&items.emplace_back(item)); }

  std::vector<Struct> items;
  std::vector<Struct*> pointers;
};

// An npu_vision_outputs, and what it points to.
struct GivenOutputs {
  GivenOutputs(ErlNifEnv* env, const Decoding& decoding)
      : descriptors(decoding.outputs.size()), tensors(decoding.outputs.size()) {
    for (const Descriptor& descriptor : decoding.descriptors) descriptors.add(descriptor.view());
    for (const Tensor& output : decoding.outputs) tensors.add(output.view(env));
    for (const std::string& label : decoding.labels) labels.push_back(label.c_str());
    fields = {sizeof fields,
              tensors.items.size(),
              descriptors.pointers.data(),
              tensors.pointers.data(),
              labels.data(),
              labels.size(),
              decoding.anchors.data(),
              decoding.anchors.size() / 4};
  }

  StructList<npu_descriptor> descriptors;
  StructList<npu_tensor> tensors;
  std::vector<const char*> labels;
  npu_vision_outputs fields{};
};

}  // namespace

npu_frame Frame::view(ErlNifEnv* env) const {
  const auto pixels = data.bytes(env);
  return {sizeof(npu_frame), pixels.data(), pixels.size(), format.c_str(),
          color.c_str(),     width,         height,        stride,
          chroma_offset};
}

Frame read(ErlNifEnv* env, Term term, As<Frame> /*as*/) {
  return {required_field<Binary>(env, term, "data"),
          field_or<std::string>(env, term, "format", {}),
          field_or<std::string>(env, term, "color", {}),
          required_field<size_t>(env, term, "width"),
          required_field<size_t>(env, term, "height"),
          field_or<size_t>(env, term, "stride", 0),
          field_or<size_t>(env, term, "chroma_offset", 0)};
}

Transform read(ErlNifEnv* env, Term term, As<Transform> /*as*/) {
  const auto size = [&](const char* key) { return required_field<int32_t>(env, term, key); };
  const auto real = [&](const char* key) { return required_field<double>(env, term, key); };
  const auto bars = field_or(env, term, "bars", std::vector<int32_t>(4));
  if (bars.size() != 4) throw BadTerm(env, term, "a transform with four bars");
  return {{sizeof(npu_transform),
           size("width"),
           size("height"),
           size("tensor_width"),
           size("tensor_height"),
           real("scale_x"),
           real("scale_y"),
           real("offset_x"),
           real("offset_y"),
           field_or<double>(env, term, "angle", 0),
           {bars[0], bars[1], bars[2], bars[3]}}};
}

Decoding read(ErlNifEnv* env, Term term, As<Decoding> /*as*/) {
  Decoding decoding{required_field<std::vector<Tensor>>(env, term, "outputs"),
                    required_field<std::vector<Descriptor>>(env, term, "descriptors"),
                    field_or<std::vector<std::string>>(env, term, "labels", {}),
                    read_anchors(env, term)};
  if (decoding.outputs.size() != decoding.descriptors.size()) {
    throw Failure(NPU_INVALID_ARGUMENT,
                  "got " + std::to_string(decoding.outputs.size()) + " outputs and " +
                      std::to_string(decoding.descriptors.size()) + " descriptors");
  }
  return decoding;
}

Predicting read(ErlNifEnv* env, Term term, As<Predicting> /*as*/) {
  return {required_field<Frame>(env, term, "frame"),
          field_or<std::vector<std::string>>(env, term, "labels", {}), read_anchors(env, term),
          field_or<int64_t>(env, term, "timeout_ns", NPU_NO_TIMEOUT)};
}

Term vision_prepare(ErlNifEnv* env, Context* context, const std::vector<Frame>& frames,
                    const Descriptor& input, const Options& options) {
  StructList<npu_frame> sources(frames.size());
  StructList<npu_transform> transforms(frames.size());
  for (const Frame& frame : frames) {
    sources.add(frame.view(env));
    transforms.add(NPU_INIT(npu_transform));
  }
  const npu_descriptor target = input.view();
  const auto pairs = options.view();
  npu_vision_info info = NPU_INIT(npu_vision_info);
  check(npu_vision_describe_batch(sources.pointers.data(), frames.size(), &target, pairs.data(),
                                  pairs.size(), &info));
  Buffer tensor(info.size);
  check(npu_vision_prepare_batch(context->get().get(), sources.pointers.data(), frames.size(),
                                 &target, pairs.data(), pairs.size(), tensor.data(), tensor.size(),
                                 transforms.pointers.data()));
  std::vector<Term> terms;
  for (const npu_transform& transform : transforms.items)
    terms.push_back(make_transform(env, transform));
  return pair(
      env,
      make_tensor(env, tensor.into_term(env), info.type, std::span(info.shape).first(info.rank)),
      terms);
}

std::vector<Term> vision_top_k(ErlNifEnv* env, const Decoding& decoding, size_t k,
                               const Options& options) {
  const GivenOutputs given(env, decoding);
  const auto pairs = options.view();
  // No output holds more classes than bytes.
  const auto& tensors = given.tensors.items;
  std::vector<npu_vision_result> results(tensors.empty() ? 0 : std::min(k, tensors[0].size));
  size_t found = 0;
  check(npu_vision_top_k(&given.fields, pairs.data(), pairs.size(), results.data(), results.size(),
                         &found));
  std::vector<Term> terms;
  for (const npu_vision_result& result : std::span(results).first(found)) {
    terms.push_back(make_class(env, result.index, result.score, result.label).term());
  }
  return terms;
}

Term vision_decode(ErlNifEnv* env, const Decoding& decoding, const Transform& transform,
                   const Options& options) {
  const GivenOutputs given(env, decoding);
  const auto pairs = options.view();
  npu_prediction* made = nullptr;
  check(npu_vision_decode(&given.fields, &transform.fields, pairs.data(), pairs.size(), &made));
  return take_prediction(env, made);
}

Term vision_predict(ErlNifEnv* env, Graph* graph, const Predicting& request, Options options) {
  for (const std::string& label : request.labels) options.pairs.emplace_back("label", label);
  std::ostringstream anchors;
  anchors.precision(std::numeric_limits<float>::max_digits10);
  for (const float number : request.anchors) anchors << (anchors.tellp() > 0 ? "," : "") << number;
  if (!request.anchors.empty()) options.pairs.emplace_back("anchors", anchors.str());
  const auto pairs = options.view();
  const npu_frame frame = request.frame.view(env);
  npu_prediction* made = nullptr;
  const CallerWatch watch(env);
  check(npu_vision_predict(graph->get().get(), &frame, pairs.data(), pairs.size(),
                           request.timeout_ns, &made));
  return take_prediction(env, made);
}

}  // namespace nif
