#include "ir/ops/pool.h"
#include "ir/ops/resize.h"
#include "support.h"

namespace npu::test {
namespace {

using ir::Type;

ir::Value image(Random& random, const ir::Shape& shape, Type type) {
  if (type == Type::kF32) return random.tensor(type, shape, {}, 8);
  return random.tensor(
      type, shape, ir::Quantization::per_tensor(random.scale(1e-3, 1), random.zero_point(type)));
}

Type fast_type(Random& random) { return random.pick({Type::kF32, Type::kU8, Type::kS8}); }

// Below, at or above a number of vectors, of any width.
int64_t channels(Random& random) {
  return random.pick({2, 4, 8, 16, 32, 48, 64, 128, 256, 320}) + random.integer(-1, 1);
}

ir::Slide slide(Random& random, int64_t kernel) {
  return {.stride = random.integer(1, 3),
          .same_padding = random.chance(),
          .pad_before = random.integer(0, kernel - 1),
          .pad_after = random.integer(0, kernel - 1)};
}

TEST_CASE("fast pools match the reference") {
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t rows = random.integer(1, 5);
    const int64_t columns = random.integer(1, 5);
    ir::Pool pool{.axes = {{slide(random, rows), rows}, {slide(random, columns), columns}}};
    pool.activation = random.pick({ir::kNoActivation, ir::kRelu6, ir::kReluMinus1To1});
    const int64_t batch = random.integer(1, 2);
    const ir::Shape shape{batch, rows + random.integer(0, 4), columns + random.integer(0, 9),
                          channels(random)};
    pool.function = random.pick({ir::PoolFunction::kAverage, ir::PoolFunction::kMax});
    check_fast({.op = &ir::kPool,
                .inputs = {image(random, shape, fast_type(random))},
                .attributes = pool});
  }
}

TEST_CASE("large windows over few channels match the reference") {
  for (int seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const auto axis = [&] {
      return ir::Pool::Axis{{.stride = random.pick({1, 1, 2}), .same_padding = true},
                            random.integer(3, 13)};
    };
    const ir::Shape shape{random.integer(1, 2), random.integer(1, 12), random.integer(1, 90),
                          random.pick({1, 1, 3, 260})};
    check_fast(
        {.op = &ir::kPool,
         .inputs = {image(random, shape, fast_type(random))},
         .attributes = ir::Pool{random.pick({ir::PoolFunction::kAverage, ir::PoolFunction::kMax}),
                                {axis(), axis()}}});
  }
}

TEST_CASE("global averages match the reference") {
  Random random(1);
  for (const ir::Shape& shape : {ir::Shape{2, 7, 7, 1283}, {1, 64, 128, 17}, {2, 91, 91, 5}}) {
    for (const Type type : {Type::kF32, Type::kU8, Type::kS8}) {
      check_fast({.op = &ir::kPool,
                  .inputs = {image(random, shape, type)},
                  .attributes = ir::Pool{ir::PoolFunction::kAverage,
                                         {{.size = shape[1]}, {.size = shape[2]}}}});
    }
  }
}

TEST_CASE("an 8-bit average is exact on both sides of every tie") {
  for (const int64_t cells : {2, 6, 49, 1000, 8190, 8191}) {
    // Channel c averages to a little below, exactly or a little above c / 3 + 1/2.
    constexpr int64_t kChannels = int64_t{255} * 3;
    std::vector<uint8_t> bytes(cells * kChannels);
    for (int64_t at = 0; at < std::ssize(bytes); ++at) {
      const int64_t channel = at % kChannels;
      bytes[at] = channel / 3 + (at / kChannels < cells / 2 + channel % 3 - 1 ? 1 : 0);
    }
    for (const Type type : {Type::kU8, Type::kS8}) {
      check_fast({.op = &ir::kPool,
                  .inputs = {ir::make_constant(type, {1, 1, cells, kChannels}, bytes.data())},
                  .attributes = ir::Pool{ir::PoolFunction::kAverage, {{}, {.size = cells}}}});
    }
  }
}

TEST_CASE("a pool's padding is not counted, and may not hold a whole window") {
  const float cells[] = {2, 4};
  ir::Pool pool{ir::PoolFunction::kAverage, {{}, {{.pad_before = 1, .pad_after = 1}, 2}}};
  Problem problem{.op = &ir::kPool,
                  .inputs = {ir::make_constant(Type::kF32, {1, 1, 2, 1}, cells)},
                  .attributes = pool};
  const cpu::Isa& isa = cpu::available_isas().back();
  CHECK(elements<float>(run(problem, isa).outputs[0]) == std::vector<float>{2, 3, 4});

  pool.axes[1].slide.pad_after = 2;
  problem.attributes = pool;
  CHECK(error_of([&] { run(problem, isa); }).ends_with("is not less than its window of 2"));
}

TEST_CASE("fast resizes match the reference") {
  for (int seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const ir::Shape shape{random.integer(1, 2), random.integer(1, 9), random.integer(1, 9),
                          channels(random)};
    const int64_t size[] = {random.integer(1, 20), random.integer(1, 30)};
    const int64_t mode = random.integer(0, 2);
    check_fast(
        {.op = &ir::kResize,
         .inputs = {image(random, shape, fast_type(random)), ir::make_integers(size)},
         .attributes = ir::Resize::like_tflite(
             seed % 4 == 0 ? ir::Filter::kNearest : ir::Filter::kLinear, {mode == 1, mode == 2})});
  }
}

}  // namespace
}  // namespace npu::test
