#include <cmath>

#include "ir/ops/linear.h"
#include "support.h"

namespace npu::test {
namespace {

TEST_CASE("float products of several blocks of depth and of columns match the reference") {
  for (const int64_t depth : {768, 769, 1601}) {
    CAPTURE(depth);
    Random random(depth);
    const auto weights = [&](const ir::Shape& shape) {
      return random.tensor(ir::Type::kF32, shape, {}, 1 / std::sqrt(static_cast<double>(depth)));
    };
    // The bias must be added once, and the clamp must wait for the whole sum.
    check_fast({&ir::kFullyConnected,
                {random.tensor(ir::Type::kF32, {7, depth}), weights({400, depth}),
                 random.tensor(ir::Type::kF32, {400})},
                {{}},
                ir::Linear{.activation = ir::kRelu},
                7});
    check_fast({&ir::kMatMul,
                {random.tensor(ir::Type::kF32, {depth, 50}), weights({depth, 33})},
                {{}},
                ir::MatMul{.transpose_a = true},
                3});
  }
}

}  // namespace
}  // namespace npu::test
