// The operators of StableHLO that converters leave in a .tflite.

#include <algorithm>
#include <bit>
#include <numeric>

#include "formats/lowering/convolution.h"
#include "formats/tflite/operator_reader.h"
#include "ir/ops/indexing.h"
#include "ir/ops/shapes.h"

namespace npu::tflite {
namespace {

using ir::BinaryFunction;
using ir::Combine;

Integers longs(const flatbuffers::Vector<int64_t>* list) {
  require(size_of(list) <= 2 * limits::kRank, "an option has ", size_of(list), " entries");
  // The file need not align them.
  Integers numbers(size_of(list));
  if (list != nullptr)
    copy_bytes(numbers.data(), list->Data(), std::ssize(numbers) * int64_t{sizeof(int64_t)});
  return numbers;
}

// A list that is left out has the same number for each axis.
Integers per_axis(const flatbuffers::Vector<int64_t>* list, int64_t count, int64_t fallback) {
  Integers numbers = longs(list);
  if (numbers.empty()) numbers.assign(count, fallback);
  require(std::ssize(numbers) == count, "an option is ", numbers, ", and needs ", count,
          " entries");
  return numbers;
}

// Reads a subgraph of two scalars, which either combines them by one operator or gives the second.
Combine read_combiner(const OperatorReader& reader, int64_t index) {
  const schema::Model& model = reader.subgraph().file().model();
  const schema::Subgraph& body = entry(model.subgraphs(), index, "subgraph");
  const Integers inputs = to_integers(body.inputs());
  require(inputs.size() == 2, "its subgraph takes ", counted(inputs.size(), "input"));
  if (size_of(body.operators()) == 0 && to_integers(body.outputs()) == Integers{inputs[1]})
    return Combine::kReplace;
  require_support(size_of(body.operators()) == 1, "its subgraph has ",
                  counted(size_of(body.operators()), "operator"));
  const schema::Operator& op = entry(body.operators(), 0, "operator");
  const Integers read = to_integers(op.inputs());
  const auto* sum = op.options_as_AddOptions();
  const auto* product = op.options_as_MulOptions();
  require_support(std::ranges::is_permutation(read, inputs) &&
                      to_integers(op.outputs()) == to_integers(body.outputs()) &&
                      (sum == nullptr || sum->activation() == schema::Fused::NONE) &&
                      (product == nullptr || product->activation() == schema::Fused::NONE),
                  "its subgraph does more than combine its inputs");
  switch (builtin_of(entry(model.codes(), op.code_index(), "code"))) {
    using enum schema::Builtin;
    case ADD:
    case STABLEHLO_ADD:
      return Combine::kAdd;
    case MUL:
    case STABLEHLO_MULTIPLY:
      return Combine::kMultiply;
    case MAXIMUM:
    case STABLEHLO_MAXIMUM:
    case LOGICAL_OR:
      return Combine::kMaximum;
    case MINIMUM:
    case STABLEHLO_MINIMUM:
    case LOGICAL_AND:
      return Combine::kMinimum;
    default:
      fail(ErrorKind::kUnsupported, "its subgraph is not a sum, a product, a maximum or a minimum");
  }
}

void require_plain(const OperatorReader& reader, Combine combine) {
  require_support(!reader.value(reader.input(0)).is_quantized() ||
                      (combine != Combine::kAdd && combine != Combine::kMultiply),
                  "it computes on quantized values");
}

Id spaced_out(Emitter& emit, Id x, const Integers& steps, const Integers& before,
              const Integers& after, Id fill) {
  const auto all_are = [](const Integers& numbers, int64_t number) {
    return std::ranges::count(numbers, number) == std::ssize(numbers);
  };
  if (!all_are(steps, 1)) x = emit.compute(ir::kDilate, {x, emit.integers(steps), fill});
  return all_are(before, 0) && all_are(after, 0)
             ? x
             : emit.pad_or_crop(x, emit.integers(before), emit.integers(after), fill);
}

void import_interior_pad(OperatorReader& reader) {
  const auto& options = reader.more_options<schema::InteriorPadOptions>();
  reader.lower([&](Emitter& emit, const Ids& in) -> Ids {
    const int rank = emit.rank(operand_at(in, 0));
    Integers steps = per_axis(options.between(), rank, 0);
    for (int64_t& step : steps) step = ir::checked_size(step, "its interior padding") + 1;
    return {spaced_out(emit, in[0], steps, per_axis(options.before(), rank, 0),
                       per_axis(options.after(), rank, 0), operand_at(in, 1))};
  });
}

Integers axis_order(int64_t first, const flatbuffers::Vector<int64_t>* space, int64_t last,
                    int64_t count) {
  Integers order = longs(space);
  order.insert(order.begin(), first);
  order.push_back(last);
  Integers axes(count + 2);
  std::iota(axes.begin(), axes.end(), 0);
  require(std::ranges::is_permutation(order, axes), "its axes are ", order, ", for ", count + 2,
          " dimensions");
  return order;
}

// Each operand may have its axes in any order. Dilating the input makes it a transposed
// convolution.
void import_general_convolution(OperatorReader& reader) {
  const auto& options = reader.more_options<schema::GeneralConvOptions>();
  const int64_t axes = size_of(options.input_space_axes());
  require_support(axes >= 1 && axes <= 3, "it convolves in ", axes, " dimensions");
  require_support(options.batch_groups() == 1, "its batch has ", options.batch_groups(), " groups");
  require(options.groups() >= 1 && options.groups() <= limits::kElements, "it has ",
          options.groups(), " groups");
  reader.lower([&](Emitter& emit, const Ids& in) -> Ids {
    require_support(ir::is_float(emit.type(operand_at(in, 0))) &&
                        emit.type(operand_at(in, 1)) == emit.type(in[0]),
                    "its operands are ", emit.type(in[0]), " and ", emit.type(operand_at(in, 1)));
    const Id x =
        emit.transpose(in[0], axis_order(options.input_batch_axis(), options.input_space_axes(),
                                         options.input_channel_axis(), axes));
    Id weights =
        emit.transpose(in[1], axis_order(options.filter_output_axis(), options.filter_space_axes(),
                                         options.filter_input_axis(), axes));
    const Integers strides = per_axis(options.strides(), axes, 1);
    const Integers dilations = per_axis(options.dilations(), axes, 1);
    const Integers spacings = per_axis(options.input_dilations(), axes, 1);
    const Integers padding = per_axis(options.padding(), 2 * axes, 0);
    const Integers reversals = to_integers(options.reversals());
    Integers steps(axes + 2, 1);
    Integers before(axes + 2, 0);
    Integers after = before;
    std::vector<ir::Slide> slides;
    for (int64_t axis = 0; axis < axes; ++axis) {
      slides.push_back({.stride = strides[axis],
                        .dilation = dilations[axis],
                        .pad_before = std::max<int64_t>(padding[2 * axis], 0),
                        .pad_after = std::max<int64_t>(padding[2 * axis + 1], 0)});
      steps[axis + 1] = spacings[axis];
      before[axis + 1] = std::min<int64_t>(padding[2 * axis], 0);
      after[axis + 1] = std::min<int64_t>(padding[2 * axis + 1], 0);
      if (axis < std::ssize(reversals) && reversals[axis] != 0)
        weights = emit.compute(ir::kReverse, {weights, emit.integers({axis + 1})});
    }
    const Id spaced = spaced_out(emit, x, steps, before, after, emit.scalar(0, emit.type(x)));
    const Id y =
        slide_over(emit, ir::kConvolution,
                   {spaced, weights, ir::kAbsent, {.expected_groups = options.groups()}}, slides);
    const Integers places = axis_order(options.output_batch_axis(), options.output_space_axes(),
                                       options.output_channel_axis(), axes);
    Integers order(axes + 2);
    for (int64_t axis = 0; axis < axes + 2; ++axis) order[places[axis]] = axis;
    return {emit.transpose(y, order)};
  });
}

// A box of cells is reduced one axis at a time, and then with the initial value.
Id reduce_windows(Emitter& emit, Id x, Id initial, Combine combine, const Integers& sizes,
                  const Integers& strides, const Integers& dilations) {
  require_support(combine != Combine::kReplace, "its subgraph combines nothing");
  require(strides.size() == sizes.size() && dilations.size() == sizes.size(),
          "its sizes, strides and dilations differ in length");
  using enum ir::ReduceFunction;
  constexpr std::pair<ir::ReduceFunction, BinaryFunction> kFunctions[] = {
      {kSum, BinaryFunction::kAdd},
      {kProduct, BinaryFunction::kMultiply},
      {kMax, BinaryFunction::kMaximum},
      {kMin, BinaryFunction::kMinimum}};
  const auto [reduction, binary] =
      kFunctions[static_cast<int>(combine) - static_cast<int>(Combine::kAdd)];
  const ir::Type type = emit.type(x);
  const auto as_number = [&](Id id) {
    return ir::is_float(type) || ir::bit_width(type) > 16 ? id : emit.cast(id, ir::Type::kS32);
  };
  x = as_number(x);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1 && strides[axis] == 1) continue;
    x = emit.compute(ir::kWindowReduce, {x, emit.integer(static_cast<int64_t>(axis))},
                     ir::WindowReduce{reduction, sizes[axis], strides[axis], dilations[axis]});
  }
  return emit.cast(emit.binary(binary, x, emit.reshape(as_number(initial), {})), type);
}

