#pragma once

// Graphs as bytes, between two processes of one build. This is not a file format: operators and
// their attributes change freely from one build to the next.

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "base/message.h"
#include "ir/fields.h"
#include "ir/graph.h"

namespace npu::ir {

Buffer serialize(const Graph& graph);
// Refuses damaged bytes, and a graph that fails check().
Graph deserialize(std::span<const std::byte> bytes);

NPU_LAST_ENUMERATOR(Type::kToken)
NPU_FIELDS(IntegerRange, min, max)
NPU_FIELDS(Quantization, scales, zero_points, axis)
NPU_FIELDS(Source, op, index, fused)

}  // namespace npu::ir

namespace npu {

template <class... Members>
void visit_fields(MessageWriter& message, const char* /*names*/, const Members&... members) {
  message(members...);
}

template <class... Members>
void visit_fields(MessageReader& message, const char* /*names*/, Members&... members) {
  message(members...);
  const auto check = []<class T>(const T& member) {
    if constexpr (std::is_enum_v<T>)
      MessageReader::expect(member >= T{} && member <= last_enumerator(member));
  };
  (check(members), ...);
}

template <class Message, class T>
void fields(Message& message, std::optional<T>& optional) {
  bool is_present = optional.has_value();
  message(is_present);
  if (is_present) message(optional ? *optional : optional.emplace(T{}));
}

template <class Message, class T, size_t kSize>
void fields(Message& message, std::array<T, kSize>& elements) {
  for (T& element : elements) message(element);
}

void fields(MessageWriter& message, ir::Shape& shape);
void fields(MessageReader& message, ir::Shape& shape);
void fields(MessageWriter& message, ir::Constant& data);
void fields(MessageReader& message, ir::Constant& data);

template <class Message>
void fields(Message& message, ir::Value& value) {
  visit_fields(message, "type, shape, name, quantization, data", value.type, value.shape,
               value.name, value.quantization, value.data);
}

}  // namespace npu
