#include "runtime/generation/generator.h"

#include "boundary.h"

using namespace npu;
using namespace npu::capi;

struct npu_generator : runtime::Generator {
  using Generator::Generator;
};

npu_status npu_generator_create(npu_graph* graph, const npu_option* options, size_t option_count,
                                npu_generator** out_generator) {
  return guard([&] {
    npu_generator*& result = NPU_REQUIRED(out_generator);
    result = new npu_generator(NPU_REQUIRED(graph).graph, to_options(options, option_count));
  });
}

void npu_generator_release(npu_generator* generator) { delete generator; }

npu_status npu_generator_set_input(npu_generator* generator, const char* name,
                                   const npu_tensor* tensor) {
  return guard(
      [&] { NPU_REQUIRED(generator).set_input(&NPU_REQUIRED(name), to_tensor(tensor, "tensor")); });
}

npu_status npu_generator_start(npu_generator* generator, const int64_t* tokens, size_t token_count,
                               const npu_tensor* encoder_output, const npu_option* options,
                               size_t option_count, int64_t timeout_ns, uint64_t* out_turn) {
  return guard([&] {
    uint64_t& turn = NPU_REQUIRED(out_turn);
    check_list(tokens, token_count, "tokens");
    std::optional<runtime::HostTensor> encoded;
    if (encoder_output != nullptr) encoded = to_tensor(encoder_output, "encoder_output");
    turn = NPU_REQUIRED(generator).start({tokens, token_count}, encoded,
                                         to_options(options, option_count), timeout_ns);
  });
}

npu_status npu_generator_next(npu_generator* generator, uint64_t turn, int64_t* out_token) {
  return guard([&] {
    int64_t& token = NPU_REQUIRED(out_token);
    token = NPU_REQUIRED(generator).next(turn).value_or(-1);
  });
}

npu_status npu_generator_cancel(npu_generator* generator) {
  return guard([&] { NPU_REQUIRED(generator).cancel(); });
}

npu_status npu_generator_tokens(npu_generator* generator, const int64_t** out_tokens,
                                size_t* out_count) {
  return guard([&] {
    const int64_t*& first = NPU_REQUIRED(out_tokens);
    size_t& count = NPU_REQUIRED(out_count);
    const std::span<const int64_t> tokens = NPU_REQUIRED(generator).tokens();
    first = tokens.data();
    count = tokens.size();
  });
}

npu_status npu_generator_rewind(npu_generator* generator, int64_t length) {
  return guard([&] { NPU_REQUIRED(generator).rewind(length); });
}
