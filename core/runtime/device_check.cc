#include "runtime/device_check.h"

#include <signal.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <optional>
#include <utility>

#include "base/printable.h"
#include "ir/difference.h"
#include "ir/real.h"
#include "process/thread_poll.h"
#include "runtime/load/worker.h"
#include "runtime/runner.h"

namespace npu::runtime {
namespace {

using Outcome = CheckStep::Outcome;
using Seconds = std::chrono::duration<double>;
using Results = std::vector<std::vector<float>>;

constexpr int kRuns = 20;
// A slow model is run fewer times.
constexpr Seconds kRunningTime(10);
constexpr int64_t kPatienceNs = 60'000'000'000;

std::string in_milliseconds(Seconds time) {
  return cat(std::round(time.count() * 1e5) / 100, " ms");
}

// A pattern with some noise, over all that a quantized input can hold. Plain wide integers are
// ones, which suit both an index and a mask.
ir::Value sample_input(const Port& port, bool is_nudged) {
  const bool is_bytes = !port.vendor.has_named_type;
  ir::Value sample =
      ir::make_value(is_bytes ? port.value.type : real_type(port.value), port.example);
  float low = 0;
  float high = 1;
  if (ir::is_integer(port.value.type) &&
      (port.value.is_quantized() || ir::bit_width(port.value.type) == 8)) {
    const ir::IntegerRange range = ir::integer_range(port.value.type);
    low = static_cast<float>(range.min - port.value.zero_point()) * port.value.scale();
    high = static_cast<float>(range.max - port.value.zero_point()) * port.value.scale();
  } else if (!ir::is_float(sample.type)) {
    low = 1;
  }
  std::vector<float> reals(sample.elements());
  for (size_t at = 0; at < reals.size(); ++at) {
    const float noise = static_cast<float>(random_bits(port.id, at) % 256) / 255;
    const float wave = (1 + std::sin(static_cast<float>(at % 1'000'000) / 97)) / 2;
    reals[at] = low + (high - low) * (3 * wave + noise) / 4;
  }
  if (is_nudged) ir::nudge(port.value, reals);
  sample.data = Buffer::zeros(sample.byte_size());
  if (ir::has_real_values(sample.type))
    ir::from_real(sample, {}, reals.data(), 0, sample.elements(), sample.data.data());
  return sample;
}

// Every run of a model that draws random numbers then draws the same.
LoadOptions seeded(const LoadOptions& options) {
  Options given = options.given;
  if (!options.seed) given.add("seed", "0");
  return LoadOptions(given);
}

class Checker {
 public:
  Checker(std::shared_ptr<Context> context, std::string path, const LoadOptions& options,
          const char* version)
      : context_(std::move(context)),
        path_(std::move(path)),
        options_(seeded(options)),
        route_(options.route_for(path_)),
        version_(version) {}

  DeviceCheck run() && {
    step("versions", &Checker::list_versions);
    step("device", &Checker::open_device);
    const bool is_loaded = step("load", &Checker::load);
    step("placement", &Checker::place, is_loaded);
    const bool runs = step("runs", &Checker::repeat, is_loaded);
    step("comparison", &Checker::compare, runs);
    step("timeout", &Checker::time_out, runs);
    step("restart", &Checker::restart, runs);
    return std::move(check_);
  }

 private:
  // A body fills in the detail. It sets the cause before whatever may fail for that reason.
  bool step(const char* name, void (Checker::*body)(CheckStep&), bool can_run = true) {
    CheckStep& own = check_.steps.emplace_back(CheckStep{name});
    try {
      can_run ? (this->*body)(own) : skip(own, "an earlier step failed");
      own.cause.clear();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kCancelled) throw;
      own.outcome = Outcome::kFailed;
      own.detail = error.what();
    }
    return own.outcome == Outcome::kPassed;
  }

  static void skip(CheckStep& step, const char* reason) {
    step = {step.name, Outcome::kSkipped, reason};
  }

  std::string device_name() const {
    return route_.argument != nullptr ? cat(route_.name, ":", options_.device.argument)
                                      : route_.name;
  }

  void list_versions(CheckStep& step) {
    utsname system{};
    uname(&system);
    std::string board;
    std::getline(std::ifstream("/proc/device-tree/model"), board, '\0');
    step.detail = printable(cat("npu ", version_, " with ", context_->isa().name, " kernels; ",
                                system.sysname, " ", system.release, " on ", system.machine,
                                board.empty() ? "" : "; ", board));
  }

