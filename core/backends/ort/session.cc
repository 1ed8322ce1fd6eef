#include "backends/ort/session.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "base/printable.h"
#include "ir/graph_size.h"

namespace npu::ort {
namespace {

namespace fs = std::filesystem;
using Lines = std::vector<std::string>;

std::string_view text_between(std::string_view text, char open, char close) {
  const size_t start = text.find(open) + 1;
  return text.substr(start, text.rfind(close) - start);
}

// The log has "All nodes placed on [PROVIDER]", or for each provider "Node(s) placed on [PROVIDER]"
// and then a line "TYPE (NAME)" for each node. Those are the nodes after ONNX Runtime's own
// changes.
std::vector<Placement> read_placements(const Lines& log, const ir::Graph& graph) {
  std::vector<Placement> placements;
  Placement like;
  for (const std::string& line : log) {
    if (line.find("placed on [") != std::string::npos) {
      const std::string provider = printable(text_between(line, '[', ']'));
      like = {.device = provider == "CPUExecutionProvider" ? "cpu" : "ort",
              .reason = cat("ONNX Runtime gave it to ", provider)};
      if (line.find("All nodes") == std::string::npos) continue;
      for (const ir::SourceOperator& op : ir::source_operators(graph))
        placements.push_back({op.index, op.op, op.name, like.device, like.reason});
      return placements;
    } else if (!like.device.empty() && line.ends_with(')')) {
      const size_t start = line.find_first_not_of(' ');
      placements.push_back({std::ssize(placements),
                            printable(line.substr(start, line.find(" (", start) - start)),
                            printable(text_between(line, '(', ')')), like.device, like.reason});
    }
  }
  return placements;
}

// Protocol Buffers merge what is appended to a message, so this makes inner tensors outputs.
std::string more_outputs(const ir::Model& model) {
  enum Field { kName = 1, kGraph = 7, kOutput = 12 };
  std::string bytes;
  for (const ir::ValueId id : model.graph.outputs) {
    if (model.declarations[id].is_output) continue;
    protozero::pbf_writer file(bytes);
    protozero::pbf_writer graph(file, kGraph);
    protozero::pbf_writer(graph, kOutput).add_string(kName, model.graph.values[id].name);
  }
  return bytes;
}

// NPUs compile for fixed shapes, and ONNX Runtime fixes a dimension by its name.
std::map<std::string, int64_t> fixed_dimensions(const ir::Model& model) {
  std::map<std::string, int64_t> sizes;
  for (const ir::ValueId id : model.graph.inputs) {
    const ir::Shape& shape = model.graph.values[id].shape;
    const std::vector<std::string>& names = model.declarations[id].dimension_names;
    for (int axis = 0; axis < std::min<int64_t>(shape.rank(), std::ssize(names)); ++axis) {
      // Exporters may give one name to two sizes.
      const auto [known, is_new] = sizes.try_emplace(names[axis], shape[axis]);
      if (known->second != shape[axis]) known->second = ir::kDynamic;
    }
  }
  std::erase_if(sizes,
                [](const auto& pair) { return pair.first.empty() || pair.second == ir::kDynamic; });
  return sizes;
}

class Opener {
 public:
  Opener(const Api& api, const Provider& provider, const ir::Model& model,
         const HostRequest& request)
      : api_(api), provider_(provider), model_(model), request_(request) {}

  Session open() const {
    const fs::path folder = provider_.is_cpu() ? "" : cache_folder(request_.settings);
    if (folder.empty()) return compile({});
    const fs::path entry = folder / cat(key());
    if (std::optional<Session> cached = open_cached(entry)) return std::move(*cached);

    // An entry appears whole, by a rename, since other processes may be loading the same model.
    const fs::path draft = folder / cat("draft-", getpid());
    std::error_code error;
    fs::remove_all(draft, error);
    const bool can_write = fs::create_directories(draft, error);
    struct Cleanup {
      const fs::path& draft;
      std::error_code& error;
      ~Cleanup() { fs::remove_all(draft, error); }
    } cleanup{draft, error};
    Session session = compile(can_write ? draft : "");
    if (!fs::exists(draft / kCompiledFile, error) ||
        std::ranges::count(session.placements, "ort", &Placement::device) == 0)
      return session;
    fs::rename(draft, entry, error);
    // A provider that was told to log everything goes on doing so, and a fresh session is quiet.
    session = {};
    std::optional<Session> cached = open_cached(entry);
    return cached ? std::move(*cached) : compile({});
  }

