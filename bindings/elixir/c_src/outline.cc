#include "outline.h"

#include <vector>

#include "descriptor.h"

namespace nif {
namespace {

std::vector<Term> outline_descriptors(ErlNifEnv* env, const npu_outline* outline,
                                      decltype(&npu_outline_input) get, size_t count) {
  std::vector<Term> descriptors(count);
  for (size_t index = 0; index < count; ++index) {
    npu_descriptor descriptor = NPU_INIT(npu_descriptor);
    check(get(outline, index, &descriptor));
    descriptors[index] = make_descriptor(env, descriptor);
  }
  return descriptors;
}

Term consume_outline(ErlNifEnv* env, npu_outline* outline) {
  const auto owner = own<npu_outline_release>(outline);
  npu_outline_info info = NPU_INIT(npu_outline_info);
  check(npu_outline_describe(outline, &info));
  std::vector<Term> operators(info.operator_count);
  for (size_t index = 0; index < operators.size(); ++index) {
    npu_operator row = NPU_INIT(npu_operator);
    check(npu_outline_operator(outline, index, &row));
    operators[index] =
        Map(env).put("index", row.index).put("op", row.op).put("name", row.name).term();
  }
  return Map(env, "Elixir.CixP1.Outline")
      .put("inputs", outline_descriptors(env, outline, npu_outline_input, info.input_count))
      .put("outputs", outline_descriptors(env, outline, npu_outline_output, info.output_count))
      .put("operators", operators)
      .put("constant_size", info.constant_size)
      .put("signature", empty_as_nil(info.signature))
      .put("signatures", std::span(info.signatures, info.signature_count))
      .term();
}

}  // namespace

Term outline_read(ErlNifEnv* env, Context* context, const std::string& path,
                  const Options& options) {
  const auto view = options.view();
  npu_outline* outline = nullptr;
  check(npu_outline_read(context->get().get(), path.c_str(), view.data(), view.size(), &outline));
  return consume_outline(env, outline);
}

Term outline_read_binary(ErlNifEnv* env, Context* context, Binary model, const Options& options) {
  const auto bytes = model.bytes(env);
  const auto view = options.view();
  npu_outline* outline = nullptr;
  check(npu_outline_read_memory(context->get().get(), bytes.data(), bytes.size(), view.data(),
                                view.size(), &outline));
  return consume_outline(env, outline);
}

}  // namespace nif
