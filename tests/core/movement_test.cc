#include "ir/ops/movement.h"

#include <algorithm>
#include <numeric>

#include "support.h"

namespace npu::test {
namespace {

using ir::Type;

Type any_width(Random& random) {
  return random.pick({Type::kU8, Type::kS16, Type::kS32, Type::kS64});
}

// On both sides of every vector, square and tile.
int64_t tile_edge_size(Random& random) {
  return random.pick({1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 257});
}

// Two axes of edge sizes, among short ones.
ir::Shape edge_shape(Random& random) {
  ir::Shape shape = ir::Shape::dynamic(random.integer(2, 5));
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = random.integer(1, 3);
  for (int turn = 0; turn < 2; ++turn) {
    shape[static_cast<int>(random.integer(0, shape.rank() - 1))] = tile_edge_size(random);
  }
  return shape;
}

TEST_CASE("transposes equal the reference") {
  Random random(1);
  for (int problem = 0; problem < 150; ++problem) {
    const ir::Shape shape = edge_shape(random);
    std::vector<int64_t> order(shape.rank());
    std::iota(order.begin(), order.end(), 0);
    for (int axis = 1; axis < shape.rank(); ++axis)
      std::swap(order[axis], order[random.integer(0, axis)]);
    check_against_reference(
        {&ir::kTranspose, {random.tensor(any_width(random), shape), ir::make_integers(order)}});
  }
}

TEST_CASE("a few planes become channels and back") {
  Random random(2);
  const std::vector<int64_t> swapped{0, 2, 1};
  for (const Type type : {Type::kU8, Type::kS32}) {
    for (int64_t channels = 2; channels <= 5; ++channels) {
      for (const int64_t pixels : {3, 4, 15, 16, 17, 50, 9001}) {
        for (const ir::Shape& shape : {ir::Shape{2, channels, pixels}, {2, pixels, channels}}) {
          check_against_reference(
              {&ir::kTranspose, {random.tensor(type, shape), ir::make_integers(swapped)}});
        }
      }
    }
  }
}

TEST_CASE("pads equal the reference") {
  Random random(3);
  for (int problem = 0; problem < 100; ++problem) {
    const ir::Shape shape = edge_shape(random);
    const auto mode = random.pick({ir::PadMode::kFill, ir::PadMode::kMirrorWithEdge});
    std::vector<int64_t> amounts;
    for (const int64_t size : shape) {
      for (int side = 0; side < 2; ++side)
        amounts.push_back(random.chance(0.3) ? random.integer(1, std::min<int64_t>(size, 4)) : 0);
    }
    const Type type = any_width(random);
    check_against_reference(
        {.op = &ir::kPad,
         .inputs = {random.tensor(type, shape),
                    ir::make_constant(Type::kS64, {shape.rank(), 2}, amounts.data()),
                    random.tensor(type, {})},
         .attributes = ir::Pad{mode}});
  }
}

TEST_CASE("concatenations equal the reference") {
  Random random(4);
  for (int problem = 0; problem < 150; ++problem) {
    Problem joined{.op = &ir::kConcatenate, .attributes = ir::Concatenate{1}, .fed = ~0U};
    const Type type = any_width(random);
    const int64_t rows = tile_edge_size(random);
    for (int64_t part = random.integer(1, 4); part > 0; --part) {
      const int64_t length =
          random.pick<int64_t>({0, tile_edge_size(random), tile_edge_size(random), 1100});
      joined.inputs.push_back(random.tensor(type, {rows, length}));
    }
    check_against_reference(joined);
  }
}

TEST_CASE("tiles equal the reference") {
  Random random(5);
  for (int problem = 0; problem < 100; ++problem) {
    const ir::Shape shape{tile_edge_size(random), random.pick({1, 1, 2, 3, 4, 17})};
    const std::vector<int64_t> counts{random.integer(1, 3), tile_edge_size(random)};
    check_against_reference(
        {&ir::kTile, {random.tensor(any_width(random), shape), ir::make_integers(counts)}});
  }
}

TEST_CASE("a move that keeps every byte in place is a plain copy") {
  Random random(6);
  const std::vector<int64_t> order{1, 0, 2};
  const Problem problem{&ir::kTranspose,
                        {random.tensor(Type::kS32, {1, 5, 7}), ir::make_integers(order)}};
  CHECK(check_against_reference(problem).starts_with("copy"));
}

TEST_CASE("only a fill of real zeros is zero padding") {
  const int64_t amounts[] = {1, 2};
  const auto quantization = ir::Quantization::per_tensor(0.5F, 7);
  const ir::Value image = ir::make_value(Type::kU8, {4}, quantization);
  ir::Node node{.op = &ir::kPad, .attributes = ir::Pad{}};
  ir::Operands operands{
      &node, {image, ir::make_constant(Type::kS64, {1, 2}, amounts), {}}, {image}};
  REQUIRE(ir::zero_padding(operands));
  CHECK(ir::zero_padding(operands)->at(0).after == 2);
  for (const uint8_t fill : {7, 0}) {
    operands.in[2] = ir::make_constant(Type::kU8, {}, &fill);
    CHECK(ir::zero_padding(operands).has_value() == (fill == 7));
  }
  operands.in[2] = {};
  node.attributes = ir::Pad{ir::PadMode::kMirror};
  CHECK_FALSE(ir::zero_padding(operands));
}

}  // namespace
}  // namespace npu::test
