#include "ir/serialize.h"

#include <algorithm>
#include <iterator>

#include "ir/check.h"
#include "ir/graph_size.h"
#include "ir/ops/registry.h"

namespace npu {

void fields(MessageWriter& message, ir::Shape& shape) {
  message(shape.rank());
  for (const int64_t dimension : shape) message(dimension);
}

void fields(MessageReader& message, ir::Shape& shape) {
  const auto rank = message.read<int>();
  MessageReader::expect(rank <= limits::kRank);
  shape = rank < 0 ? ir::Shape::unranked() : ir::Shape();
  for (int axis = 0; axis < rank; ++axis) shape.push_back(message.read<int64_t>());
  ir::check_size(shape);
}

void fields(MessageWriter& message, ir::Constant& data) {
  message(data != nullptr);
  if (data) message(data->size()).write_bytes(data->data(), data->size());
}

void fields(MessageReader& message, ir::Constant& data) {
  data = nullptr;
  if (!message.read<bool>()) return;
  const auto bytes = message.read_bytes(message.read<int64_t>());
  data = std::make_shared<Buffer>(Buffer::copy_of(bytes.data(), std::ssize(bytes)));
}

}  // namespace npu

namespace npu::ir {
namespace {

// How an operator's attributes are written and read. Those that were left out become defaults.
struct Codec {
  const Op* op;
  void (*write)(MessageWriter&, const std::any&);
  std::any (*read)(MessageReader&);
};

template <class Attributes>
void write_attributes(MessageWriter& message, const std::any& attributes) {
  message(attributes.has_value() ? std::any_cast<Attributes>(attributes) : Attributes{});
}

template <class Attributes>
std::any read_attributes(MessageReader& message) {
  if constexpr (std::is_same_v<Attributes, NoAttributes>) return {};
  return message.read<Attributes>();
}

constexpr Codec kCodecs[] = {
#define NPU_OP(op, Attributes) {&(op), write_attributes<Attributes>, read_attributes<Attributes>},
#include "ir/ops/registry.inc"
#undef NPU_OP
};

void write_graph(MessageWriter& message, const Graph& graph) {
  message(graph.values, graph.inputs, graph.outputs, graph.states, graph.nodes.size());
  for (const Node& node : graph.nodes) {
    const Codec* codec = std::ranges::find(kCodecs, node.op, &Codec::op);
    if (codec == std::end(kCodecs)) {
      fail(ErrorKind::kInternal, "the operator ", node.op->name, " is not in ir/ops/registry.inc");
    }
    message(static_cast<uint32_t>(codec - kCodecs), node.inputs, node.outputs, node.source);
    codec->write(message, node.attributes);
    message(node.subgraphs.size());
    for (const Graph& subgraph : node.subgraphs) write_graph(message, subgraph);
  }
}

size_t subgraph_count(const Op& op) {
  if (&op == &kIf || &op == &kWhile) return 2;
  return &op == &kScan ? 1 : 0;
}

// Checks what check() takes for granted: that ids name values, and that subgraphs are all there.
Graph read_graph(MessageReader& message, int depth) {
  MessageReader::expect(depth <= limits::kSubgraphNesting);
  Graph graph;
  message(graph.values, graph.inputs, graph.outputs, graph.states);
  const auto expect_ids = [&](const std::vector<ValueId>& ids, ValueId least) {
    for (const ValueId id : ids)
      MessageReader::expect(id >= least && id < std::ssize(graph.values));
  };
  expect_ids(graph.inputs, 0);
  expect_ids(graph.outputs, 0);
  MessageReader::expect(graph.states.size() <= std::min(graph.inputs.size(), graph.outputs.size()));
  for (const Value& state : graph.states) check_value(state);
  for (auto nodes = message.read<size_t>(); nodes > 0; --nodes) {
    const auto index = message.read<uint32_t>();
    MessageReader::expect(index < std::size(kCodecs));
    Node& node = graph.nodes.emplace_back();
    node.op = kCodecs[index].op;
    message(node.inputs, node.outputs, node.source);
    expect_ids(node.inputs, kAbsent);
    expect_ids(node.outputs, 0);
    node.attributes = kCodecs[index].read(message);
    node.subgraphs.resize(subgraph_count(*node.op));
    MessageReader::expect(message.read<size_t>() == node.subgraphs.size());
    for (Graph& subgraph : node.subgraphs) subgraph = read_graph(message, depth + 1);
  }
  return graph;
}

}  // namespace

Buffer serialize(const Graph& graph) {
  MessageWriter message;
  write_graph(message, graph);
  return Buffer::copy_of(message.bytes().data(), std::ssize(message.bytes()));
}

Graph deserialize(std::span<const std::byte> bytes) {
  MessageReader message(bytes);
  Graph graph = read_graph(message, 0);
  check_node_count(measure(graph).nodes);
  check(graph);
  return graph;
}

}  // namespace npu::ir
