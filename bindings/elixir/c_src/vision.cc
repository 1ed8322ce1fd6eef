#include "vision.h"

#include <algorithm>
#include <array>

namespace nif {
namespace {

template <typename T>
T required_field(ErlNifEnv* env, Term map, std::string_view key) {
  const Term value = field(env, map, key);
  if (is_atom(env, value, "nil")) throw BadTerm(env, map, "a map with :" + std::string(key));
  return decode<T>(env, value);
}

Term make_transform(ErlNifEnv* env, const npu_transform& transform) {
  return Map(env)
      .put("width", transform.width)
      .put("height", transform.height)
      .put("tensor_width", transform.tensor_width)
      .put("tensor_height", transform.tensor_height)
      .put("scale_x", transform.scale_x)
      .put("scale_y", transform.scale_y)
      .put("offset_x", transform.offset_x)
      .put("offset_y", transform.offset_y)
      .term();
}

// Detects if there is a transform, and otherwise ranks classes.
std::vector<Term> find_results(ErlNifEnv* env, const Decoding& decoding,
                               const npu_transform* transform, const Options& options) {
  const size_t count = decoding.outputs.size();
  std::vector<npu_descriptor> descriptors(count);
  std::vector<npu_tensor> tensors(count);
  std::vector<const npu_descriptor*> descriptor_list(count);
  std::vector<const npu_tensor*> tensor_list(count);
  size_t bytes = 0;
  for (size_t index = 0; index < count; ++index) {
    descriptor_list[index] = &(descriptors[index] = decoding.descriptors[index].view());
    tensor_list[index] = &(tensors[index] = decoding.outputs[index].view(env));
    bytes += tensors[index].size;
  }
  std::vector<const char*> labels;
  labels.reserve(decoding.labels.size());
  for (const std::string& label : decoding.labels) labels.push_back(label.c_str());
  const npu_vision_outputs given{
      sizeof given,  count,         descriptor_list.data(),  tensor_list.data(),
      labels.data(), labels.size(), decoding.anchors.data(), decoding.anchors.size() / 4};
  const auto pairs = options.view();
  // No output holds more results than bytes.
  std::vector<npu_vision_result> results(std::min(decoding.limit, bytes));
  size_t found = 0;
  check(transform == nullptr ? npu_vision_top_k(&given, pairs.data(), pairs.size(), results.data(),
                                                results.size(), &found)
                             : npu_vision_detect(&given, transform, pairs.data(), pairs.size(),
                                                 results.data(), results.size(), &found));

  std::vector<Term> terms;
  for (const npu_vision_result& result : std::span(results).first(found)) {
    Map map(env);
    map.put("index", result.index)
        .put("score", result.score)
        .put("label", result.label == nullptr ? atom(env, "nil") : encode(env, result.label));
    if (transform != nullptr) {
      std::array<ERL_NIF_TERM, 4> sides{};
      std::ranges::transform(result.box, sides.begin(),
                             [&](double side) { return encode(env, side).raw; });
      map.put("box", Term{enif_make_tuple_from_array(env, sides.data(), sides.size())});
    }
    terms.push_back(map.term());
  }
  return terms;
}

}  // namespace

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
  return {{sizeof(npu_transform), size("width"), size("height"), size("tensor_width"),
           size("tensor_height"), real("scale_x"), real("scale_y"), real("offset_x"),
           real("offset_y")}};
}

Decoding read(ErlNifEnv* env, Term term, As<Decoding> /*as*/) {
  Decoding decoding{required_field<std::vector<Tensor>>(env, term, "outputs"),
                    required_field<std::vector<Descriptor>>(env, term, "descriptors"),
                    field_or<std::vector<std::string>>(env, term, "labels", {}),
                    {},
                    required_field<size_t>(env, term, "limit")};
  if (decoding.outputs.size() != decoding.descriptors.size()) {
    throw Failure(NPU_INVALID_ARGUMENT,
                  "got " + std::to_string(decoding.outputs.size()) + " outputs and " +
                      std::to_string(decoding.descriptors.size()) + " descriptors");
  }
  for (const Term anchor : field_or<std::vector<Term>>(env, term, "anchors", {})) {
    const auto numbers = tuple_items(env, anchor);
    if (!numbers || numbers->size() != 4)
      throw BadTerm(env, anchor, "an anchor as {y, x, height, width}");
    for (const ERL_NIF_TERM number : *numbers) {
      decoding.anchors.push_back(static_cast<float>(decode<double>(env, {number})));
    }
  }
  return decoding;
}

Term vision_prepare(ErlNifEnv* env, Context* context, const Frame& frame, const Descriptor& input,
                    const Options& options) {
  const auto pixels = frame.data.bytes(env);
  const npu_frame source{sizeof source,        pixels.data(),       pixels.size(),
                         frame.format.c_str(), frame.color.c_str(), frame.width,
                         frame.height,         frame.stride,        frame.chroma_offset};
  const npu_descriptor target = input.view();
  const auto pairs = options.view();
  npu_vision_info info = NPU_INIT(npu_vision_info);
  check(npu_vision_describe(&source, &target, pairs.data(), pairs.size(), &info));
  Buffer tensor(info.size);
  npu_transform transform = NPU_INIT(npu_transform);
  check(npu_vision_prepare(context->get().get(), &source, &target, pairs.data(), pairs.size(),
                           tensor.data(), tensor.size(), &transform));
  return pair(
      env,
      make_tensor(env, tensor.into_term(env), info.type, std::span(info.shape).first(info.rank)),
      make_transform(env, transform));
}

std::vector<Term> vision_top_k(ErlNifEnv* env, const Decoding& decoding, const Options& options) {
  return find_results(env, decoding, nullptr, options);
}

std::vector<Term> vision_detect(ErlNifEnv* env, const Decoding& decoding,
                                const Transform& transform, const Options& options) {
  return find_results(env, decoding, &transform.fields, options);
}

}  // namespace nif
