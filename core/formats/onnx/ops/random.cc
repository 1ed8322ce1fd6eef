#include "ir/ops/random.h"

#include "formats/onnx/operators.h"
#include "formats/onnx/tensor.h"

namespace npu::onnx {
namespace {

Id draw(NodeReader& reader, Id sizes, bool is_normal = false) {
  ir::Random random{is_normal};
  if (reader.has("seed")) random.seed = reader.get_real("seed");
  return reader.compute(ir::kRandom, {sizes}, random);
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

// The largest of the logits, once each has Gumbel noise added, is a draw from their softmax.
void import_multinomial(NodeReader& reader) {
  const Id logits = reader.cast(reader.input(0), Type::kF32);
  require(reader.rank(logits) == 2, "its input must have 2 dimensions, got ", reader.shape(logits));
  const Id sizes = reader.concatenate({reader.dimension(logits, 0),
                                       reader.integers({reader.get_integer("sample_size", 1)}),
                                       reader.dimension(logits, 1)});
  const Id waits =
      reader.unary(UnaryFunction::kNegate, reader.unary(UnaryFunction::kLog, draw(reader, sizes)));
  const Id noisy =
      reader.minus(reader.expand_dimensions(logits, {1}), reader.unary(UnaryFunction::kLog, waits));
  give_as_dtype(reader,
                reader.compute(ir::kArgReduce, {noisy, reader.integers({2})}, ir::ArgReduce{},
                               typed(Type::kS64)),
                Type::kS32);
}

}  // namespace

OperatorRows random_operators() {
  return {
      {"Bernoulli", "dtype seed", "", import_bernoulli},
      {"Multinomial", "dtype sample_size seed", "", import_multinomial},
      {"RandomNormal", "dtype mean scale seed shape", "Drawn in f32", import_random<true, false>},
      {"RandomNormalLike", "dtype mean scale seed", "Drawn in f32", import_random<true, true>},
      {"RandomUniform", "dtype high low seed shape", "Drawn in f32", import_random<false, false>},
      {"RandomUniformLike", "dtype high low seed", "Drawn in f32", import_random<false, true>},
  };
}

}  // namespace npu::onnx
