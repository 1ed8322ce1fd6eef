#include "formats/onnx/proto.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "base/limits.h"
#include "ir/graph_size.h"

namespace npu::onnx::proto {
namespace {

using Reader = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

constexpr std::string_view kClassicalDomain = "ai.onnx.ml";

// Field numbers, joined with the only encoding in which they are read. Others are skipped.
constexpr uint32_t number(uint32_t field) { return protozero::tag_and_type(field, Wire::varint); }
constexpr uint32_t word(uint32_t field) { return protozero::tag_and_type(field, Wire::fixed32); }
constexpr uint32_t wide(uint32_t field) { return protozero::tag_and_type(field, Wire::fixed64); }
constexpr uint32_t block(uint32_t field) {
  return protozero::tag_and_type(field, Wire::length_delimited);
}

std::string_view view(Reader& reader) {
  const protozero::data_view bytes = reader.get_view();
  return {bytes.data(), bytes.size()};
}

// Calls `take` with each field's key. It returns false for a field that it has not read.
template <class Take>
void for_fields(std::string_view message, const Take& take) {
  try {
    for (Reader reader(message.data(), message.size()); reader.next();) {
      if (!take(reader.tag_and_type(), reader)) reader.skip();
    }
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorKind::kInvalidModel, "it is a truncated or damaged ONNX model: a field runs past ",
         "its end");
  } catch (const protozero::exception&) {
    fail(ErrorKind::kInvalidModel, "it is a damaged ONNX model, or not a model: a field is not ",
         "encoded as Protocol Buffers");
  }
}

template <class T, class Range>
void append(std::vector<T>& list, const Range& range) {
  for (const auto element : range) list.push_back(element);
}

// Writers may pack a list of integers, or repeat its field.
bool read_integers(uint32_t key, uint32_t field, Reader& reader, std::vector<int64_t>& list) {
  if (key == number(field)) list.push_back(reader.get_int64());
  if (key == block(field)) append(list, reader.get_packed_int64());
  return key == number(field) || key == block(field);
}

std::string_view last_block(std::string_view message, uint32_t field) {
  std::string_view found;
  for_fields(message, [&](uint32_t key, Reader& reader) {
    if (key == block(field)) found = view(reader);
    return key == block(field);
  });
  return found;
}

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

void read_external_entry(std::string_view entry, Tensor& tensor) {
  const std::string_view key = last_block(entry, 1);
  if (key == "location") tensor.location = last_block(entry, 2);
  if (key == "offset") tensor.offset = last_block(entry, 2);
  if (key == "length") tensor.length = last_block(entry, 2);
}

Tensor parse_tensor(std::string_view message) {
  Tensor tensor{.message = message};
  for_fields(message, [&](uint32_t key, Reader& reader) {
    // clang-format off
    switch (key) {
      case number(2): tensor.type = reader.get_int64(); return true;
      case block(8): tensor.name = view(reader); return true;
      case block(9): tensor.raw = view(reader); return true;
      case block(13): read_external_entry(view(reader), tensor); return true;
      case number(14): tensor.is_external = reader.get_int64() == 1; return true;
      default: return read_integers(key, 1, reader, tensor.dimensions);
    }
    // clang-format on
  });
  return tensor;
}

SparseTensor parse_sparse_tensor(std::string_view message) {
  SparseTensor tensor{parse_tensor(last_block(message, 1)), parse_tensor(last_block(message, 2))};
  for_fields(message, [&](uint32_t key, Reader& reader) {
    return read_integers(key, 3, reader, tensor.dimensions);
  });
  return tensor;
}

Graph parse_graph(std::string_view message, int depth);

Attribute parse_attribute(std::string_view message, int depth) {
  Attribute attribute;
  int64_t kind = 0;
  for_fields(message, [&](uint32_t key, Reader& reader) {
    // clang-format off
    switch (key) {
      case block(1): attribute.name = view(reader); return true;
      case block(21): attribute.reference = view(reader); return true;
      case number(20): kind = reader.get_int64(); return true;
      case word(2): case word(7): attribute.reals.push_back(reader.get_float()); return true;
      case block(7): append(attribute.reals, reader.get_packed_float()); return true;
      case number(3): attribute.integers.push_back(reader.get_int64()); return true;
      case block(4): case block(9): attribute.texts.push_back(view(reader)); return true;
      case block(5): attribute.tensors.push_back(parse_tensor(view(reader))); return true;
      case block(6): attribute.graphs.push_back(parse_graph(view(reader), depth + 1)); return true;
      case block(22):
        attribute.sparse_tensors.push_back(parse_sparse_tensor(view(reader)));
        return true;
      default: return read_integers(key, 8, reader, attribute.integers);
    }
    // clang-format on
  });
  // A proto3 writer leaves out a single value that is zero or empty.
  if (kind == 1) attribute.reals.resize(1);
  if (kind == 2) attribute.integers.resize(1);
  if (kind == 3) attribute.texts.resize(1);
  return attribute;
}

Node parse_node(std::string_view message, int depth) {
  Node node;
  for_fields(message, [&](uint32_t key, Reader& reader) {
    // clang-format off
    switch (key) {
      case block(1): node.inputs.push_back(view(reader)); return true;
      case block(2): node.outputs.push_back(view(reader)); return true;
      case block(4): node.op = view(reader); return true;
      case block(5): node.attributes.push_back(parse_attribute(view(reader), depth)); return true;
      case block(7): node.domain = plain_domain(view(reader)); return true;
      case block(8): node.overload = view(reader); return true;
      default: return false;
    }
    // clang-format on
  });
  return node;
}

void parse_shape(std::string_view message, Declared& declared) {
  std::vector<int64_t>& dimensions = declared.dimensions.emplace();
  declared.dimension_names.clear();
  for_fields(message, [&](uint32_t key, Reader& reader) {
    if (key != block(1)) return false;
    int64_t& size = dimensions.emplace_back(-1);
    const std::string_view dimension = view(reader);
    declared.dimension_names.push_back(last_block(dimension, 2));
    for_fields(dimension, [&](uint32_t inner_key, Reader& inner) {
      if (inner_key == number(1)) size = std::max<int64_t>(inner.get_int64(), -1);
      return inner_key == number(1);
    });
    return true;
  });
}

Declared parse_declared(std::string_view message) {
  Declared declared{last_block(message, 1)};
  const std::string_view type = last_block(message, 2);
  for_fields(type, [&](uint32_t key, Reader& /*reader*/) {
    if (key == block(4)) declared.other_kind = "a sequence";
    if (key == block(5)) declared.other_kind = "a map";
    if (key == block(8)) declared.other_kind = "a sparse tensor";
    if (key == block(9)) declared.other_kind = "an optional";
    return false;
  });
  const std::string_view item = last_block(last_block(type, 4), 1);
  for_fields(last_block(item.empty() ? type : item, 1), [&](uint32_t key, Reader& reader) {
    if (key == number(1)) declared.type = reader.get_int64();
    if (key == block(2)) parse_shape(view(reader), declared);
    return key == number(1) || key == block(2);
  });
  return declared;
}

Graph parse_graph(std::string_view message, int depth) {
  if (depth > limits::kSubgraphNesting) {
    fail(ErrorKind::kLimit, "its subgraphs nest more than ", limits::kSubgraphNesting, " deep");
  }
  Graph graph;
  for_fields(message, [&](uint32_t key, Reader& reader) {
    // clang-format off
    switch (key) {
      case block(1):
        ir::check_node_count(std::ssize(graph.nodes) + 1);
        graph.nodes.push_back(parse_node(view(reader), depth));
        return true;
      case block(5): graph.initializers.push_back(parse_tensor(view(reader))); return true;
      case block(11): graph.inputs.push_back(parse_declared(view(reader))); return true;
      case block(12): graph.outputs.push_back(parse_declared(view(reader))); return true;
      case block(15):
        graph.sparse_initializers.push_back(parse_sparse_tensor(view(reader)));
        return true;
      default: return false;
    }
    // clang-format on
  });
  return graph;
}

Opset parse_opset(std::string_view message) {
  Opset opset{plain_domain(last_block(message, 1))};
  for_fields(message, [&](uint32_t key, Reader& reader) {
    if (key == number(2)) opset.version = reader.get_int64();
    return key == number(2);
  });
  return opset;
}

Function parse_function(std::string_view message) {
  Function function;
  for_fields(message, [&](uint32_t key, Reader& reader) {
    // clang-format off
    switch (key) {
      case block(1): function.name = view(reader); return true;
      case block(4): function.body.inputs.push_back({view(reader)}); return true;
      case block(5): function.body.outputs.push_back({view(reader)}); return true;
      case block(7): function.body.nodes.push_back(parse_node(view(reader), 0)); return true;
      case block(9): function.opsets.push_back(parse_opset(view(reader))); return true;
      case block(10): function.domain = plain_domain(view(reader)); return true;
      case block(11): function.defaults.push_back(parse_attribute(view(reader), 0)); return true;
      case block(13): function.overload = view(reader); return true;
      default: return false;
    }
    // clang-format on
  });
  return function;
}

}  // namespace

