#include <numbers>
#include <numeric>

#include "formats/onnx/layers.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/tensor.h"
#include "ir/ops/fourier.h"
#include "ir/ops/indexing.h"
#include "ir/ops/shapes.h"

namespace npu::onnx {
namespace {

// The permutation that exchanges an axis, which only a run may tell, with the last but one.
Id exchange_with_samples(Emitter& emit, Id axis, int rank) {
  Integers table;
  for (int row = 0; row < rank - 1; ++row) {
    Integers order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[row], order[rank - 2]);
    table.insert(table.end(), order.begin(), order.end());
  }
  const Id is_negative = emit.binary(BinaryFunction::kLess, axis, emit.integer(0));
  const Id row = emit.select(is_negative, emit.plus(axis, emit.integer(rank)), axis);
  return emit.gather(emit.reshape(emit.integers(table), {-1, rank}), emit.reshape(row, {}));
}

void import_dft(NodeReader& reader) {
  const Id x = reader.input(0);
  const int rank = reader.rank(x);
  require(rank >= 2, "its input must have at least 2 dimensions, got ", reader.shape(x));
  const Id axis = reader.has_input(2)
                      ? reader.input(2)
                      : reader.integer(reader.get_integer("axis", reader.opset() < 20 ? 1 : -2));
  if (reader.value(axis).data) {
    const Integers known = reader.known_integers(axis, "its axis");
    require(known.size() == 1 && reader.axis(x, known[0]) < rank - 1, "its axis is ", known,
            ", and the last axis holds the parts of a number");
  }
  const Id order = exchange_with_samples(reader, axis, rank);
  const Id y = reader.compute(
      ir::kFourier, {reader.compute(ir::kTranspose, {x, order}), reader.optional_input(1)},
      ir::Fourier{reader.get_flag("inverse"), reader.get_flag("onesided")});
  reader.give(reader.compute(ir::kTranspose, {y, order}));
}

void import_stft(NodeReader& reader) {
  Id signal = reader.input(0);
  // PyTorch leaves out the axis of a real signal's one part.
  if (reader.rank(signal) == 2) signal = reader.expand_dimensions(signal, {2});
  require(reader.rank(signal) == 3, "its signal must have 3 dimensions, got ",
          reader.shape(signal));
  const auto number = [&](Id id) { return reader.reshape(reader.cast(id, Type::kS64), {}); };
  const Id samples = number(reader.dimension(signal, 1));
  const Id length = reader.has_input(3)   ? number(reader.input(3))
                    : reader.has_input(2) ? number(reader.dimension(reader.input(2), 0))
                                          : samples;
  const Id limit = reader.plus(reader.minus(samples, length), reader.integer(1));
  const Id starts = reader.compute(ir::kRange, {reader.integer(0), limit, number(reader.input(1))});
  const Id places = reader.plus(reader.expand_dimensions(starts, {1}), reader.count_up(length));
  Id frames = reader.gather(signal, places, 1);
  if (reader.has_input(2)) {
    const Id sizes = reader.concatenate({reader.reshape(length, {1}), reader.integers({1})});
    frames = reader.times(frames, reader.reshape_to(reader.input(2), sizes));
  }
  reader.give(reader.compute(ir::kFourier, {frames},
                             ir::Fourier{.one_sided = reader.get_flag("onesided", true)}));
}

void give_as_output_datatype(NodeReader& reader, Id x) {
  const Type type = element_type(reader.get_integer("output_datatype", 1));
  reader.give(reader.cast(x, computed_type(type)), 0, type);
}

// The sum of terms[k] * cos(k * angle), as the angle goes once round.
void give_cosine_window(NodeReader& reader, std::initializer_list<double> terms) {
  const auto real = [&](double number) { return reader.scalar(number, Type::kF64); };
  const Id size = reader.cast(reader.input(0), Type::kF64);
  const Id period = reader.get_flag("periodic", true) ? size : reader.minus(size, real(1));
  const Id turns = reader.over(reader.cast(reader.count_up(reader.input(0)), Type::kF64), period);
  Id sum = real(0);
  double angle = 0;
  for (const double term : terms) {
    const Id cosines = reader.unary(UnaryFunction::kCos, reader.times(turns, real(angle)));
    sum = reader.plus(sum, reader.times(cosines, real(term)));
    angle += 2 * std::numbers::pi;
  }
  give_as_output_datatype(reader, sum);
}

void import_blackman_window(NodeReader& reader) { give_cosine_window(reader, {0.42, -0.5, 0.08}); }
void import_hann_window(NodeReader& reader) { give_cosine_window(reader, {0.5, -0.5}); }

void import_hamming_window(NodeReader& reader) {
  if (reader.opset() < 29) return give_cosine_window(reader, {25.0 / 46, -21.0 / 46});
  give_cosine_window(reader, {reader.get_real("alpha", 0.54F), -reader.get_real("beta", 0.46F)});
}

// Each column is a triangle over three bins whose frequencies are evenly spaced in mels.
void import_mel_weights(NodeReader& reader) {
  const auto real = [&](double number) { return reader.scalar(number, Type::kF64); };
  const auto given = [&](size_t input) { return reader.cast(reader.input(input), Type::kF64); };
  const auto counting = [&](Id count) { return reader.cast(reader.count_up(count), Type::kF64); };
  const Id knee = real(700);
  const auto pitch = [&](size_t input) {
    return reader.unary(UnaryFunction::kLog1p, reader.over(given(input), knee));
  };
  const Id count = reader.plus(given(0), real(2));
  const Id step = reader.over(reader.minus(pitch(4), pitch(3)), count);
  const Id pitches = reader.plus(reader.times(counting(count), step), pitch(3));
  const Id hertz = reader.times(reader.unary(UnaryFunction::kExpm1, pitches), knee);
  const Id corners =
      reader.unary(UnaryFunction::kFloor,
                   reader.over(reader.times(hertz, reader.plus(given(1), real(1))), given(2)));

  const auto at_least = [&](Id x, double least) {
    return reader.binary(BinaryFunction::kMaximum, x, real(least));
  };
  const auto whole = [&](Id x) { return reader.cast(x, Type::kS64); };
  const Id rows =
      reader.unary(UnaryFunction::kFloor, reader.plus(reader.over(given(1), real(2)), real(1)));
  const Id peaks = reader.slice(corners, 0, 1, -1);
  const Id lefts = reader.slice(corners, 0, 0, -2);
  const Id rights = reader.slice(corners, 0, 2);
  // Only the bins under each triangle are worked out, which are a small part of the matrix.
  const Id widest = reader.reduce(ReduceFunction::kMax, reader.minus(rights, lefts), {0}, false);
  const Id reach =
      reader.binary(BinaryFunction::kMinimum, at_least(reader.plus(widest, real(1)), 1), rows);
  const Id bins = reader.plus(reader.expand_dimensions(counting(reach), {1}), at_least(lefts, 0));
  const auto slope = [&](Id distances, Id widths) {
    return reader.over(distances, at_least(widths, 1));
  };
  const Id descent = reader.binary(BinaryFunction::kMaximum,
                                   slope(reader.minus(peaks, bins), reader.minus(peaks, lefts)),
                                   slope(reader.minus(bins, peaks), reader.minus(rights, peaks)));
  const Type type = element_type(reader.get_integer("output_datatype", 1));
  const Id weights = reader.cast(at_least(reader.minus(real(1), descent), 0), computed_type(type));

  const Id places = reader.select(
      reader.greater(whole(rows), whole(bins)),
      whole(reader.plus(reader.times(bins, given(0)), counting(given(0)))), reader.integer(-1));
  const Id sizes =
      reader.concatenate({reader.reshape(whole(rows), {1}), reader.reshape(whole(given(0)), {1})});
  const Id zeros = reader.broadcast(reader.scalar(0, reader.type(weights)), sizes);
  const Id filled = reader.compute(
      ir::kScatter, {reader.reshape(zeros, {-1}), reader.expand_dimensions(places, {-1}), weights},
      ir::Scatter{.skips_negative = true});
  reader.give(reader.reshape_to(filled, sizes), 0, type);
}

}  // namespace

OperatorRows signal_operators() {
  return {
      {"BlackmanWindow", "output_datatype periodic", "", import_blackman_window},
      {"DFT", "axis inverse onesided", "", import_dft},
      {"HammingWindow", "alpha beta output_datatype periodic", "", import_hamming_window},
      {"HannWindow", "output_datatype periodic", "", import_hann_window},
      {"MelWeightMatrix", "output_datatype", "", import_mel_weights},
      {"STFT", "onesided", "", import_stft},
  };
}

}  // namespace npu::onnx
