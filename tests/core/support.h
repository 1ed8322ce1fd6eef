#pragma once

#include <doctest/doctest.h>

#include <any>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

#include "backends/cpu/isa.h"
#include "ir/op.h"

namespace npu::test {

// Seeded, and the same with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // Both ends included.
  int64_t integer(int64_t min, int64_t max);
  double real(double min, double max);
  // Evenly spread over the orders of magnitude.
  float scale(double min, double max);
  bool chance(double probability = 0.5) { return real(0, 1) < probability; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[integer(0, static_cast<int64_t>(choices.size()) - 1)];
  }

  // Often at one end of the type's range; 0 for types wider than 8 bits.
  int32_t zero_point(ir::Type type);
  // A value with data: integers across their whole range, floats within `magnitude` of zero.
  ir::Value tensor(ir::Type type, const ir::Shape& shape, ir::Quantization quantization = {},
                   double magnitude = 1);

 private:
  std::mt19937_64 engine_;
};

// A graph of one node, and what to feed it.
struct Problem {
  const ir::Op* op;
  // Each has its data, unless it is absent.
  std::vector<ir::Value> inputs;
  // What is declared of the results: a type and a quantization, or nothing.
  std::vector<ir::Value> outputs{1};
  std::any attributes;
  // A mask of the inputs that arrive with the run. The others are constants.
  uint32_t fed = 1;
};

struct Outcome {
  std::vector<ir::Value> outputs;
  // The kernels of the steps, joined by commas.
  std::string kernels;
};

// All but the reference, slowest first. On an x86 without VNNI, an emulation of it is among them.
const std::vector<cpu::Isa>& fast_isas();

// Checks, compiles and runs a graph twice. The inputs and outputs end where unreadable pages begin.
Outcome run(ir::Graph graph, const std::vector<ir::Value>& inputs, const cpu::Isa& isa,
            int threads = 1);
Outcome run(const Problem& problem, const cpu::Isa& isa, int threads = 1);

// Every instruction set must give the reference's integers exactly, and its floats to within
// tolerance * max(1, |expected|). At 3 threads it must give the very bytes that it gives at 1.
// Returns the kernels of the fastest one.
std::string check_against_reference(const Problem& problem, double tolerance = 0);

// The same, for a problem that must not be left to the reference.
inline void check_fast(const Problem& problem, double tolerance = 1e-5) {
  CHECK(check_against_reference(problem, tolerance).find("reference") == std::string::npos);
}

template <class T>
std::vector<T> elements(const ir::Value& value) {
  return {value.data->data<T>(), value.data->data<T>() + value.elements()};
}

// The message of the Error that `action` throws, or "no error".
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace npu::test