std::vector<uint64_t> listed_elements(const Tensor& tensor) {
  std::vector<uint64_t> bits;
  for_fields(tensor.message, [&](uint32_t key, Reader& reader) {
    // clang-format off
    switch (key) {
      case word(4): bits.push_back(reader.get_fixed32()); return true;
      case block(4): append(bits, reader.get_packed_fixed32()); return true;
      case wide(10): bits.push_back(reader.get_fixed64()); return true;
      case block(10): append(bits, reader.get_packed_fixed64()); return true;
      case number(5): case number(7): case number(11):
        bits.push_back(reader.get_uint64());
        return true;
      case block(5): case block(7): case block(11):
        append(bits, reader.get_packed_uint64());
        return true;
      default: return false;
    }
    // clang-format on
  });
  return bits;
}

std::vector<std::string_view> listed_strings(const Tensor& tensor) {
  std::vector<std::string_view> strings;
  for_fields(tensor.message, [&](uint32_t key, Reader& reader) {
    if (key == block(6)) strings.push_back(view(reader));
    return key == block(6);
  });
  return strings;
}

std::vector<std::string_view> class_names(const Model& model) {
  if (!model.graph || std::ranges::count(model.opsets, kClassicalDomain, &Opset::domain) == 0)
    return {};
  // The last node to name classes is the nearest to the outputs.
  for (auto node = model.graph->nodes.rbegin(); node != model.graph->nodes.rend(); ++node) {
    for (const Attribute& attribute : node->attributes) {
      const bool names_classes =
          attribute.name == "classlabels_strings" || attribute.name == "values_strings";
      if (names_classes && !attribute.texts.empty()) return attribute.texts;
    }
  }
  const auto table = std::ranges::find(model.graph->initializers, kStringType, &Tensor::type);
  return table == model.graph->initializers.end() ? std::vector<std::string_view>()
                                                  : listed_strings(*table);
}

