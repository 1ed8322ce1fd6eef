#include "runtime/context.h"

#include <algorithm>
#include <cstdlib>

#include "base/cores.h"
#include "base/error.h"
#include "base/limits.h"

namespace npu::runtime {
namespace {

constexpr int64_t kDefaultQueue = 1024;

// Set but empty counts as not set.
std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

const cpu::Isa& choose_isa(Options& options) {
  if (const auto name = options.take("isa")) return cpu::find_isa(*name, "the option \"isa\"");
  const std::string_view forced = environment("NPU_ISA");
  return forced.empty() ? cpu::available_isas().back() : cpu::find_isa(forced, "NPU_ISA");
}

int choose_threads(Options& options) {
  if (const auto threads = options.take_integer("threads", 1, limits::kThreads)) {
    return static_cast<int>(*threads);
  }
  const std::string_view forced = environment("NPU_THREADS");
  if (forced.empty()) return std::min(usable_fast_cores(), limits::kThreads);
  const int64_t threads = parse_integer(forced).value_or(0);
  if (threads < 1 || threads > limits::kThreads) {
    fail(ErrorKind::kInvalidArgument, "NPU_THREADS takes a whole number from 1 to ",
         limits::kThreads, ", got ", quote(forced));
  }
  return static_cast<int>(threads);
}

}  // namespace

Context::Context(Options options)
    : isa_(choose_isa(options)),
      pool_(choose_threads(options)),
      queue_(pool_.threads(), options.take_integer("queue", 0, INT32_MAX).value_or(kDefaultQueue)) {
  options.finish();
}

}  // namespace npu::runtime
