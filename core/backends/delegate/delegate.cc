#include "backends/delegate/delegate.h"

#include <glob.h>

#include <algorithm>

#include "backends/delegate/probes.h"
#include "backends/delegate/split_program.h"

namespace npu::delegate {
namespace {

// A library has no name or version to ask for, so a delegate object of its own is asked what it
// would claim. No other may be alive meanwhile, since etnaviv has state for the whole process.
Kind identify(const DeviceSettings& settings) {
  const Host::Answers answers = Host(settings, make_questionnaire(), Kind::kOther).ask();
  return judge(answers.kernel, answers.claimed);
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
Hosted compile_without_delegate(ir::Model& model, std::string reason,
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

Network analyse_for_delegate(const ir::Model& model, const CpuCompiler& compile_for_cpu) {
  try {
    return analyse(model, OpenShapes::kFixAsSuggested, compile_for_cpu);
  } catch (const Error& error) {
    // The sizes that a file suggests need not work.
    if (error.kind() != ErrorKind::kInvalidModel) throw;
    return analyse(model, OpenShapes::kKeep, compile_for_cpu);
  }
}

std::unique_ptr<Host> hand_over(Network network, const DeviceSettings& settings, Kind kind) {
  screen(network, kind);
  auto host = std::make_unique<Host>(settings, std::move(network), kind);
  host->hand_over();
  return host;
}

// Teflon runs no operator that a vendor's compiler made, and a Coral takes seconds to open again.
bool is_precompiled(const Network& network) {
  return std::ranges::any_of(network.operations, [](const Operation& operation) {
    return operation.shown.name == "edgetpu-custom-op" || operation.shown.name == "ethos-u";
  });
}

}  // namespace

Hosted host(ir::Model& model, const HostRequest& request) {
  require_support(model.delegate_view != nullptr, "a delegate runs only .tflite models");
  const DeviceSettings& settings = request.settings;
  const CpuCompiler& compile_for_cpu = request.compile_for_cpu;
  std::unique_ptr<Host> host;
  try {
    Network network = analyse_for_delegate(model, compile_for_cpu);
    const Kind kind = is_precompiled(network) ? Kind::kOther : identify(settings);
    host = hand_over(std::move(network), settings, kind);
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
  host->warm_up();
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

// Creating a delegate proves little: on a Vivante GPU without NN cores, only `init` fails.
std::string probe(const DeviceSettings& settings) {
  const Kind kind = identify(settings);
  const std::unique_ptr<Host> host = hand_over(make_plain_convolution(), settings, kind);
  if (host->partition(host->plan()[0]) == nullptr && host->refusal(0) != Host::kNotClaimed) {
    fail(ErrorKind::kDevice, host->label(), " failed on a plain convolution: ", host->refusal(0));
  }
  if (kind != Kind::kEarlyTeflon) return "it found its device";
  return "it found its device, but claims operators unchecked, as Mesa 24.2 and 24.3 do, so it "
         "is given only plain u8 convolutions and additions";
}

}  // namespace npu::delegate
