#include "runtime/generation/decoder_ports.h"

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "base/file.h"
#include "base/text.h"
#include "metadata/json.h"

namespace npu::runtime {
namespace {

using Role = DecoderPorts::Role;

constexpr std::pair<std::string_view, Role> kRoles[] = {
    {"input_ids", Role::kTokens},
    {"attention_mask", Role::kMask},
    {"decoder_attention_mask", Role::kMask},
    {"position_ids", Role::kPositions},
    {"cache_position", Role::kPositions},
    {"encoder_attention_mask", Role::kEncoderMask},
    {"use_cache_branch", Role::kUsesCache},
    {"num_logits_to_keep", Role::kLogitsToKeep},
    {"logits_to_keep", Role::kLogitsToKeep},
};

std::optional<size_t> port_named(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found != ports.end() ? std::optional<size_t>(found - ports.begin()) : std::nullopt;
}

std::optional<size_t> output_for_cache(const Graph& graph, std::string_view name) {
  for (const std::string_view prefix : {"past_key_values", "past"}) {
    if (!name.starts_with(prefix)) continue;
    if (const auto output = port_named(graph.outputs(), cat("present", name.substr(prefix.size()))))
      return output;
  }
  return std::nullopt;
}

// A cache is [..., batch, heads, length, size]. A size that the input leaves open, its output
// knows.
ir::Shape empty_shape(const Port& input, const Port& output) {
  ir::Shape shape = input.value.shape;
  const int rank = shape.rank();
  if (rank < 3 || shape[-2] != ir::kDynamic || input.value.type != output.value.type) {
    fail(ErrorKind::kUnsupported, input.label(), " is ", input.value,
         ", which is not a cache that ", output.label(), " makes longer");
  }
  for (int axis = 0; axis < rank; ++axis) {
    if (output.value.shape.rank() == rank)
      shape[axis] = ir::merge(shape[axis], output.value.shape[axis]);
    if (axis == rank - 2) shape[axis] = 0;
    if (shape[axis] == ir::kDynamic && axis == std::max(rank - 4, 0)) shape[axis] = 1;
  }
  if (!shape.is_fixed()) {
    fail(ErrorKind::kUnsupported, input.label(), " is ", input.value,
         "; give its heads and their size with the option \"shapes\"");
  }
  return shape;
}

std::optional<metadata::Json> read_settings(const std::filesystem::path& path) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return std::nullopt;
  const Buffer bytes = read_file(path);
  std::string_view text(bytes.data<char>(), bytes.size());
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::optional<metadata::Json> settings = metadata::parse_json(text);
  require(settings.has_value(), quote(path.string()),
          " is not JSON; mend it, or give the option \"context_length\"");
  return settings;
}

}  // namespace

DecoderPorts::DecoderPorts(const Graph& graph) {
  const std::vector<Port>& inputs = graph.inputs();
  for (size_t input = 0; input < inputs.size(); ++input) {
    const Port& port = inputs[input];
    const auto* known =
        std::ranges::find(kRoles, port.name, &std::pair<std::string_view, Role>::first);
    Role& role = roles.emplace_back(known != std::end(kRoles) ? known->second : Role::kGiven);
    const ir::Type type = port.value.type;
    if (role != Role::kGiven && type != ir::Type::kPred && type != ir::Type::kS32 &&
        type != ir::Type::kS64) {
      fail(ErrorKind::kUnsupported, port.label(), " is ", port.value,
           ", and a generator can give it only s32, s64 or pred");
    }
    is_merged |= role == Role::kUsesCache;
    if (const std::optional<size_t> output = output_for_cache(graph, port.name)) {
      role = Role::kCache;
      caches.push_back({input, *output, empty_shape(port, graph.outputs()[*output]),
                        port.name.find(".encoder.") != std::string::npos});
    }
  }
  const std::optional<size_t> ids = port_named(inputs, "input_ids");
  const std::optional<size_t> scores = port_named(graph.outputs(), "logits");
  if (!graph.states().empty()) {
    fail(ErrorKind::kInvalidArgument,
         "a generator keeps the cache itself; load the model without the option \"state\"");
  }
  if (!ids || !scores || caches.empty()) {
    fail(ErrorKind::kUnsupported,
         "a generator needs a decoder with a cache, and this graph has no ",
         !ids      ? R"(input "input_ids")"
         : !scores ? R"(output "logits")"
                   : R"(input "past_key_values..." with an output "present...")");
  }
  tokens = *ids;
  logits = *scores;
  encoder_output = port_named(inputs, "encoder_hidden_states");
}

std::optional<int64_t> stated_context_length(const Graph& graph) {
  const std::filesystem::path& folder = graph.folder();
  if (folder.empty()) return std::nullopt;
  if (const auto genai = read_settings(folder / "genai_config.json");
      genai && genai->find("model") != nullptr) {
    if (const auto length = parse_integer(genai->find("model")->text_of("context_length"));
        length > 0)
      return length;
  }
  auto settings = read_settings(folder / "config.json");
  // Hugging Face's repositories keep their exports in a folder of this name.
  if (!settings && folder.filename() == "onnx")
    settings = read_settings(folder.parent_path() / "config.json");
  for (const char* key : {"max_target_positions", "max_position_embeddings", "n_positions"}) {
    if (const auto length = settings ? parse_integer(settings->text_of(key)) : std::nullopt;
        length > 0)
      return length;
  }
  return std::nullopt;
}

}  // namespace npu::runtime
