// Graphs from operations.
#pragma once

#include "descriptor.h"
#include "graph.h"

namespace nif {

class Builder final : public SharedHandle<npu_builder> {
 public:
  static constexpr const char* kName = "builder";
  explicit Builder(npu_builder* builder)
      : SharedHandle(kName, share<npu_builder_release>(builder)) {}

  // The library's builder serves one thread at a time. Only dirty schedulers wait here.
  template <typename Action>
  auto use(Action action) {
    const std::lock_guard lock(turn_);
    return action(get().get());
  }

 private:
  std::mutex turn_;
};

using TensorIds = std::vector<uint32_t>;

std::vector<Term> builder_ops(ErlNifEnv* env);
Term builder_new(ErlNifEnv* env);
uint32_t builder_input(ErlNifEnv* env, Builder* builder, const Descriptor& descriptor);
uint32_t builder_constant(ErlNifEnv* env, Builder* builder, const Descriptor& descriptor,
                          Binary data);
uint32_t builder_tensor(ErlNifEnv* env, Builder* builder, const Descriptor& descriptor);
void builder_add(ErlNifEnv* env, Builder* builder, const std::string& op, const TensorIds& inputs,
                 const TensorIds& outputs, const Options& attributes);
Term builder_describe(ErlNifEnv* env, Builder* builder, uint32_t id);
Term builder_build(ErlNifEnv* env, Builder* builder, Context* context, const TensorIds& outputs,
                   const Options& options);

}  // namespace nif
