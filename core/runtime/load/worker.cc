#include "runtime/load/worker.h"

#include <filesystem>
#include <optional>
#include <utility>

#include "backends/cpu/engine/folding_time.h"
#include "backends/isolated/server.h"
#include "ir/serialize.h"
#include "process/helper_main.h"
#include "runtime/load/worker_checks.h"

namespace npu::runtime {

template <class Message>
void fields(Message& message, Port& port) {
  VendorInfo& vendor = port.vendor;
  message(port.place, port.name, port.id, port.value, port.example, vendor.is_present, vendor.scale,
          vendor.zero_point, vendor.type, vendor.has_named_type, vendor.has_shape,
          port.is_spike_train, port.vision, port.has_unproven_shape);
}

template <class Message>
void fields(Message& message, State::Follower& follower) {
  message(follower.axis, follower.input, follower.input_axis);
}

template <class Message>
void fields(Message& message, State& state) {
  message(state.initial, state.shape, state.followers, state.doubtful_axes);
}

template <class Message>
void fields(Message& message, Description& whole) {
  message(whole.inputs, whole.outputs, whole.states, whole.signature, whole.signatures,
          whole.placements, whole.fallback_reason);
}

namespace {

// The first message to a worker.
struct Opening {
  bool is_probe = false;
  // An index into routes().
  int64_t route = 0;
  Options load_options = Options();
  Options context_options = Options();
  std::string path;
  bool is_built = false;
  // The host's at load, so that relative paths mean the same after a restart.
  std::string folder = current_folder();

  static std::string current_folder() {
    std::error_code deleted;
    return std::filesystem::current_path(deleted);
  }
};

template <class Message>
void fields(Message& message, Opening& opening) {
  message(opening.is_probe, opening.route, opening.load_options, opening.context_options,
          opening.path, opening.is_built, opening.folder);
}

const Route& route_of(const Opening& opening) {
  if (opening.route < 0 || opening.route >= std::ssize(routes()) ||
      (opening.is_probe && routes()[opening.route].probe == nullptr)) {
    fail(ErrorKind::kDevice, "the worker was asked for a device that it does not know");
  }
  return routes()[opening.route];
}

void load_and_serve(const MessageSocket& host, const Opening& opening) {
  // The host has checked them.
  const LoadOptions options(opening.load_options);
  const MemoryBudget budget(options.memory_limit);
  const MemoryScope counted(budget);
  std::optional<Context> context;
  Compiled compiled;
  std::optional<isolated::Server> server;
  isolated::answer(host, [&](MessageWriter& reply) {
    const cpu::FoldingTime folding;
    Source source{opening.path, [&] { return isolated::fetch_model(host); }};
    source.fetch_external = [&](const formats::ExternalData& part) {
      MessageWriter name;
      name(part);
      return isolated::fetch_model(host, {name.bytes().begin(), name.bytes().end()});
    };
    if (opening.is_built) {
      source.build = [&] {
        ir::Model model{ir::deserialize(source.read().bytes())};
        model.declarations.resize(model.graph.values.size());
        return model;
      };
    }
    compiled =
        compile(context.emplace(opening.context_options), source, route_of(opening), options);
    const Description& whole = compiled.description;
    server.emplace(*compiled.executable, types_of(whole.inputs, whole.states),
                   types_of(whole.outputs, whole.states));
    server->introduce(reply, MessageWriter()(whole));
  });
  if (server) server->serve(host);
}

void work_for(const MessageSocket& host) {
  Buffer message;
  if (host.receive(message) != MessageSocket::Outcome::kDone) return;
  const auto opening = MessageReader(message.bytes()).read<Opening>();
  // If it is gone, only a relative path will miss it, and say so.
  std::error_code gone;
  std::filesystem::current_path(opening.folder, gone);
  if (!opening.is_probe) return load_and_serve(host, opening);
  isolated::answer(host, [&](MessageWriter& reply) {
    reply(route_of(opening).probe(LoadOptions(opening.load_options).device_settings()));
  });
}

}  // namespace

Compiled compile_in_worker(Context& context, const Source& source, const Route& route,
                           const LoadOptions& options) {
  Opening opening{.route = &route - routes().data(),
                  .load_options = options.given,
                  .path = source.path,
                  .is_built = source.build != nullptr};
  opening.context_options.add("threads", cat(context.pool().threads()));
  opening.context_options.add("isa", context.isa().name);
  const auto read = [&](const isolated::PartName& name) {
    if (name.empty()) return source.read();
    return formats::read_external_data(source.path,
                                       MessageReader(name).read<formats::ExternalData>());
  };
  auto proxy = std::make_unique<isolated::Proxy>(options.worker_settings(route),
                                                 MessageWriter()(opening), read);
  auto description = proxy->description().read<Description>();
  check_workers_description(description, proxy->interface());
  const isolated::Proxy* remote = proxy.get();
  return {std::move(description), std::move(proxy), remote};
}

std::string probe_in_worker(const Route& route, const LoadOptions& options) {
  const Opening opening{
      .is_probe = true, .route = &route - routes().data(), .load_options = options.given};
  const isolated::Settings settings = options.worker_settings(route);
  const Buffer no_model;
  return isolated::Connection(settings)
      .open(MessageWriter()(opening).bytes(),
            [&](const isolated::PartName&) -> const Buffer& { return no_model; })
      .read<std::string>();
}

int worker_main() { return helper_main(work_for); }

}  // namespace npu::runtime
