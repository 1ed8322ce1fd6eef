// One libFuzzer program for all targets.
//
//   npu_fuzz --target=NAME [libFuzzer's flags] CORPUS_FOLDER... or CASE_FILE...
//   npu_fuzz --target=NAME --pass=SEED_FOLDER -runs=COUNT
//
// A pass takes no hints from coverage, which varies with timing, so it always runs the same cases.
// With NPU_FUZZ_EXPLAIN set, every refusal is printed.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <new>
#include <optional>
#include <utility>

#include "base/file.h"
#include "targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace npu::fuzz {
namespace {

struct Target {
  std::string_view name;
  void (*run)(std::string_view);
  // Null where plain changes of bytes do well.
  bool (*mutate)(std::string&, std::string_view, Dice&);
};

constexpr Target kTargets[] = {
    {"tflite", run_model, mutate_tflite}, {"onnx", run_model, mutate_onnx},
    {"nir", run_nir, mutate_nir},         {"builder", run_builder, nullptr},
    {"worker", run_worker, nullptr},      {"calls", run_calls, nullptr},
    {"labels", run_labels, nullptr},
};

const Target* target = nullptr;
std::optional<std::vector<std::string>> pass_seeds;

std::vector<std::string> read_seeds(const std::filesystem::path& folder) {
  std::vector<std::string> seeds;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    const Buffer bytes = read_file(file.path());
    seeds.emplace_back(bytes.data<char>(), bytes.size());
  }
  std::sort(seeds.begin(), seeds.end());
  return seeds;
}

std::string next_case_of_pass() {
  static uint64_t count = 0;
  Dice dice = Dice::hashed_from(std::to_string(count++));
  if (pass_seeds->empty()) {
    std::string script(dice.between(16, 1024), 0);
    for (char& byte : script) byte = static_cast<char>(dice.below(256));
    return script;
  }
  std::string mutant = dice.pick(*pass_seeds);
  for (int64_t changes = dice.between(0, 3); changes > 0; --changes) {
    const bool keeps_form = target->mutate != nullptr && !dice.one_in(16);
    if (!keeps_form || !target->mutate(mutant, dice.pick(*pass_seeds), dice)) {
      dice.change_bytes(mutant);
    }
  }
  return mutant;
}

std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

size_t hand_over(std::string_view mutant, uint8_t* data, size_t capacity) {
  return mutant.copy(reinterpret_cast<char*>(data), capacity);
}

}  // namespace
}  // namespace npu::fuzz

using namespace npu::fuzz;

// The sanitizer's own would abort where the library expects an exception.
void* operator new(size_t size) {
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

extern "C" {

[[gnu::visibility("default")]] const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=128:alloc_dealloc_mismatch=0:"
         "quarantine_size_mb=32:malloc_context_size=2:handle_abort=1";
}
[[gnu::visibility("default")]] const char* __ubsan_default_options() {
  return "print_stacktrace=1";
}

[[gnu::visibility("default")]] int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const std::string_view argument : std::span(*arguments, *count)) {
    const std::string_view value = argument.substr(argument.find('=') + 1);
    if (argument.starts_with("--pass=")) pass_seeds = read_seeds(value);
    for (const Target& each : kTargets) {
      if (argument.starts_with("--target=") && each.name == value) target = &each;
    }
  }
  if (target != nullptr) return 0;
  std::fputs("--target takes one of:", stderr);
  for (const Target& each : kTargets) std::fprintf(stderr, " %s", each.name.data());
  std::fputs("\n", stderr);
  std::exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target->run(as_text(data, size));
  return 0;
}

[[gnu::visibility("default")]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                                              size_t capacity, unsigned seed) {
  if (pass_seeds) return hand_over(next_case_of_pass(), data, capacity);
  // The case before is as good a donor as any.
  static std::string donor;
  static std::string previous;
  Dice dice(seed);
  if (dice.one_in(4)) donor = std::exchange(previous, as_text(data, size));
  std::string mutant(as_text(data, size));
  if (target->mutate != nullptr && !dice.one_in(16) && target->mutate(mutant, donor, dice)) {
    return hand_over(mutant, data, capacity);
  }
  return LLVMFuzzerMutate(data, size, capacity);
}
}
