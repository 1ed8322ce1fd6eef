// Linear models and support vector machines.

#include "formats/onnx/classical.h"

#include <algorithm>
#include <numeric>

#include "formats/onnx/choice.h"
#include "formats/onnx/operators.h"
#include "ir/ops/classical.h"
#include "ir/ops/linear.h"

namespace npu::onnx {
namespace {

Id matrix_of(NodeReader& reader, std::string_view name, int64_t rows) {
  const std::vector<float> numbers = reader.get_reals(name);
  require(rows > 0 && !numbers.empty(), "it has no ", name);
  return reader.reals(numbers, {rows, std::ssize(numbers) / rows});
}

// The weights are [out, in].
Id weighted(Emitter& emit, Id x, Id weights, Id bias = ir::kAbsent) {
  return emit.compute(ir::kFullyConnected, {x, weights, bias}, ir::Linear{.keep_dimensions = true});
}

Id linear_scores(NodeReader& reader, int64_t count) {
  const std::vector<float> intercepts = reader.get_reals("intercepts");
  return weighted(reader, feature_rows(reader), matrix_of(reader, "coefficients", count),
                  intercepts.empty() ? ir::kAbsent : reader.reals(intercepts, {count}));
}

void import_linear_regressor(NodeReader& reader) {
  reader.give(transformed(reader, linear_scores(reader, reader.get_integer("targets", 1)),
                          read_post_transform(reader)),
              0, Type::kF32);
}

void import_linear_classifier(NodeReader& reader) {
  const Classes classes(reader, "classlabels_ints");
  if (classes.count() == 2 && reader.get_reals("intercepts").size() == 1)
    return classes.give_binary(linear_scores(reader, 1), false);
  classes.give_best(linear_scores(reader, classes.count()));
}

// Gives the kernel of each row and each support vector.
Id kernel_values(NodeReader& reader, int64_t count) {
  enum class Kernel { kLinear, kPolynomial, kRadial, kSigmoid };
  const auto kernel = read_choice<Kernel>(reader, "kernel_type",
                                          {{"LINEAR", Kernel::kLinear},
                                           {"POLY", Kernel::kPolynomial},
                                           {"RBF", Kernel::kRadial},
                                           {"SIGMOID", Kernel::kSigmoid}});
  Id x = feature_rows(reader);
  Id vectors = matrix_of(reader, "support_vectors", count);
  if (kernel == Kernel::kLinear) return weighted(reader, x, vectors);
  const std::vector<float> parameters = reader.get_reals("kernel_params");
  require(parameters.size() == 3, "its kernel_params are not gamma, coef0 and degree");
  const Id gamma = reader.scalar(parameters[0]);
  if (kernel != Kernel::kRadial) {
    const Id line = reader.plus(reader.times(weighted(reader, x, vectors), gamma),
                                reader.scalar(parameters[1]));
    return kernel == Kernel::kSigmoid
               ? reader.unary(UnaryFunction::kTanh, line)
               : reader.binary(BinaryFunction::kPower, line, reader.scalar(parameters[2]));
  }
  // Distances come from products, which would lose them if the data lay far from the origin.
  const Id centre = reader.reduce(ReduceFunction::kMean, vectors, {0}, true);
  x = reader.minus(x, centre);
  vectors = reader.minus(vectors, centre);
  const auto scaled_squares = [&](Id rows, bool keeps) {
    return reader.times(reader.reduce(ReduceFunction::kSum, reader.times(rows, rows), {1}, keeps),
                        reader.scalar(-parameters[0]));
  };
  const Id products = weighted(reader, x, reader.times(vectors, reader.scalar(2.0 * parameters[0])),
                               scaled_squares(vectors, false));
  return reader.unary(UnaryFunction::kExp, reader.plus(products, scaled_squares(x, true)));
}

Id first_rho(NodeReader& reader) {
  const std::vector<float> rho = reader.get_reals("rho");
  require(!rho.empty(), "it has no rho");
  return reader.scalar(rho[0]);
}

void import_svm_regressor(NodeReader& reader) {
  const int64_t count = reader.get_integer("n_supports", 0);
  Id y =
      reader.plus(weighted(reader, count > 0 ? kernel_values(reader, count) : feature_rows(reader),
                           matrix_of(reader, "coefficients", 1)),
                  first_rho(reader));
  if (reader.get_flag("one_class"))
    y = reader.select(reader.greater(y, reader.scalar(0)), reader.scalar(1), reader.scalar(-1));
  reader.give(transformed(reader, y, read_post_transform(reader)), 0, Type::kF32);
}

// There is a machine for each pair of classes i < j, in that order. These are [classes, classes],
// and give the pair's number and 1 where i < j, -1 where i > j, and 0 on the diagonal.
struct Pairs {
  explicit Pairs(int64_t classes) : numbers(classes * classes), signs(classes * classes) {
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j) {
        numbers[i * classes + j] = numbers[j * classes + i] = std::ssize(firsts);
        signs[i * classes + j] = 1;
        signs[j * classes + i] = -1;
        firsts.push_back(i * (classes - 1) + j - 1);
        seconds.push_back(j * (classes - 1) + i);
      }
    }
  }