void import_padded_windows(OperatorReader& reader) {
  const auto& options = reader.more_options<schema::WindowOptions>();
  const Combine combine = read_combiner(reader, options.subgraph());
  require_plain(reader, combine);
  reader.lower([&](Emitter& emit, const Ids& in) -> Ids {
    const Integers sizes = longs(options.sizes());
    const int64_t rank = std::ssize(sizes);
    Integers margins[2];
    for (int side = 0; const int64_t amount : per_axis(options.padding(), 2 * rank, 0))
      margins[side++ % 2].push_back(amount);
    const Id x = spaced_out(emit, operand_at(in, 0), per_axis(options.input_dilations(), rank, 1),
                            margins[0], margins[1], operand_at(in, 1));
    return {reduce_windows(emit, x, in[1], combine, sizes, per_axis(options.strides(), rank, 1),
                           per_axis(options.dilations(), rank, 1))};
  });
}

void import_plain_windows(OperatorReader& reader) {
  const auto function =
      static_cast<int>(reader.more_options<schema::PlainWindowOptions>().function());
  constexpr Combine kCombines[] = {Combine::kAdd,     Combine::kMultiply, Combine::kMinimum,
                                   Combine::kMaximum, Combine::kMinimum,  Combine::kMaximum};
  require_support(function >= 1 && function <= std::ssize(kCombines), "its function is number ",
                  function);
  require_plain(reader, kCombines[function - 1]);
  reader.lower([&](Emitter& emit, const Ids& in) -> Ids {
    const auto list = [&](size_t input) {
      return emit.known_integers(operand_at(in, input), "its window");
    };
    return {reduce_windows(emit, operand_at(in, 0), operand_at(in, 1), kCombines[function - 1],
                           list(2), list(3), list(4))};
  });
}

