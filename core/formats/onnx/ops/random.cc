#include "formats/lowering/draws.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/tensor.h"

namespace npu::onnx {
namespace {

ir::Random read_random(const NodeReader& reader, bool is_normal = false) {
  ir::Random random{is_normal};
  // Dropout's is an integer.
  if (reader.has("seed"))
    random.seed = reader.has_integer("seed") ? static_cast<float>(reader.get_integer("seed"))
                                             : reader.get_real("seed");
  return random;
}

Id draw(NodeReader& reader, Id sizes, bool is_normal = false) {
  return reader.compute(ir::kRandom, {sizes}, read_random(reader, is_normal));
}

void give_as_dtype(NodeReader& reader, Id x, Type fallback) {
  const Type type = reader.has("dtype") ? element_type(reader.get_integer("dtype")) : fallback;
  reader.give(reader.cast(x, computed_type(type)), 0, type);
}

template <bool kIsNormal, bool kIsLike>
void import_random(NodeReader& reader) {
  const float offset = reader.get_real(kIsNormal ? "mean" : "low", 0.0F);
  const float scale =
      kIsNormal ? reader.get_real("scale", 1.0F) : reader.get_real("high", 1.0F) - offset;
  Id x = draw(
      reader,
      kIsLike ? reader.shape_of(reader.input(0)) : reader.integers(reader.get_integers("shape")),
      kIsNormal);
  if (scale != 1) x = reader.times(x, reader.scalar(scale));
  if (offset != 0) x = reader.plus(x, reader.scalar(offset));
  give_as_dtype(reader, x, kIsLike ? reader.source_type(0) : Type::kF32);
}

void import_bernoulli(NodeReader& reader) {
  const Id chances = reader.cast(reader.input(0), Type::kF32);
  give_as_dtype(
      reader, reader.binary(BinaryFunction::kLess, draw(reader, reader.shape_of(chances)), chances),
      reader.source_type(0));
}

void import_multinomial(NodeReader& reader) {
  const Id count = reader.integers({reader.get_integer("sample_size", 1)});
  give_as_dtype(reader, draw_classes(reader, reader.input(0), count, read_random(reader)),
                Type::kS32);
}

bool may_train(const NodeReader& reader) {
  if (!reader.has_input(2)) return false;
  const ir::Value& mode = reader.value(reader.input(2));
  return !mode.data || mode.type != Type::kPred || mode.elements() != 1 || *mode.data->data<bool>();
}

void import_dropout(NodeReader& reader) {
  const Id x = reader.input(0);
  if (!may_train(reader)) {
    reader.give(x);
    if (!reader.wants_output(1)) return;
    const Type mask = reader.opset() >= 10 ? Type::kPred : reader.type(x);
    return reader.give(reader.broadcast(reader.scalar(1, mask), reader.shape_of(x)), 1);
  }
  const Id given = reader.has_input(1)
                       ? reader.reshape(reader.cast(reader.input(1), Type::kF32), {})
                       : reader.scalar(0.5);
  const Id ratio = reader.select(reader.reshape(reader.input(2), {}), given, reader.scalar(0));
  const Id is_kept =
      reader.binary(BinaryFunction::kGreaterEqual, draw(reader, reader.shape_of(x)), ratio);
  const Id share = reader.cast(reader.minus(reader.scalar(1), ratio), reader.type(x));
  reader.give(reader.select(is_kept, reader.over(x, share), reader.scalar(0, reader.type(x))));
  reader.give(is_kept, 1);
}

}  // namespace

OperatorRows random_operators() {
  return {
      {"Bernoulli", "dtype seed", "", import_bernoulli},
      {"Dropout", "is_test ratio seed", "", import_dropout},
      {"Multinomial", "dtype sample_size seed", "", import_multinomial},
      {"RandomNormal", "dtype mean scale seed shape", "Drawn in f32", import_random<true, false>},
      {"RandomNormalLike", "dtype mean scale seed", "Drawn in f32", import_random<true, true>},
      {"RandomUniform", "dtype high low seed shape", "Drawn in f32", import_random<false, false>},
      {"RandomUniformLike", "dtype high low seed", "Drawn in f32", import_random<false, true>},
  };
}

}  // namespace npu::onnx
