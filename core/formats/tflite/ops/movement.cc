#include "ir/ops/movement.h"

#include "formats/tflite/operator_reader.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"

namespace npu::tflite {
namespace {

void import_concatenation(OperatorReader& reader) {
  const auto& options = reader.options<schema::ConcatenationOptions>();
  require_support(options.activation() == schema::Fused::NONE, "it has a fused activation");
  reader.emit(ir::kConcatenate, ir::Concatenate{options.axis()});
}

void import_pack(OperatorReader& reader) {
  const int64_t axis = reader.options<schema::PackOptions>().axis();
  const ir::ValueId axes = reader.integer(axis);
  std::vector<ir::ValueId> parts;
  for (size_t index = 0; index < reader.inputs().size(); ++index) {
    parts.push_back(reader.compute(ir::kExpandDimensions, {reader.input(index), axes}));
  }
  reader.emit(ir::kConcatenate, parts, reader.outputs(), ir::Concatenate{axis});
}

void import_unpack(OperatorReader& reader) {
  const ir::ValueId axis = reader.integer(reader.options<schema::UnpackOptions>().axis());
  std::vector<ir::ValueId> parts(reader.outputs().size());
  for (ir::ValueId& part : parts) part = reader.add({});
  reader.emit(ir::kSplit, {reader.input(0), axis}, parts);
  for (size_t index = 0; index < parts.size(); ++index) {
    reader.emit(ir::kSqueeze, {parts[index], axis}, {reader.output(index)});
  }
}

void import_split(OperatorReader& reader) {
  reader.emit(ir::kSplit, {reader.input(1), reader.input(0)}, reader.outputs());
}

void import_split_by_sizes(OperatorReader& reader) {
  reader.emit(ir::kSplit, {reader.input(0), reader.input(2), reader.input(1)}, reader.outputs());
}

void import_pad(OperatorReader& reader) { reader.emit(ir::kPad, ir::Pad{}); }

void import_mirror_pad(OperatorReader& reader) {
  const bool repeats_edge = reader.options<schema::MirrorPadOptions>().repeats_edge();
  reader.emit(ir::kPad, {reader.input(0), reader.input(1)}, reader.outputs(),
              ir::Pad{repeats_edge ? ir::PadMode::kMirrorWithEdge : ir::PadMode::kMirror});
}

void import_slice(OperatorReader& reader) {
  reader.emit(ir::kSlice, ir::Slice{ir::Slice::Bounds::kSizes});
}

void import_strided_slice(OperatorReader& reader) {
  const auto& options = reader.options<schema::StridedSliceOptions>();
  reader.emit(ir::kSlice, ir::Slice{.no_begin = static_cast<uint32_t>(options.begin_mask()),
                                    .no_end = static_cast<uint32_t>(options.end_mask()),
                                    .ellipsis = static_cast<uint32_t>(options.ellipsis_mask()),
                                    .new_axis = static_cast<uint32_t>(options.new_axis_mask()),
                                    .single = static_cast<uint32_t>(options.shrink_mask()),
                                    .end_is_offset = options.end_is_offset()});
}

void import_fill(OperatorReader& reader) {
  reader.emit(ir::kBroadcast, {reader.input(1), reader.input(0)}, reader.outputs());
}

void import_zeros_like(OperatorReader& reader) {
  const ir::Value& output = reader.value(reader.output());
  const ir::Value scalar = ir::make_value(output.type, {}, output.quantization);
  ir::check_value(scalar);
  const ir::ValueId zero = reader.add(ir::zeros_like(scalar));
  reader.emit(ir::kBroadcast, {zero, reader.compute(ir::kShapeOf, {reader.input(0)})},
              reader.outputs());
}

template <const ir::Op& kOp, class Options>
void import_blocks(OperatorReader& reader) {
  reader.emit(kOp, ir::Blocks{reader.options<Options>().block()});
}

// The file gives margins for the axes of space only. This adds those of the batch and channels.
ir::ValueId margins_of_all_axes(OperatorReader& reader) {
  const int64_t row_on_each_side[] = {1, 1, 0, 0};
  const ir::ValueId rows = reader.add(ir::make_constant(ir::Type::kS64, {2, 2}, row_on_each_side));
  return reader.compute(ir::kPad, {reader.input(2), rows}, ir::Pad{});
}

void import_space_to_batch(OperatorReader& reader) {
  const ir::ValueId padded =
      reader.compute(ir::kPad, {reader.input(0), margins_of_all_axes(reader)}, ir::Pad{});
  reader.emit(ir::kSpaceToBatch, {padded, reader.input(1)}, reader.outputs());
}

void import_batch_to_space(OperatorReader& reader) {
  const ir::ValueId whole = reader.compute(ir::kBatchToSpace, {reader.input(0), reader.input(1)});
  reader.emit(ir::kSlice, {whole, margins_of_all_axes(reader)}, reader.outputs(),
              ir::Slice{ir::Slice::Bounds::kMargins});
}

}  // namespace

OperatorRows movement_operators() {
  return {
      // A sparse constant is dense once it has been read.
      {"DENSIFY", "any", import_as<ir::kIdentity>},
      {"TRANSPOSE", "any", import_as<ir::kTranspose>},
      {"REVERSE_V2", "any", import_as<ir::kReverse>},
      {"TILE", "any", import_as<ir::kTile>},
      {"BROADCAST_TO", "any", import_as<ir::kBroadcast>},
      {"FILL", "any", import_fill},
      {"ZEROS_LIKE", "any", import_zeros_like},
      {"CONCATENATION", "any; 8-bit inputs are rescaled to the output", import_concatenation},
      {"PACK", "any", import_pack},
      {"UNPACK", "any", import_unpack},
      {"SPLIT", "any", import_split},
      {"SPLIT_V", "any", import_split_by_sizes},
      {"PAD", "any", import_pad},
      {"PADV2", "any", import_pad},
      {"MIRROR_PAD", "any", import_mirror_pad},
      {"DILATE", "any", import_as<ir::kDilate>},
      {"SLICE", "any", import_slice},
      {"STRIDED_SLICE", "any", import_strided_slice},
      {"SPACE_TO_DEPTH", "any", import_blocks<ir::kSpaceToDepth, schema::SpaceToDepthOptions>},
      {"DEPTH_TO_SPACE", "any", import_blocks<ir::kDepthToSpace, schema::DepthToSpaceOptions>},
      {"SPACE_TO_BATCH_ND", "any", import_space_to_batch},
      {"BATCH_TO_SPACE_ND", "any", import_batch_to_space},
  };
}

}  // namespace npu::tflite
