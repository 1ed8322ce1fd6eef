#include "support.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>

#include "backends/cpu/engine/program.h"
#include "backends/cpu/thread_pool.h"
#include "base/arithmetic.h"
#include "ir/check.h"
#include "ir/real.h"
#include "ir/serialize.h"

namespace npu::cpu::emulated_vnni {
extern const Microkernels kMicrokernels;
}

namespace npu::test {
namespace {

// Memory that ends at an unreadable page, so that a kernel which strays past it crashes.
class FencedMemory {
 public:
  explicit FencedMemory(int64_t size) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    mapped_ = round_up(size, page) + page;
    start_ = static_cast<std::byte*>(
        mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(mprotect(start_ + mapped_ - page, page, PROT_NONE) == 0);
    data = start_ + mapped_ - page - size;
    std::memset(data, 0xa5, size);
  }
  ~FencedMemory() { munmap(start_, mapped_); }
  FencedMemory(const FencedMemory&) = delete;
  FencedMemory& operator=(const FencedMemory&) = delete;

  std::byte* data;

 private:
  std::byte* start_;
  int64_t mapped_;
};

bool same_bytes(const ir::Value& a, const ir::Value& b) {
  return a.shape == b.shape && std::ranges::equal(a.data->bytes(), b.data->bytes());
}

std::string first_difference(const ir::Value& got, const ir::Value& expected, double tolerance) {
  if (got.shape != expected.shape) return cat("the shape is ", got.shape, ", not ", expected.shape);
  if (same_bytes(got, expected)) return "";
  if (!ir::is_integer(got.type) && got.type != ir::Type::kF32) return "the bytes differ";
  for (int64_t index = 0; index < got.elements(); ++index) {
    if (got.type == ir::Type::kF32) {
      const double a = got.data->data<float>()[index];
      const double b = expected.data->data<float>()[index];
      const bool is_close =
          std::isfinite(b) && std::abs(a - b) <= tolerance * std::max(1.0, std::abs(b));
      if (a == b || is_close || (std::isnan(a) && std::isnan(b))) continue;
      return cat("element ", index, " is ", a, ", not ", b);
    }
    const int64_t a = ir::integer_at(got.type, got.data->data(), index);
    const int64_t b = ir::integer_at(got.type, expected.data->data(), index);
    if (a != b) return cat("element ", index, " is ", a, ", not ", b);
  }
  return "";
}

}  // namespace

int64_t Random::integer(int64_t min, int64_t max) {
  const uint64_t span = static_cast<uint64_t>(max) - static_cast<uint64_t>(min) + 1;
  return static_cast<int64_t>(static_cast<uint64_t>(min) +
                              (span == 0 ? engine_() : engine_() % span));
}

double Random::real(double min, double max) {
  return min + (max - min) * std::ldexp(static_cast<double>(engine_() >> 11), -53);
}

float Random::scale(double min, double max) {
  return static_cast<float>(std::exp(real(std::log(min), std::log(max))));
}

int32_t Random::zero_point(ir::Type type) {
  if (!ir::is_8_bit_integer(type)) return 0;
  const auto [min, max] = ir::integer_range(type);
  return static_cast<int32_t>(pick({min, max, integer(min, max), integer(min, max)}));
}

ir::Value Random::tensor(ir::Type type, const ir::Shape& shape, ir::Quantization quantization,
                         double magnitude) {
  ir::Value value = ir::make_value(type, shape, std::move(quantization));
  Buffer data(value.byte_size());
  if (ir::is_float(type)) {
    std::vector<float> reals(value.elements());
    for (float& number : reals) number = static_cast<float>(real(-magnitude, magnitude));
    ir::from_real(value, {}, reals.data(), 0, value.elements(), data.data());
  } else {
    std::generate_n(data.data<uint8_t>(), data.size(),
                    [&] { return engine_() >> (type == ir::Type::kPred ? 63 : 56); });
  }
  value.data = std::make_shared<Buffer>(std::move(data));
  return value;
}

Outcome run(ir::Graph graph, const std::vector<ir::Value>& inputs, const cpu::Isa& isa,
            int threads) {
  static std::map<int, cpu::ThreadPool> pools;
  ir::check(graph);
  // Except on the reference kernels, a graph runs after a trip through bytes. So whatever that
  // loses shows as a difference from the reference, or from what the test expects.
  if (isa.microkernels != nullptr) graph = ir::deserialize(ir::serialize(graph).bytes());
  const cpu::Program program(graph, {isa.microkernels, threads},
                             &pools.try_emplace(threads, threads).first->second);
  const std::unique_ptr<Execution> execution = program.instantiate();
  std::list<FencedMemory> memory;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ir::Value& input = inputs[index];
    copy_bytes(memory.emplace_back(input.byte_size()).data, input.data->data(), input.byte_size());
    execution->set_input(index, input.shape, memory.back().data);
  }
  execution->set_profiling(true);
  // The second run meets whatever the first left in the arena.
  RunControl control;
  execution->run(control);
  Outcome outcome;
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    ir::Value& output = outcome.outputs.emplace_back(graph.values[graph.outputs[index]]);
    output.shape = *execution->output(index).shape;
    execution->offer_output(index, memory.emplace_back(output.byte_size()).data,
                            output.byte_size());
  }
  execution->run(control);
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    ir::Value& output = outcome.outputs[index];
    output.data = ir::make_constant(output.type, output.shape, execution->output(index).data).data;
  }
  std::vector<std::string> kernels;
  for (const StepRecord& step : execution->profile().steps) kernels.push_back(step.kernel);
  outcome.kernels = join(kernels, ",");
  return outcome;
}

