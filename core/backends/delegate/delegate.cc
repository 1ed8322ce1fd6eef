#include "backends/delegate/delegate.h"

#include <glob.h>

#include <algorithm>

#include "backends/delegate/probes.h"
#include "backends/delegate/split_program.h"

namespace npu::delegate {
namespace {

// A library has no version to ask for, so a delegate object of its own is asked what it would
// claim. No other may be alive meanwhile, since etnaviv has state for the whole process.
Trust question(const Settings& settings) {
  return judge(Host(settings, make_questionnaire(), Trust::kChecksClaims).ask());
}

// The operators that have work to do are left on the CPU, with no reason yet.
std::vector<Placement> list_operators(const ir::Model& model, const Network& network) {
  std::vector<Placement> placements;
  for (const tflite::view::Operator& op : model.delegate_view->operators) {
    const Operation& operation = network.operations[placements.size()];
    Placement placement{std::ssize(placements), op.name, "", "cpu", ""};
    if (!op.outputs.empty()) placement.name = model.graph.values[op.outputs[0]].name;
    if (!operation.is_needed) {
      placement.device = "none";
      placement.reason = "no output needs it";
    } else if (operation.nodes.empty()) {
      placement.reason = "it is worked out at load";
    }
    placements.push_back(std::move(placement));
  }
  return placements;
}

std::vector<Placement> place_operators(const ir::Model& model, const Host& host) {
  std::vector<Placement> placements = list_operators(model, host.network());
  int partitions = 0;
  for (const Piece& piece : host.plan()) {
    const bool is_delegated = host.partition(piece) != nullptr;
    partitions += is_delegated ? 1 : 0;
    for (const OperationId id : piece.operations) {
      if (id >= std::ssize(placements)) continue;
      const std::string& withheld = host.network().operations[id].withheld;
      if (is_delegated) placements[id].device = "delegate";
      placements[id].reason = is_delegated       ? cat("claimed, in partition ", partitions)
                              : withheld.empty() ? host.refusal(id)
                                                 : cat("not offered: ", withheld);
    }
  }
  return placements;
}

// Settles the inputs and outputs that the runtime describes to the caller.
void settle_ports(ir::Graph& graph, const Network& network) {
  const auto settle = [&](std::span<const ir::ValueId> ids, std::span<const ir::ValueId> known) {
    for (size_t index = 0; index < ids.size(); ++index) {
      graph.values[ids[index]] = network.values[known[index]];
    }
  };
  settle(graph.inputs, network.inputs);
  settle(graph.outputs, network.outputs);
}

// The model keeps its dynamic dimensions, and is simplified as a whole.
Compiled compile_without_delegate(ir::Model& model, std::string reason,
                                  std::vector<Placement> placements,
                                  const CpuCompiler& compile_for_cpu) {
  std::unique_ptr<Executable> program;
  try {
    program = compile_for_cpu(model.graph);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnsupported) throw;
    fail(error.kind(), reason, ", and ", error.detail());
  }
  const Network network = analyse(model, OpenShapes::kKeep, compile_for_cpu);
  if (placements.empty()) placements = list_operators(model, network);
  for (Placement& placement : placements) {
    if (placement.reason.empty()) placement.reason = reason;
  }
  settle_ports(model.graph, network);
  return {std::move(program), std::move(placements), std::move(reason)};
}

// If not, the delegate is spared the questions, and its device a second opening.
bool trust_matters(const Network& network) {
  std::vector<bool> is_claimed;
  for (const Operation& operation : network.operations) {
    if (blind_spot(network, operation) != nullptr) return true;
    is_claimed.push_back(is_claimed_blindly(operation));
  }
  const auto cut = [&](Trust trust) {
    return cut_into_partitions(network, undivided_plan(network), is_claimed, trust);
  };
  return cut(Trust::kClaimsBlindly) != cut(Trust::kChecksClaims);
}

Network analyse_for_delegate(const ir::Model& model, const CpuCompiler& compile_for_cpu) {
  try {
    return analyse(model, OpenShapes::kFixAsSuggested, compile_for_cpu);
  } catch (const Error& error) {
    // The sizes that a file suggests need not work.
    if (error.kind() != ErrorKind::kInvalidModel) throw;
    return analyse(model, OpenShapes::kKeep, compile_for_cpu);
  }
}

std::unique_ptr<Host> hand_over(Network network, const Settings& settings, Trust trust) {
  for (Operation& operation : network.operations) {
    const char* fault = trust == Trust::kClaimsBlindly ? blind_spot(network, operation) : nullptr;
    if (fault == nullptr) continue;
    operation.withheld = cat("the delegate claims operators unchecked, and ", fault);
  }
  auto host = std::make_unique<Host>(settings, std::move(network), trust);
  host->hand_over();
  return host;
}

std::unique_ptr<Host> start_host(const ir::Model& model, const Settings& settings,
                                 const CpuCompiler& compile_for_cpu) {
  Network network = analyse_for_delegate(model, compile_for_cpu);
  screen(network);
  if (!trust_matters(network)) {
    std::unique_ptr<Host> host = hand_over(network, settings, Trust::kUnknown);
    // It may claim less than was foreseen, and so have other partitions.
    if (!host->needs_trust()) return host;
  }
  return hand_over(std::move(network), settings, question(settings));
}

// Creating a delegate proves little: on a Vivante GPU without NN cores, only `init` fails.
void try_compiling(const Settings& settings, Trust trust) {
  const std::unique_ptr<Host> host = hand_over(make_plain_convolution(), settings, trust);
  if (host->partition(host->plan()[0]) != nullptr || host->refusal(0) == Host::kNotClaimed) return;
  fail(ErrorKind::kDevice, host->label(), " failed on a plain convolution: ", host->refusal(0));
}

}  // namespace

Compiled compile(ir::Model& model, const Settings& settings, const CpuCompiler& compile_for_cpu) {
  require_support(model.delegate_view != nullptr, "a delegate runs only .tflite models");
  std::unique_ptr<Host> host;
  try {
    host = start_host(model, settings, compile_for_cpu);
  } catch (const DeviceAbsent& absent) {
    if (!settings.allow_cpu) throw;
    return compile_without_delegate(model, absent.detail(), {}, compile_for_cpu);
  }

  std::vector<Placement> placements = place_operators(model, *host);
  if (std::ranges::count(placements, "delegate", &Placement::device) == 0) {
    std::string reason = cat(host->label(), " runs none of the model's operators");
    host.reset();
    return compile_without_delegate(model, std::move(reason), std::move(placements),
                                    compile_for_cpu);
  }
  settle_ports(model.graph, host->network());
  return {make_split_program(std::move(host), settings.check, compile_for_cpu),
          std::move(placements), ""};
}

std::string find_teflon() {
  std::string path = "libteflon.so";
  for (const char* folder : {"/usr/local/lib/*", "/usr/local/lib*", "/usr/lib/*", "/usr/lib*"}) {
    glob_t found{};
    const bool is_there = glob(cat(folder, "/", path).c_str(), 0, nullptr, &found) == 0;
    if (is_there) path = found.gl_pathv[0];
    globfree(&found);
    if (is_there) break;
  }
  return path;
}

Probe probe(const std::string& library) {
  try {
    const Trust trust = question({library});
    try_compiling({library}, trust);
    if (trust == Trust::kChecksClaims) return {true, "it found its device"};
    return {true,
            "it found its device, but claims operators unchecked, as Mesa 24.2 and 24.3 do, so it "
            "is given only plain u8 convolutions and additions"};
  } catch (const Error& error) {
    return {false, error.detail()};
  }
}

}  // namespace npu::delegate
