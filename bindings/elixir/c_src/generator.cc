#include "generator.h"

namespace nif {
namespace {

// A second user gets an error instead of waiting.
std::unique_lock<std::mutex> claim(Generator& generator) {
  std::unique_lock lock(generator.in_call, std::try_to_lock);
  if (!lock)
    throw Failure(NPU_INVALID_ARGUMENT,
                  "the generator is in use by another process; give each process its own");
  return lock;
}

}  // namespace

Term generator_new(ErlNifEnv* env, Graph* graph, const Options& options) {
  const auto view = options.view();
  npu_generator* generator = nullptr;
  check(npu_generator_create(graph->get().get(), view.data(), view.size(), &generator));
  return Resource::adopt(env, std::make_unique<Generator>(generator));
}

void generator_set_input(ErlNifEnv* env, Generator* generator, const std::string& name,
                         const Tensor& input) {
  const auto claimed = claim(*generator);
  const npu_tensor tensor = input.view(env);
  check(npu_generator_set_input(generator->get().get(), name.c_str(), &tensor));
}

int64_t generator_start(ErlNifEnv* env, Generator* generator, const std::vector<int64_t>& tokens,
                        const std::optional<Tensor>& encoder_output, const Options& options,
                        std::optional<int64_t> timeout_ns) {
  const auto claimed = claim(*generator);
  const auto view = options.view();
  const npu_tensor tensor = encoder_output ? encoder_output->view(env) : npu_tensor{};
  uint64_t turn = 0;
  check(npu_generator_start(generator->get().get(), tokens.data(), tokens.size(),
                            encoder_output ? &tensor : nullptr, view.data(), view.size(),
                            timeout_ns.value_or(NPU_NO_TIMEOUT), &turn));
  return static_cast<int64_t>(turn);
}

std::optional<int64_t> generator_next(ErlNifEnv* env, Generator* generator, int64_t turn) {
  const auto claimed = claim(*generator);
  const std::shared_ptr<npu_generator> handle = generator->get();
  const CallerWatch watch(env);
  int64_t token = 0;
  check(npu_generator_next(handle.get(), turn, &token));
  return token >= 0 ? std::optional(token) : std::nullopt;
}

std::vector<int64_t> generator_tokens(ErlNifEnv* /*env*/, Generator* generator) {
  const auto claimed = claim(*generator);
  const std::shared_ptr<npu_generator> handle = generator->get();
  const int64_t* tokens = nullptr;
  size_t count = 0;
  check(npu_generator_tokens(handle.get(), &tokens, &count));
  return {tokens, tokens + count};
}

void generator_rewind(ErlNifEnv* /*env*/, Generator* generator, int64_t length) {
  const auto claimed = claim(*generator);
  check(npu_generator_rewind(generator->get().get(), length));
}

void generator_cancel(ErlNifEnv* /*env*/, Generator* generator) { generator->cancel(); }

}  // namespace nif
