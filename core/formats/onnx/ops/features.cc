// The operators of ai.onnx.ml that prepare features, and ZipMap.

#include "formats/onnx/choice.h"
#include "formats/onnx/classical.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/scope.h"
#include "ir/ops/control.h"
#include "ir/ops/indexing.h"

namespace npu::onnx {
namespace {

// A list of one is for every feature.
Id per_feature(Emitter& emit, Id list) {
  return emit.shape(list).elements() == 1 ? emit.reshape(list, {}) : list;
}

// NaN matches NaN.
Id matches(Emitter& emit, Id x, Id keys) {
  keys = emit.cast(keys, emit.type(x));
  if (!ir::is_float(emit.type(x))) return emit.equal(x, keys);
  const auto is_nan = [&](Id id) { return emit.binary(BinaryFunction::kNotEqual, id, id); };
  return emit.binary(BinaryFunction::kOr, emit.equal(x, keys),
                     emit.binary(BinaryFunction::kAnd, is_nan(x), is_nan(keys)));
}

void import_scaler(NodeReader& reader) {
  Id x = reader.cast(reader.input(0),
                     reader.type(reader.input(0)) == Type::kF64 ? Type::kF64 : Type::kF32);
  for (const auto& [name, function] :
       {std::pair("offset", BinaryFunction::kSubtract), {"scale", BinaryFunction::kMultiply}}) {
    const std::vector<float> numbers = reader.get_reals(name);
    if (!numbers.empty())
      x = reader.binary(function, x,
                        reader.cast(per_feature(reader, reader.reals(numbers)), reader.type(x)));
  }
  reader.give(reader.cast(x, Type::kF32), 0, Type::kF32);
}

void import_normalizer(NodeReader& reader) {
  const Id x = reader.cast(reader.input(0), Type::kF32);
  const int power = read_choice<int>(reader, "norm", {{"MAX", 0}, {"L1", 1}, {"L2", 2}});
  const Id terms =
      power == 0 ? x : reader.unary(power == 1 ? UnaryFunction::kAbs : UnaryFunction::kSquare, x);
  Id norm =
      reader.reduce(power == 0 ? ReduceFunction::kMax : ReduceFunction::kSum, terms, {-1}, true);
  if (power == 2) norm = reader.unary(UnaryFunction::kSqrt, norm);
  reader.give(
      reader.over(x, reader.select(reader.equal(norm, reader.scalar(0)), reader.scalar(1), norm)),
      0, Type::kF32);
}

void import_binarizer(NodeReader& reader) {
  const Id x = reader.input(0);
  const Id real = ir::is_float(reader.type(x)) ? x : reader.cast(x, Type::kF64);
  reader.give(reader.cast(
      reader.greater(real, reader.scalar(reader.get_real("threshold", 0.0F), reader.type(real))),
      reader.type(x)));
}

void import_imputer(NodeReader& reader) {
  const Id x = reader.input(0);
  const bool is_real = ir::is_float(reader.type(x));
  const Id values = is_real ? reader.reals(reader.get_reals("imputed_value_floats"))
                            : reader.integers(reader.get_integers("imputed_value_int64s"));
  const Id missing = is_real ? reader.scalar(reader.get_real("replaced_value_float", 0.0F))
                             : reader.integer(reader.get_integer("replaced_value_int64", 0));
  require(reader.shape(values).elements() > 0, "it has no values for an input of ", reader.type(x));
  reader.give(reader.select(matches(reader, x, missing),
                            reader.cast(per_feature(reader, values), reader.type(x)), x));
}

void import_one_hot_encoder(NodeReader& reader) {
  require_support(reader.get_texts("cats_strings").empty(), "its categories are strings");
  const Id x = reader.expand_dimensions(reader.cast(reader.input(0), Type::kS64), {-1});
  Id hot =
      reader.cast(reader.equal(x, reader.integers(reader.get_integers("cats_int64s"))), Type::kF32);
  if (!reader.get_flag("zeros", true)) {
    const Id are_known =
        reader.cast(reader.reduce(ReduceFunction::kMax, hot, {-1}, false), Type::kPred);
    hot = reader.compute(
        ir::kGuard,
        {reader.reduce(ReduceFunction::kMin, reader.reshape(are_known, {-1}), {0}, false), hot},
        ir::Guard{true, "a value is in none of its categories"});
  }
  reader.give(hot, 0, Type::kF32);
}

// `side` is "keys" or "values".
Id listed_numbers(NodeReader& reader, std::string_view side) {
  if (reader.has(cat(side, "_tensor"))) return reader.get_tensor(cat(side, "_tensor")).id;
  require_support(reader.get_texts(cat(side, "_strings")).empty(), "its ", side, " are strings");
  const std::vector<float> reals = reader.get_reals(cat(side, "_floats"));
  return reals.empty() ? reader.integers(reader.get_integers(cat(side, "_int64s")))
                       : reader.reals(reals);
}

// A binary search for the first of some falling keys that is not above x, or else the last. NaN is
// above every number.
Id search_falling(Emitter& emit, Id keys, int64_t count, Id x) {
  Id places = emit.integer(0);
  for (; count > 1; count -= count / 2) {
    const Id key = emit.gather(keys, emit.plus(places, emit.integer(count / 2 - 1)));
    Id is_above = emit.greater(key, x);
    if (ir::is_float(emit.type(x))) {
      is_above = emit.select(emit.equal(key, key), is_above, emit.equal(x, x));
    }
    places = emit.select(is_above, emit.plus(places, emit.integer(count / 2)), places);
  }
  return places;
}

void import_label_encoder(NodeReader& reader) {
  const Id keys = listed_numbers(reader, "keys");
  const std::vector<std::string_view> names = reader.get_texts("values_strings");
  const Id values = names.empty() ? listed_numbers(reader, "values")
                                  : reader.integers(reader.scope().class_indices(names));
  require(reader.shape(keys) == reader.shape(values) && reader.shape(keys).elements() > 0,
          "it has ", reader.shape(keys), " keys and ", reader.shape(values), " values");
  // A default name is no class, so it has no index.
  const Id fallback =
      !names.empty()                 ? reader.integer(-1)
      : reader.has("default_tensor") ? reader.reshape(reader.get_tensor("default_tensor").id, {})
      : ir::is_float(reader.type(values)) ? reader.scalar(reader.get_real("default_float", -0.0F))
                                          : reader.integer(reader.get_integer("default_int64", -1));
  // Of equal keys the last counts.
  const auto backward = [&](Id list) {
    return reader.compute(ir::kReverse, {list, reader.integers({0})});
  };
  const Id x = ir::is_float(reader.type(reader.input(0)))
                   ? reader.input(0)
                   : reader.cast(reader.input(0), Type::kS64);
  const int64_t count = reader.shape(keys).elements();
  const Ids sorted = reader.compute_all(
      ir::kTopK, {reader.cast(backward(keys), reader.type(x)), reader.integer(count)}, ir::TopK{},
      {{}, {}});
  const Id places = search_falling(reader, sorted[0], count, x);
  const Id y = reader.select(matches(reader, x, reader.gather(sorted[0], places)),
                             reader.gather(reader.gather(backward(values), sorted[1]), places),
                             reader.cast(fallback, reader.type(values)));
  reader.give({y, reader.type(y), names.empty() ? Form::kTensor : Form::kClassNames});
}

void import_feature_extractor(NodeReader& reader) {
  const Id x = reader.input(0);
  const Id picked = reader.gather(x, reader.reshape(reader.input(1), {-1}), -1);
  reader.give(reader.rank(x) == 1 ? reader.expand_dimensions(picked, {0}) : picked);
}

// Each input is cut, or padded with zeros, to its stated width.
void import_feature_vectorizer(NodeReader& reader) {
  const Integers widths = reader.get_integers("inputdimensions");
  require(widths.size() == reader.input_count(), "its inputdimensions are ", widths, " for ",
          counted(reader.input_count(), "input"));
  Ids parts;
  for (const Id input : reader.inputs()) {
    const Id x = reader.reshape(reader.cast(input, Type::kF32),
                                reader.rank(input) == 1 ? Integers{1, -1} : Integers{0, -1});
    const Id lack = reader.minus(reader.integer(widths[parts.size()]), reader.dimension(x, 1));
    parts.push_back(reader.pad_or_crop(x, reader.integers({0, 0}),
                                       reader.concatenate({reader.integers({0}), lack})));
  }
  reader.give(reader.concatenate(parts, 1), 0, Type::kF32);
}

void import_zip_map(NodeReader& reader) { reader.give(feature_rows(reader)); }

void import_distances(NodeReader& reader) {
  const bool takes_root =
      read_choice<bool>(reader, "metric", {{"sqeuclidean", false}, {"euclidean", true}});
  const Id squares = reader.binary(BinaryFunction::kSquaredDifference,
                                   reader.expand_dimensions(reader.input(0), {1}), reader.input(1));
  const Id sums = reader.reduce(ReduceFunction::kSum, squares, {2}, false);
  reader.give(takes_root ? reader.unary(UnaryFunction::kSqrt, sums) : sums);
}

}  // namespace

OperatorRows feature_operators() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", "", "", import_feature_extractor},
      {"ai.onnx.ml.Binarizer", "threshold", "", import_binarizer},
      {"ai.onnx.ml.FeatureVectorizer", "inputdimensions", "", import_feature_vectorizer},
      {"ai.onnx.ml.Imputer",
       "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64", "",
       import_imputer},
      {"ai.onnx.ml.LabelEncoder",
       "default_float default_int64 default_string default_tensor keys_floats keys_int64s "
       "keys_strings keys_tensor values_floats values_int64s values_strings values_tensor",
       "Keys are numbers", import_label_encoder},
      {"ai.onnx.ml.Normalizer", "norm", "", import_normalizer},
      {"ai.onnx.ml.OneHotEncoder", "cats_int64s cats_strings zeros", "Categories are numbers",
       import_one_hot_encoder},
      {"ai.onnx.ml.Scaler", "offset scale", "", import_scaler},
      {"ai.onnx.ml.ZipMap", "classlabels_int64s classlabels_strings",
       "Gives its input, a tensor with a column for each class", import_zip_map},
      {"com.microsoft.CDist", "metric", "", import_distances},
  };
}

}  // namespace npu::onnx