std::vector<std::string_view> class_names(std::string_view bytes) {
  bool is_classical = false;
  for_fields(bytes, [&](uint32_t key, Reader& reader) {
    if (key == block(8)) is_classical |= parse_opset(view(reader)).domain == kClassicalDomain;
    return key == block(8);
  });
  return is_classical ? class_names(parse_model(bytes)) : std::vector<std::string_view>();
}

bool opens_like_model(std::string_view bytes) {
  // The format's version, which writers put first, followed by another of the model's fields.
  if (bytes.size() < 3 || bytes[0] != number(1) || bytes[1] <= 0) return false;
  const auto key = static_cast<uint8_t>(bytes[2]);
  return key == number(5) || (key >= block(2) && key <= block(14) && key == block(key >> 3));
}

Model parse_model(std::string_view bytes) {
  Model model;
  for_fields(bytes, [&](uint32_t key, Reader& reader) {
    // clang-format off
    switch (key) {
      case block(7): model.graph = parse_graph(view(reader), 0); return true;
      case block(8): model.opsets.push_back(parse_opset(view(reader))); return true;
      case block(25): model.functions.push_back(parse_function(view(reader))); return true;
      default: return false;
    }
    // clang-format on
  });
  return model;
}

}  // namespace npu::onnx::proto