  void open_device(CheckStep& step) {
    step.cause = "its library, its kernel driver or the right to use it is missing";
    step.detail = printable(route_.probe != nullptr
                                ? cat(device_name(), ": ", probe_in_worker(route_, options_))
                                : device_name());
  }

  void load(CheckStep& step) {
    step.cause =
        "if the device opened, it does not take this model, or its library and its driver are from "
        "different releases";
    const Clock::time_point start = Clock::now();
    graph_.emplace(context_, file_source(path_), options_);
    const std::string& reason = graph_->description().fallback_reason;
    if (!reason.empty()) fail(ErrorKind::kDevice, "the CPU would run it, as ", reason);
    step.detail = cat(quote(path_), " in ", in_milliseconds(Clock::now() - start));
    for (const Port& port : graph_->inputs()) {
      inputs_.push_back(sample_input(port, false));
      nudged_inputs_.push_back(sample_input(port, true));
    }
  }

  void place(CheckStep& step) {
    std::map<std::string, int64_t> devices;
    std::map<std::string, int64_t> reasons;
    for (const Placement& placement : graph_->description().placements) {
      ++devices[placement.device];
      if (placement.device == "cpu" && &route_ != &cpu_route())
        ++reasons[cat(placement.op, ", as ", placement.reason)];
    }
    std::vector<std::string> parts;
    parts.reserve(devices.size());
    for (const auto& [device, count] : devices)
      parts.push_back(cat(counted(count, "operator"), " on ", device));
    step.detail = join(parts);
    constexpr int kMostReasons = 8;
    for (int listed = 0; const auto& [reason, count] : reasons) {
      if (++listed <= kMostReasons) step.detail += cat("\n", count, " ", reason);
    }
  }

