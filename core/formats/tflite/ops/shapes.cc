#include "ir/ops/shapes.h"

#include "formats/tflite/operator_reader.h"

namespace npu::tflite {
namespace {

void import_reshape(OperatorReader& reader) {
  const auto* option = reader.options<schema::ReshapeOptions>().shape();
  ir::ValueId shape = reader.optional_input(1);
  const auto is_usable = [&](const ir::Value& sizes) {
    // A computed shape is often declared without a rank.
    const bool is_vector = sizes.shape.rank() == 1 || (!sizes.data && sizes.shape.rank() <= 0);
    return is_vector && (sizes.type == ir::Type::kS32 || option == nullptr);
  };
  if (shape == ir::kAbsent || !is_usable(reader.value(shape))) {
    std::vector<int64_t> sizes = to_integers(option);
    // Old converters wrote a scalar's shape this way.
    if (sizes == std::vector<int64_t>{0}) sizes.clear();
    shape = reader.integers(sizes);
  }
  reader.emit(ir::kReshape, {reader.input(0), shape}, reader.outputs());
}

void import_squeeze(OperatorReader& reader) {
  const std::vector<int64_t> axes = to_integers(reader.options<schema::SqueezeOptions>().axes());
  reader.emit(ir::kSqueeze, {reader.input(0), axes.empty() ? ir::kAbsent : reader.integers(axes)},
              reader.outputs());
}

void import_rank(OperatorReader& reader) {
  const ir::ValueId shape = reader.compute(ir::kShapeOf, {reader.input(0)});
  const ir::ValueId rank = reader.add(ir::make_value(ir::Type::kS32, {1}));
  reader.emit(ir::kShapeOf, {shape}, {rank});
  reader.emit(ir::kSqueeze, {rank}, reader.outputs());
}

}  // namespace

OperatorRows shape_operators() {
  return {
      {"RESHAPE", "any", import_reshape},
      {"SQUEEZE", "any", import_squeeze},
      {"EXPAND_DIMS", "any", import_as<ir::kExpandDimensions>},
      {"BITCAST", "any, but not to pred", import_as<ir::kBitcast>},
      {"SHAPE", "any", import_as<ir::kShapeOf>},
      {"RANK", "any", import_rank},
      {"BROADCAST_ARGS", "s32, s64", import_as<ir::kBroadcastShapes>},
      {"RANGE", "f32, s32, s64", import_as<ir::kRange>},
  };
}

}  // namespace npu::tflite