Outcome run(const Problem& problem, const cpu::Isa& isa, int threads) {
  ir::Graph graph;
  ir::Node node{.op = problem.op, .attributes = problem.attributes, .source = {problem.op->name}};
  std::vector<ir::Value> fed;
  for (ir::Value input : problem.inputs) {
    const bool is_fed =
        input.is_present() && (problem.fed >> std::min<size_t>(node.inputs.size(), 31) & 1) != 0;
    if (is_fed) {
      fed.push_back(input);
      input.data = nullptr;
    }
    node.inputs.push_back(input.is_present() ? graph.add_value(input) : ir::kAbsent);
    if (is_fed) graph.inputs.push_back(node.inputs.back());
  }
  for (const ir::Value& output : problem.outputs) node.outputs.push_back(graph.add_value(output));
  graph.outputs = node.outputs;
  graph.nodes.push_back(std::move(node));
  return run(std::move(graph), fed, isa, threads);
}

const std::vector<cpu::Isa>& fast_isas() {
  static const std::vector<cpu::Isa> isas = [] {
    auto native = cpu::available_isas().subspan(1);
    // For an emulator, which is slow, and covers the others as older CPUs.
    if (std::getenv("NPU_TEST_BEST_ISA_ONLY") != nullptr) native = native.last(1);
    std::vector<cpu::Isa> all(native.begin(), native.end());
#ifdef NPU_EMULATES_VNNI
    if (std::string_view(all.back().name).starts_with("avx")) {
      all.insert(all.end() - 1, {"emulated_vnni", &cpu::emulated_vnni::kMicrokernels});
    }
#endif
    return all;
  }();
  return isas;
}

std::string check_against_reference(const Problem& problem, double tolerance) {
  std::vector<std::string> operands;
  for (const ir::Value& input : problem.inputs) operands.push_back(cat(input));
  INFO("inputs: ", join(operands));
  const Outcome expected = run(problem, cpu::available_isas().front());
  std::string kernels;
  for (const cpu::Isa& isa : fast_isas()) {
    const Outcome alone = run(problem, isa, 1);
    const Outcome shared = run(problem, isa, 3);
    kernels = alone.kernels;
    INFO("isa: ", std::string(isa.name), ", kernels: ", kernels);
    for (size_t index = 0; index < expected.outputs.size(); ++index) {
      REQUIRE_EQ(first_difference(alone.outputs[index], expected.outputs[index], tolerance), "");
      REQUIRE_EQ(first_difference(shared.outputs[index], alone.outputs[index], 0), "");
    }
  }
  return kernels;
}

}  // namespace npu::test
