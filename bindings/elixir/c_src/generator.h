// Conversations with a decoder. Each token is computed on a dirty scheduler.
#pragma once

#include "graph.h"
#include "tensor.h"

namespace nif {

struct Generator final : SharedHandle<npu_generator> {
  static constexpr const char* kName = "generator";
  explicit Generator(npu_generator* generator)
      : SharedHandle(kName, share<npu_generator_release>(generator)) {}

  void cancel() const {
    if (const auto handle = get_if_open()) npu_generator_cancel(handle.get());
  }
  void close() override {
    cancel();
    SharedHandle::close();
  }

  // Held across calls, since the library's list of tokens lasts only until the next.
  std::mutex in_call;
};

Term generator_new(ErlNifEnv* env, Graph* graph, const Options& options);
void generator_set_input(ErlNifEnv* env, Generator* generator, const std::string& name,
                         const Tensor& input);
int64_t generator_start(ErlNifEnv* env, Generator* generator, const std::vector<int64_t>& tokens,
                        const std::optional<Tensor>& encoder_output, const Options& options,
                        std::optional<int64_t> timeout_ns);
// nil once the turn is over.
std::optional<int64_t> generator_next(ErlNifEnv* env, Generator* generator, int64_t turn);
std::vector<int64_t> generator_tokens(ErlNifEnv* env, Generator* generator);
void generator_rewind(ErlNifEnv* env, Generator* generator, int64_t length);
void generator_cancel(ErlNifEnv* env, Generator* generator);

}  // namespace nif
