#include "formats/onnx/classical.h"

#include <numbers>

#include "formats/onnx/choice.h"
#include "formats/onnx/layers.h"
#include "formats/onnx/scope.h"

namespace npu::onnx {
namespace {

// Winitzki's inverse of the error function, which is what ONNX's own implementations define this
// by.
Id probit(Emitter& emit, Id chances) {
  constexpr double kShape = 0.147;
  const auto number = [&](double value) { return emit.scalar(value, emit.type(chances)); };
  const Id x = emit.minus(emit.plus(chances, chances), number(1));
  const Id logarithm =
      emit.unary(UnaryFunction::kLog1p, emit.unary(UnaryFunction::kNegate, emit.times(x, x)));
  const Id middle =
      emit.plus(number(2 / (std::numbers::pi * kShape)), emit.times(logarithm, number(0.5)));
  const Id root =
      emit.unary(UnaryFunction::kSqrt,
                 emit.minus(emit.times(middle, middle), emit.over(logarithm, number(kShape))));
  const Id square = emit.clamp(emit.times(emit.minus(root, middle), number(2)), ir::kRelu);
  return emit.times(emit.unary(UnaryFunction::kSign, x), emit.unary(UnaryFunction::kSqrt, square));
}

}  // namespace

Id feature_rows(NodeReader& reader, Type type) {
  const Id x = reader.cast(reader.input(0), type);
  return reader.shape(x).rank() == 1   ? reader.expand_dimensions(x, {0})
         : reader.shape(x).rank() == 2 ? x
                                       : reader.reshape(x, {0, -1});
}

PostTransform read_post_transform(const NodeReader& reader) {
  using enum PostTransform;
  if (!reader.has_integer("post_transform")) {
    return read_choice<PostTransform>(reader, "post_transform",
                                      {{"NONE", kNone},
                                       {"SOFTMAX", kSoftmax},
                                       {"LOGISTIC", kLogistic},
                                       {"SOFTMAX_ZERO", kSoftmaxOfNonzero},
                                       {"PROBIT", kProbit}});
  }
  const int64_t number = reader.get_integer("post_transform");
  require(number >= 0 && number <= static_cast<int>(kProbit), "its post_transform is ", number);
  return static_cast<PostTransform>(number);
}

Id transformed(Emitter& emit, Id scores, PostTransform transform) {
  if (transform == PostTransform::kNone) return scores;
  if (transform == PostTransform::kLogistic) return emit.unary(UnaryFunction::kLogistic, scores);
  if (transform == PostTransform::kProbit) return probit(emit, scores);
  if (transform == PostTransform::kSoftmaxOfNonzero) {
    const Id counts =
        emit.greater(emit.unary(UnaryFunction::kAbs, scores), emit.scalar(1e-7, emit.type(scores)));
    scores = emit.select(counts, scores, emit.scalar(-INFINITY, emit.type(scores)));
  }
  return softmax(emit, scores);
}

Classes::Classes(NodeReader& reader, std::string_view numbers)
    : reader_(reader), labels_(reader.get_integers(numbers)) {
  if (const auto names = reader.get_texts("classlabels_strings"); !names.empty()) {
    labels_ = reader.scope().class_indices(names);
    form_ = Form::kClassNames;
  }
  require(!labels_.empty(), "it has no classes");
}

void Classes::give(Id places, Id scores) const {
  reader_.give({reader_.gather(reader_.integers(labels_), places), Type::kS64, form_});
  reader_.give(reader_.cast(transformed(reader_, scores, read_post_transform(reader_)), Type::kF32),
               1, Type::kF32);
}

void Classes::give_binary(Id scores, bool are_chances) const {
  const Id total = reader_.scalar(are_chances ? 1 : 0, reader_.type(scores));
  give_best(reader_.concatenate({reader_.minus(total, scores), scores}, 1));
}

}  // namespace npu::onnx
