#include "runtime/compute.h"

#include <utility>

#include "base/system.h"
#include "ir/ops/linear.h"
#include "runtime/job.h"

namespace npu::runtime {
namespace {

using ir::Type;

struct Unit {
  std::string_view name;
  int rank;
  const char* form;
};

constexpr Unit kUnits[] = {{"gemm", 2, "(M,K) by (K,N)"},
                           {"batched_gemm", 3, "(B,M,K) by (B,K,N)"},
                           {"conv1x1", 4, "(N,H,W,Cin) by (1,1,Cin,Cout)"}};

const Unit& find_unit(std::string_view name) {
  for (const Unit& unit : kUnits) {
    if (unit.name == name) return unit;
  }
  fail(ErrorKind::kInvalidArgument, "there is no compute unit ", quote(name),
       "; there are gemm, batched_gemm, conv1x1");
}

Type result_type(Type operands) { return operands == Type::kF32 ? Type::kF32 : Type::kS32; }

ir::Model product_model(Type type) {
  ir::Model model;
  ir::Graph& graph = model.graph;
  for (const char* name : {"a", "b"}) {
    graph.inputs.push_back(graph.add_value({{type, ir::Shape::dynamic(3)}, name}));
  }
  graph.outputs.push_back(graph.add_value({{result_type(type)}, "product"}));
  graph.nodes.push_back({&ir::kMatMul, graph.inputs, graph.outputs, ir::MatMul{}, {}, {"matmul"}});
  return model;
}

}  // namespace

Product describe_product(std::string_view unit_name, const HostTensor& left,
                         const HostTensor& right) {
  const Unit& unit = find_unit(unit_name);
  if (!left.spec || !right.spec) {
    fail(ErrorKind::kInvalidInput, unit.name, " needs the type and shape of each operand");
  }
  const ir::Typespec& a = *left.spec;
  const ir::Typespec& b = *right.spec;
  const auto expect = [&](bool holds, const char* form) {
    if (!holds) fail(ErrorKind::kInvalidInput, unit.name, " takes ", form, ", got ", a, " by ", b);
  };
  expect(a.type == b.type && ir::is_one_of(a.type, {Type::kF32, Type::kS8}),
         "f32 by f32 or s8 by s8");
  expect(a.shape.rank() == unit.rank && b.shape.rank() == unit.rank, unit.form);
  expect(a.shape.is_fixed() && b.shape.is_fixed() && a.shape[-1] == b.shape[-2], unit.form);
  const bool is_batched = unit.rank == 3;
  expect(is_batched ? a.shape[0] == b.shape[0] : b.shape.elements(0, unit.rank - 2) == 1,
         unit.form);

  ir::Typespec result{result_type(a.type), a.shape};
  result.shape[-1] = b.shape[-1];
  blaming(ErrorKind::kInvalidInput, [&] {
    for (const ir::Shape& shape : {a.shape, b.shape, result.shape}) ir::check_size(shape);
  });
  return {result, is_batched ? a.shape[0] : 1, a.shape.elements(is_batched ? 1 : 0, unit.rank - 1),
          a.shape[-1], b.shape[-1]};
}

void ComputeUnits::run(std::string_view unit, const HostTensor& a, const HostTensor& b,
                       void* result, int64_t capacity) {
  const Product product = describe_product(unit, a, b);
  if (capacity < product.result.byte_size()) {
    fail(ErrorKind::kInvalidArgument, "the result of ", unit, " is ", product.result, " and needs ",
         product.result.byte_size(), " bytes, got a buffer of ", capacity);
  }
  const Type type = a.spec->type;
  Job job(graph_for(type));
  const Job::Claim runner(job);
  runner->bind_input(0, {a.data, a.size, {{type, {product.batch, product.rows, product.depth}}}});
  runner->bind_input(1,
                     {b.data, b.size, {{type, {product.batch, product.depth, product.columns}}}});
  runner->bind_output(0, result, capacity);
  runner->run(job.control());
}

std::shared_ptr<Graph> ComputeUnits::graph_for(Type type) {
  std::shared_ptr<Graph>& kept = graphs_[type == Type::kF32 ? 0 : 1];
  {
    const std::lock_guard lock(bookkeeping_mutex());
    if (kept) return kept;
  }
  const Source source{.build = [&] { return product_model(type); }};
  auto made = std::make_shared<Graph>(context_, source, LoadOptions(Options()));
  const std::lock_guard lock(bookkeeping_mutex());
  if (!kept) kept = made;
  return kept;
}

}  // namespace npu::runtime