// Each index vector is the start of a window of x. The windows are laid out with their own axes at
// `window_axes`, less those that are dropped. This gives the place in flattened x of each of their
// cells. With `clamps`, a window is moved until it fits. Without, a cell that is outside has the
// place -1.
template <class Options>
Id window_places(Emitter& emit, const Options& options, Id x, Id indices,
                 FunctionRef<Id(int axis, int64_t laid_at)> window_size, bool clamps) {
  const int rank = emit.rank(x);
  const Integers window_axes = longs(options.window_axes());
  const Integers dropped = longs(options.dropped_axes());
  const Integers indexed = longs(options.indexed_axes());
  indices = emit.cast(indices, ir::Type::kS64);
  if (options.index_axis() == emit.rank(indices)) indices = emit.expand_dimensions(indices, {-1});
  const int index_axis = emit.axis(indices, options.index_axis());
  const int64_t result_rank = emit.rank(indices) - 1 + std::ssize(window_axes);
  require(
      !indexed.empty() &&
          std::popcount(ir::axis_mask(emit.shape(x), dropped)) + std::ssize(window_axes) == rank &&
          ir::axis_mask(emit.shape(x), indexed) != 0 && std::ranges::min(indexed) >= 0 &&
          (dropped.empty() || std::ranges::min(dropped) >= 0) &&
          std::ranges::all_of(window_axes,
                              [&](int64_t axis) { return axis >= 0 && axis < result_rank; }),
      "its axes do not fit its operands");
  const Id zero = emit.integer(0);
  Id places = zero;
  Id is_outside = emit.scalar(0, ir::Type::kPred);
  auto laid_at = window_axes.begin();
  for (int axis = 0; axis < rank; ++axis) {
    const Id length = emit.reshape(emit.dimension(x, axis), {});
    const bool is_dropped = std::ranges::count(dropped, axis) > 0;
    const Id size = is_dropped ? emit.integer(1) : window_size(axis, *laid_at);
    Id cells = zero;
    if (const auto entry = std::ranges::find(indexed, axis); entry != indexed.end()) {
      cells = emit.expand_dimensions(
          emit.gather(indices, emit.integer(entry - indexed.begin()), index_axis), window_axes);
    }
    if (clamps)
      cells =
          emit.binary(BinaryFunction::kMaximum,
                      emit.binary(BinaryFunction::kMinimum, cells, emit.minus(length, size)), zero);
    if (!is_dropped) {
      Integers along(result_rank, 1);
      along[*laid_at++] = -1;
      cells = emit.plus(cells, emit.reshape(emit.count_up(size), along));
    }
    places = emit.plus(emit.times(places, length), cells);
    is_outside =
        emit.binary(BinaryFunction::kOr, is_outside,
                    emit.binary(BinaryFunction::kOr, emit.greater(zero, cells),
                                emit.binary(BinaryFunction::kGreaterEqual, cells, length)));
  }
  return emit.select(is_outside, emit.integer(-1), places);
}

