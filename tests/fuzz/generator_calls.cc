#include "generator_calls.h"

#include "base/text.h"
#include "exercise.h"
#include "fixtures.h"

namespace npu::fuzz {
namespace {

int64_t pick_small(Dice& dice) { return dice.one_in(8) ? dice.integer() : dice.between(0, 7); }

Sample encoder_output(Dice& dice) {
  std::vector<int64_t> shape{1, dice.between(1, 3), 1};
  if (dice.one_in(8)) shape = dice.shape();
  return {dice.one_in(8) ? static_cast<npu_type>(dice.below(24)) : NPU_TYPE_F32, shape, dice};
}

void start_turn(npu_generator* generator, uint64_t& turn, Dice& dice) {
  std::vector<int64_t> tokens(dice.below(6));
  for (int64_t& token : tokens) token = pick_small(dice);
  OptionList options;
  for (const char* key : {"max_tokens", "stop", "top_k", "seed"})
    if (dice.one_in(4)) options.add(key, cat(pick_small(dice)));
  for (const char* key : {"temperature", "top_p"})
    if (dice.one_in(4)) options.add(key, cat(dice.real()));
  const Sample encoded = encoder_output(dice);
  const npu_tensor tensor = encoded.tensor();
  succeeded(npu_generator_start(generator, tokens.data(), tokens.size(),
                                dice.one_in(3) ? &tensor : nullptr, options.data(), options.size(),
                                dice.one_in(16) ? 0 : NPU_NO_TIMEOUT, &turn));
}

}  // namespace

void call_generator(Dice& dice) {
  const std::string_view model = pick_decoder(dice);
  npu_graph* graph = nullptr;
  succeeded(
      npu_graph_load_memory(pick_context(dice), model.data(), model.size(), nullptr, 0, &graph));
  OptionList options;
  if (dice.one_in(2)) options.add("context_length", cat(pick_small(dice)));
  npu_generator* generator = nullptr;
  succeeded(npu_generator_create(graph, options.data(), options.size(), &generator));
  npu_graph_release(graph);

  uint64_t turn = 0;
  for (int count = 0; count < 12 && !dice.is_spent(); ++count) {
    if (dice.one_in(4)) {
      const Sample encoded = encoder_output(dice);
      const npu_tensor tensor = encoded.tensor();
      const char* name = dice.one_of({"encoder_hidden_states", "input_ids", ""});
      succeeded(npu_generator_set_input(generator, name, &tensor));
    }
    if (!dice.one_in(4)) start_turn(generator, turn, dice);
    if (dice.one_in(8)) succeeded(npu_generator_cancel(generator));
    int64_t token = 0;
    for (uint64_t left = dice.below(5); left > 0; --left)
      succeeded(npu_generator_next(generator, dice.one_in(16) ? turn - 1 : turn, &token));
    if (dice.one_in(4)) succeeded(npu_generator_rewind(generator, pick_small(dice)));
    const int64_t* tokens = nullptr;
    size_t length = 0;
    if (succeeded(npu_generator_tokens(generator, &tokens, &length)))
      read_bytes(tokens, length * sizeof(int64_t));
  }
  npu_generator_release(generator);
}

}  // namespace npu::fuzz