 private:
  static constexpr const char* kCompiledFile = "model.onnx";
  static constexpr const char* kLogFile = "placement.txt";

  uint64_t key() const {
    std::string all = cat(api_.label(), "\n", request_.settings.argument, "\n",
                          request_.external_data.value_or(0), more_outputs(model_));
    for (const std::string& library : {api_.file(), request_.settings.argument}) {
      std::error_code no_file;
      all += cat(
          "\n", fs::file_size(library, no_file), " ",
          static_cast<int64_t>(fs::last_write_time(library, no_file).time_since_epoch().count()));
    }
    for (const auto& [name, value] : request_.settings.options) all += cat("\n", name, "=", value);
    for (const auto& [name, size] : fixed_dimensions(model_)) all += cat("\n", name, ":", size);
    return digest(request_.bytes, digest(std::as_bytes(std::span(all))));
  }

  Owned make_options(int32_t log_level, const fs::path& compiled = {}) const {
    Owned options = api_.own(api_.get(Call::kCreateSessionOptions), Call::kReleaseSessionOptions);
    const auto set = [&](const char* key, const char* value) {
      api_.call(Call::kAddConfigEntry, options.get(), key, value);
    };
    api_.call(Call::kSetSessionLogLevel, options.get(), log_level);
    api_.call(Call::kSetThreads, options.get(), request_.threads);
    // Without this, its 8-bit kernels saturate on AVX2.
    set("session.x64quantprecision", "1");
    // Release 1.20 folds a Pad into an AveragePool wrongly.
    set("optimization.disable_specified_optimizers", "Pad_Fusion");
    if (!compiled.empty()) {
      set("ep.context_enable", "1");
      set("ep.context_embed_mode", "1");
      set("ep.context_file_path", compiled.c_str());
    }
    for (const auto& [name, size] : fixed_dimensions(model_))
      api_.call(Call::kFixDimension, options.get(), name.c_str(), size);
    provider_.add_to(options.get());
    return options;
  }

  Owned create(const Owned& options, const std::string& path) const {
    return api_.own(api_.get(Call::kCreateSession, api_.environment(), path.c_str(), options.get()),
                    Call::kReleaseSession);
  }

  // With a folder, a provider that can do so leaves its compiled model there.
  Session compile(const fs::path& folder) const {
    const Owned options =
        make_options(kLogEverything, folder.empty() ? "" : folder / kCompiledFile);
    std::string bytes = more_outputs(model_);
    Api::take_placement_log();
    Session session;
    if (request_.external_data) {
      require_support(bytes.empty(),
                      "ONNX Runtime cannot give the inner tensors of a model with external data");
      session.handle = create(options, request_.path);
    } else {
      bytes.insert(0, reinterpret_cast<const char*>(request_.bytes.data()), request_.bytes.size());
      session.handle = api_.own(api_.get(Call::kCreateSessionFromArray, api_.environment(),
                                         bytes.data(), bytes.size(), options.get()),
                                Call::kReleaseSession);
    }
    const Lines log = Api::take_placement_log();
    session.placements = read_placements(log, model_.graph);
    if (log.empty() && !provider_.is_cpu() && !model_.graph.nodes.empty()) {
      fail(ErrorKind::kDevice, api_.label(), " does not say which nodes ", provider_.label(),
           " took");
    }
    if (!folder.empty()) {
      std::ofstream file(folder / kLogFile);
      for (const std::string& line : log) file << line << '\n';
    }
    return session;
  }

  // An entry that no longer opens, as after a change of driver, is removed.
  std::optional<Session> open_cached(const fs::path& entry) const {
    std::ifstream file(entry / kLogFile);
    Lines log;
    for (std::string line; std::getline(file, line);) log.push_back(line);
    try {
      if (!log.empty())
        return Session{create(make_options(kLogErrors), entry / kCompiledFile),
                       read_placements(log, model_.graph)};
    } catch (const Error&) {
      // The model is compiled again, which reports any fault that is not the cache's.
    }
    std::error_code error;
    if (file.is_open()) fs::remove_all(entry, error);
    return std::nullopt;
  }

  const Api& api_;
  const Provider& provider_;
  const ir::Model& model_;
  const HostRequest& request_;
};

}  // namespace

Session open_session(const Api& api, const Provider& provider, const ir::Model& model,
                     const HostRequest& request) {
  return Opener(api, provider, model, request).open();
}

}  // namespace npu::ort