void import_window_gather(OperatorReader& reader) {
  const auto& options = reader.more_options<schema::WindowGatherOptions>();
  reader.lower([&](Emitter& emit, const Ids& in) -> Ids {
    const Id x = operand_at(in, 0);
    const Integers sizes = per_axis(options.sizes(), emit.rank(x), 1);
    const auto size = [&](int axis, int64_t /*laid_at*/) { return emit.integer(sizes[axis]); };
    return {emit.gather(emit.reshape(x, {-1}),
                        window_places(emit, options, x, operand_at(in, 1), size, true))};
  });
}

void import_window_scatter(OperatorReader& reader) {
  const auto& options = reader.more_options<schema::ScatterOptions>();
  const Combine combine = read_combiner(reader, options.subgraph());
  require_plain(reader, combine);
  reader.lower([&](Emitter& emit, const Ids& in) -> Ids {
    const Id x = operand_at(in, 0);
    const Id updates = operand_at(in, 2);
    const auto size = [&](int /*axis*/, int64_t laid_at) {
      return emit.dimension(updates, laid_at);
    };
    const Id places = emit.expand_dimensions(
        window_places(emit, options, x, operand_at(in, 1), size, false), {-1});
    return {emit.reshape_to(emit.compute(ir::kScatter, {emit.reshape(x, {-1}), places, updates},
                                         ir::Scatter{.combine = combine, .skips_negative = true}),
                            emit.shape_of(x))};
  });
}

}  // namespace

OperatorRows stablehlo_operators() {
  const char* const combined = "floats, integers; sums, products, maxima and minima";
  return {
      {"REDUCE_WINDOW", combined, import_plain_windows},
      {"STABLEHLO_CONVOLUTION", "floats; 1 to 3 dimensions", import_general_convolution},
      {"STABLEHLO_GATHER", "any", import_window_gather},
      {"STABLEHLO_PAD", "any", import_interior_pad},
      {"STABLEHLO_REDUCE_WINDOW", combined, import_padded_windows},
      {"STABLEHLO_SCATTER", combined, import_window_scatter},
  };
}

}  // namespace npu::tflite
