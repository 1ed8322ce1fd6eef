#include "formats/lowering/draws.h"
#include "formats/tflite/operator_reader.h"

namespace npu::tflite {
namespace {

ir::Random read_random(const OperatorReader& reader, bool is_normal) {
  const auto& options = reader.options<schema::RandomOptions>();
  ir::Random random{is_normal};
  // A float holds 24 bits of the two.
  const uint64_t mixed =
      static_cast<uint64_t>(options.seed()) * 31 + static_cast<uint64_t>(options.second_seed());
  if (options.seed() != 0 || options.second_seed() != 0)
    random.seed = static_cast<float>(mixed % (1 << 24));
  return random;
}

template <bool kIsNormal>
void import_random(OperatorReader& reader) {
  reader.lower([&](Emitter& emit, const Ids& in) -> Ids {
    return {emit.compute(ir::kRandom, {operand_at(in, 0)}, read_random(reader, kIsNormal))};
  });
}

void import_multinomial(OperatorReader& reader) {
  reader.lower([&](Emitter& emit, const Ids& in) -> Ids {
    const Id count = emit.reshape(emit.cast(operand_at(in, 1), ir::Type::kS64), {1});
    return {emit.cast(draw_classes(emit, operand_at(in, 0), count, read_random(reader, false)),
                      reader.value(reader.output()).type)};
  });
}

}  // namespace

OperatorRows random_operators() {
  const char* const draws = "f32; the draws are not TFLite's own";
  return {{"MULTINOMIAL", draws, import_multinomial},
          {"RANDOM_STANDARD_NORMAL", draws, import_random<true>},
          {"RANDOM_UNIFORM", draws, import_random<false>}};
}

}  // namespace npu::tflite
