#pragma once

#include "formats/lowering/emitter.h"

namespace npu::onnx {

using ir::BinaryFunction;
using ir::ReduceFunction;
using ir::Type;
using ir::UnaryFunction;
using lowering::Draft;
using lowering::Emitter;
using lowering::Id;
using lowering::Ids;
using lowering::Integers;
using lowering::typed;

// How a value of the file is held in the IR's tensors.
enum class Form {
  kTensor,
  // Strings, as s64 indices into the model's class names.
  kClassNames,
  // A sequence whose length is known at load, with a part for each item.
  kList,
  // Any other sequence; see sequence.h.
  kPacked,
  kEmptyOptional,
};

struct Operand {
  // It is absent unless this is a tensor, of numbers or of names.
  Id id = ir::kAbsent;
  // The type that the file gives it, or its items: f16 or bf16 where the IR has f32.
  Type source_type = Type::kNone;
  Form form = Form::kTensor;
  Ids parts;
  // What is known of every item of a packed sequence.
  ir::Shape item = ir::Shape::unranked();

  bool exists() const { return id != ir::kAbsent || form != Form::kTensor; }
  bool is_sequence() const { return form == Form::kList || form == Form::kPacked; }
};

}  // namespace npu::onnx
