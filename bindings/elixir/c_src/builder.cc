#include "builder.h"

namespace nif {
namespace {

template <typename Declare, typename... Data>
uint32_t declare(Builder* builder, Declare function, const Descriptor& descriptor, Data... data) {
  const npu_descriptor view = descriptor.view();
  uint32_t id = 0;
  builder->use([&](npu_builder* handle) { check(function(handle, &view, data..., &id)); });
  return id;
}

}  // namespace

std::vector<Term> builder_ops(ErlNifEnv* env) { return atoms(env, npu_builder_op_name); }

Term builder_new(ErlNifEnv* env) {
  npu_builder* builder = nullptr;
  check(npu_builder_create(&builder));
  return Resource::adopt(env, std::make_unique<Builder>(builder));
}

uint32_t builder_input(ErlNifEnv* /*env*/, Builder* builder, const Descriptor& descriptor) {
  return declare(builder, npu_builder_input, descriptor);
}

uint32_t builder_constant(ErlNifEnv* env, Builder* builder, const Descriptor& descriptor,
                          Binary data) {
  const auto bytes = data.bytes(env);
  return declare(builder, npu_builder_constant, descriptor, bytes.data(), bytes.size());
}

uint32_t builder_tensor(ErlNifEnv* /*env*/, Builder* builder, const Descriptor& descriptor) {
  return declare(builder, npu_builder_tensor, descriptor);
}

void builder_add(ErlNifEnv* /*env*/, Builder* builder, const std::string& op,
                 const TensorIds& inputs, const TensorIds& outputs, const Options& attributes) {
  const auto view = attributes.view();
  builder->use([&](npu_builder* handle) {
    check(npu_builder_add(handle, op.c_str(), inputs.data(), inputs.size(), outputs.data(),
                          outputs.size(), view.data(), view.size()));
  });
}

Term builder_describe(ErlNifEnv* env, Builder* builder, uint32_t id) {
  return builder->use([&](const npu_builder* handle) {
    npu_descriptor descriptor = NPU_INIT(npu_descriptor);
    check(npu_builder_describe(handle, id, &descriptor));
    return make_descriptor(env, descriptor);
  });
}

Term builder_build(ErlNifEnv* env, Builder* builder, Context* context, const TensorIds& outputs,
                   const Options& options) {
  const auto view = options.view();
  npu_graph* graph = nullptr;
  builder->use([&](const npu_builder* handle) {
    check(npu_builder_build(handle, context->get().get(), outputs.data(), outputs.size(),
                            view.data(), view.size(), &graph));
  });
  return Resource::adopt(env, std::make_unique<Graph>(graph));
}

}  // namespace nif