  Integers numbers;
  std::vector<float> signs;
  // Each class's vectors have a sum against each other class. These are the two that make up a
  // pair's score.
  Integers firsts;
  Integers seconds;
};

void import_svm_classifier(NodeReader& reader) {
  constexpr int64_t kMostClasses = 1024;
  const Classes classes(reader, "classlabels_ints");
  const int64_t count = classes.count();
  const Integers sizes = reader.get_integers("vectors_per_class");
  if (sizes.empty())
    return classes.give_best(reader.plus(
        weighted(reader, feature_rows(reader), matrix_of(reader, "coefficients", count)),
        first_rho(reader)));
  require(count >= 2 && std::ssize(sizes) == count && std::ranges::min(sizes) >= 0 &&
              std::ranges::max(sizes) <= INT32_MAX,
          "its vectors_per_class do not fit its ", count, " classes");
  require_support(count <= kMostClasses, "it has more than ", kMostClasses, " classes");
  const Id kernels = kernel_values(reader, std::reduce(sizes.begin(), sizes.end()));
  const auto by_class = [&](Id x) {
    return reader.compute_all(ir::kSplit, {x, reader.integer(1), reader.integers(sizes)}, {},
                              std::vector<ir::Value>(count));
  };
  Ids sums = by_class(kernels);
  const Ids coefficients = by_class(matrix_of(reader, "coefficients", count - 1));
  for (int64_t each = 0; each < count; ++each)
    sums[each] = reader.matmul(sums[each], coefficients[each], false, true);

  const Pairs pairs(count);
  const auto per_pair = [&](const char* name) {
    return reader.reals(reader.get_reals(name), {std::ssize(pairs.firsts)});
  };
  const Id all = reader.concatenate(sums, 1);
  const Id scores = reader.plus(reader.plus(reader.gather(all, reader.integers(pairs.firsts), 1),
                                            reader.gather(all, reader.integers(pairs.seconds), 1)),
                                per_pair("rho"));
  // From the chance of each pair's first class, to that of each class against each other.
  const auto against_each = [&](Id chances) {
    const Id leads =
        reader.gather(reader.minus(chances, reader.scalar(0.5)),
                      reader.reshape(reader.integers(pairs.numbers), {count, count}), 1);
    return reader.plus(reader.times(leads, reader.reals(pairs.signs, {count, count})),
                       reader.scalar(0.5));
  };
  const Id wins = against_each(reader.cast(reader.greater(scores, reader.scalar(0)), Type::kF32));
  const Id best = reader.arg_max(reader.reduce(ReduceFunction::kSum, wins, {2}, false), 1);
  if (reader.get_reals("prob_a").empty()) {
    return classes.give(
        best, count > 2
                  ? scores
                  : reader.concatenate({reader.unary(UnaryFunction::kNegate, scores), scores}, 1));
  }
  const Id logits =
      reader.unary(UnaryFunction::kNegate,
                   reader.plus(reader.times(scores, per_pair("prob_a")), per_pair("prob_b")));
  const Id chances =
      reader.clamp(reader.unary(UnaryFunction::kLogistic, logits), {1e-7F, 1 - 1e-7F});
  classes.give(best, reader.compute(ir::kCouplePairs, {against_each(chances)}));
}

}  // namespace

OperatorRows classical_operators() {
  return {
      {"ai.onnx.ml.LinearClassifier",
       "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
       "", import_linear_classifier},
      {"ai.onnx.ml.LinearRegressor", "coefficients intercepts post_transform targets", "",
       import_linear_regressor},
      {"ai.onnx.ml.SVMClassifier",
       "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform "
       "prob_a prob_b rho support_vectors vectors_per_class",
       "", import_svm_classifier},
      {"ai.onnx.ml.SVMRegressor",
       "coefficients kernel_params kernel_type n_supports one_class post_transform rho "
       "support_vectors",
       "", import_svm_regressor},
  };
}

}  // namespace npu::onnx