  Results run_once(Graph& graph, int64_t timeout_ns = kPatienceNs, bool is_nudged = false) const {
    Runner runner(graph);
    runner.set_option("quantize", "true");
    graph.check_input_count(inputs_.size());
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const ir::Value& input = (is_nudged ? nudged_inputs_ : inputs_)[index];
      // A .cix may store an integer in another type than its fallback, and may not know its shape.
      const Port& port = graph.inputs()[index];
      const bool is_alike =
          real_type(port.value) == input.type && ir::compatible(port.value.shape, input.shape);
      const ir::Value own = is_alike || &graph == &*graph_ ? input : sample_input(port, is_nudged);
      runner.set_input(index, {own.data.data(), own.byte_size(), own});
    }
    RunControl control;
    control.arm(timeout_ns, ask_thread_poll);
    runner.run(control);
    Results results;
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      const auto& [spec, data] = runner.output(index);
      std::vector<float>& reals =
          results.emplace_back(ir::has_real_values(spec.type) ? spec.elements() : 0);
      if (!reals.empty()) ir::to_real(spec, {}, data, 0, spec.elements(), reals.data());
    }
    return results;
  }

  // Returns an empty string if they are near.
  std::string difference_from(const Results& expected, const Results& got,
                              const Results& nudged = {}) const {
    if (got.size() != expected.size())
      return cat("it has ", counted(got.size(), "output"), " for ", expected.size());
    for (size_t index = 0; index < got.size(); ++index) {
      const Port& port = graph_->outputs()[index];
      const std::string difference =
          got[index].size() != expected[index].size()
              ? cat("it has ", counted(got[index].size(), "element"), " for ",
                    expected[index].size())
              : ir::find_difference(port.value, got[index], expected[index],
                                    nudged.empty() ? std::span<const float>() : nudged[index]);
      if (!difference.empty()) return cat(port.label(), ": ", difference);
    }
    return "";
  }

  void run_as_at_first() {
    const std::string difference = difference_from(first_, run_once(*graph_));
    if (!difference.empty())
      fail(ErrorKind::kDevice, "the same input gave another result than at first: ", difference);
  }

  void repeat(CheckStep& step) {
    step.cause =
        "the library and the kernel driver are from different releases, or the model uses "
        "something that the device lacks";
    const Clock::time_point start = Clock::now();
    first_ = run_once(*graph_);
    const Seconds first = Clock::now() - start;
    const bool is_cix_npu = &route_ == &cix_route() || options_.device.argument == "zhouyi";
    step.cause =
        cat("the first run worked, so the driver fails on later ones, or a provider draws random "
            "numbers",
            is_cix_npu ? ". Version 5.11.0 of the CIX P1's kernel driver hangs in the second run, "
                         "and some releases of libnoe need reuse_jobs=false"
                       : "");
    std::vector<Seconds> times;
    while (std::ssize(times) < 2 ||
           (std::ssize(times) < kRuns && Clock::now() - start < kRunningTime)) {
      const Clock::time_point begin = Clock::now();
      run_as_at_first();
      times.emplace_back(Clock::now() - begin);
    }
    std::ranges::sort(times);
    quickest_ = times.front();
    step.detail = cat("the first took ", in_milliseconds(first), "; ", times.size(), " more took ",
                      in_milliseconds(times[times.size() / 2]), " at the median, and at most ",
                      in_milliseconds(times.back()));
  }

  void compare(CheckStep& step) {
    const bool is_cix = &route_ == &cix_route();
    if (&route_ == &cpu_route()) return skip(step, "the device is the CPU");
    if (is_cix && options_.fallback.empty())
      return skip(step, "a .cix needs the option \"fallback\", to name its original");
    LoadOptions on_cpu = options_;
    on_cpu.route = &cpu_route();
    on_cpu.is_isolated = false;
    const std::string& path = options_.fallback.empty() ? path_ : options_.fallback;
    std::optional<Graph> reference;
    try {
      reference.emplace(context_, file_source(path), on_cpu);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) throw;
      return skip(step,
                  "the CPU cannot run this model; name its original with the option \"fallback\"");
    }
    const std::string difference =
        difference_from(run_once(*reference), first_, run_once(*reference, kPatienceNs, true));
    step.cause =
        cat(is_cix ? "on libnoe 3.x, first suspect the sign of the zero points. Else " : "",
            "the device computes wrongly, or the model sorts or thresholds values that are close "
            "for this made-up input; npu compare tells on real ones");
    if (!difference.empty()) fail(ErrorKind::kDevice, difference);
    step.detail = cat("it agrees with ", quote(path), " on the CPU");
  }

  void time_out(CheckStep& step) {
    step.cause = "the device does not recover from a run that was given up";
    bool has_timed_out = false;
    // The deadline should pass while the device works, and a run may be quicker than ever.
    for (Seconds limit = quickest_ / 2; !has_timed_out; limit /= 4) {
      try {
        run_once(*graph_, std::chrono::duration_cast<std::chrono::nanoseconds>(limit).count());
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kTimeout) throw;
        has_timed_out = true;
        step.detail = cat("a run ended at its deadline of ", in_milliseconds(limit),
                          ", and the next was right");
      }
    }
    run_as_at_first();
  }

  void restart(CheckStep& step) {
    const int worker = graph_->worker_pid();
    if (worker == 0) return skip(step, "the graph has no worker");
    step.cause =
        "the driver does not free the device when a process dies, or another process is using it";
    const Clock::time_point start = Clock::now();
    kill(worker, SIGKILL);
    try {
      run_once(*graph_);
    } catch (const Error& error) {
      // This run only learns of the death.
      if (error.kind() != ErrorKind::kDevice) throw;
    }
    run_as_at_first();
    step.detail = cat("its worker was killed, and a new one gave the right result after ",
                      in_milliseconds(Clock::now() - start));
  }

  const std::shared_ptr<Context> context_;
  const std::string path_;
  const LoadOptions options_;
  const Route& route_;
  const char* const version_;
  DeviceCheck check_;
  std::optional<Graph> graph_;
  std::vector<ir::Value> inputs_;
  std::vector<ir::Value> nudged_inputs_;
  Results first_;
  Seconds quickest_{};
};

}  // namespace

bool DeviceCheck::has_passed() const {
  return std::ranges::count(steps, Outcome::kFailed, &CheckStep::outcome) == 0;
}

std::string DeviceCheck::text() const {
  constexpr const char* kOutcomes[] = {"ok       ", "FAILED   ", "skipped  "};
  const std::string margin = "\n" + std::string(21, ' ');
  std::string text;
  for (const CheckStep& step : steps) {
    text += cat(step.name, std::string(12 - step.name.size(), ' '),
                kOutcomes[static_cast<int>(step.outcome)]);
    for (const char letter : step.detail) text += letter == '\n' ? margin : std::string(1, letter);
    text += step.cause.empty() ? "\n" : cat(margin, "Likely cause: ", step.cause, ".\n");
  }
  return text;
}

DeviceCheck check_device(const std::shared_ptr<Context>& context, const std::string& path,
                         const LoadOptions& options, const char* version) {
  return Checker(context, path, options, version).run();
}

}  // namespace npu::runtime
