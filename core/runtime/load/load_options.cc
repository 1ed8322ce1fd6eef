#include "runtime/load/load_options.h"

#include <algorithm>

#include "process/child_process.h"
#include "runtime/load/state.h"
#include "runtime/spike_train.h"

namespace npu::runtime {
namespace {

constexpr int64_t kUsualGraceMs = 2000;
// Teflon takes 10 s to compile a small model.
constexpr int64_t kUsualLoadLimitMs = 60'000;

std::vector<Port> ports_of(const ir::Model& model, const std::vector<ir::ValueId>& ids,
                           const char* noun) {
  std::vector<Port> ports;
  for (size_t index = 0; index + model.graph.states.size() < ids.size(); ++index) {
    ports.push_back(make_port(model, ids[index], cat(noun, " ", index)));
  }
  return ports;
}

std::string list_names(std::span<const Port> ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(quote(port.name));
  return names.empty() ? "none" : join(names);
}

// Converters fix the sizes of an input that its operators could follow, and TFLite lets a caller
// change them.
void free_fixed_sizes(ir::Model& model, const NamedShape& given) {
  const std::vector<Port> inputs = input_ports(model);
  const size_t index = find_input(inputs, given.name, ErrorKind::kInvalidArgument);
  ir::Shape& shape = model.graph.values[model.graph.inputs[index]].shape;
  if (shape.rank() != given.shape.rank() || ir::compatible(shape, given.shape)) return;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (ir::compatible(shape[axis], given.shape[axis])) continue;
    model.resized.push_back(cat("axis ", axis, " of ", inputs[index].label(), " from ", shape[axis],
                                " to ", given.shape[axis]));
    shape[axis] = given.shape[axis];
  }
  // What the file says of other tensors no longer holds.
  for (ir::Declaration& declared : model.declarations) {
    if (declared.shape.has_rank()) declared.shape = ir::Shape::dynamic(declared.shape.rank());
  }
}

}  // namespace

LoadOptions::LoadOptions(Options options)
    : given(options),
      outputs(options.take_all("outputs")),
      shapes(options.take_all("shapes")),
      states(options.take_all("state")),
      signature(options.take("signature").value_or("")),
      member(options.take("member").value_or("")),
      dt(options.take_real("dt")),
      reset(options.take("reset")),
      memory_limit(options.take_integer("memory_limit", 1, INT64_MAX)),
      seed(options.take_integer("seed", 0, INT64_MAX)) {
  take_device(options);
  take_isolation(options);
  options.finish();
  for (std::string& text : shapes) text = with_empty_axes_dynamic(text, states);
}

void LoadOptions::take_device(Options& options) {
  if (const auto name = options.take("device")) {
    std::vector<std::string> forms;
    for (const Route& each : routes()) {
      const std::string start = cat(each.name, each.argument != nullptr ? ":" : "");
      forms.push_back(quote(cat(start, each.argument != nullptr ? each.argument : "")));
      if (!name->starts_with(start) || (*name == start) != (each.argument == nullptr)) continue;
      route = &each;
      device.argument = name->substr(start.size());
    }
    if (route == nullptr) options.reject("device", cat("one of ", join(forms)), *name);
  }
  fallback = options.take("fallback").value_or("");
  input_order = options.take_all("input_order");
  output_order = options.take_all("output_order");
  device.allow_cpu = options.take_flag("allow_cpu").value_or(false);
  device.check = options.take_flag("delegate_check").value_or(false);
  device.reuses_jobs = options.take_flag("reuse_jobs");
  device.cache = options.take("cache");
  for (const char* key : {"delegate_options", "provider_options"}) {
    for (const std::string& pair : options.take_all(key)) {
      const size_t split = pair.find('=');
      if (split == std::string::npos) options.reject(key, "KEY=VALUE", pair);
      device.options.emplace_back(pair.substr(0, split), pair.substr(split + 1));
    }
  }
}

void LoadOptions::take_isolation(Options& options) {
  const auto take_time = [&](const char* key, int64_t least, int64_t usual) {
    return std::chrono::milliseconds(options.take_integer(key, least, INT32_MAX).value_or(usual));
  };
  is_isolated = options.take_flag("isolated");
  grace = take_time("grace_ms", 0, kUsualGraceMs);
  load_limit = take_time("load_timeout_ms", 1, kUsualLoadLimitMs);
  if (is_isolated.value_or(true)) device.grace = grace;
  device.environment = options.take_all("environment");
  for (const std::string& pair : device.environment) {
    if (pair.find('=') == std::string::npos) options.reject("environment", "NAME=VALUE", pair);
  }
}

const Route& LoadOptions::route_for(const std::string& path) const {
  const bool is_cix = path.ends_with(".cix") || path.ends_with(".CIX");
  if (is_cix && route != nullptr && route != &cix_route()) {
    fail(ErrorKind::kUnsupported, quote(path),
         ": a .cix runs only on the device \"noe\"; elsewhere, load the model that it was made "
         "from");
  }
  return route != nullptr ? *route : is_cix ? cix_route() : cpu_route();
}

DeviceSettings LoadOptions::device_settings() const {
  DeviceSettings settings = device;
  if (settings.environment.empty()) settings.environment = current_environment();
  return settings;
}

isolated::Settings LoadOptions::worker_settings(const Route& to) const {
  const DeviceSettings settings = device_settings();
  return {to.worker_environment != nullptr ? to.worker_environment(settings) : settings.environment,
          grace, load_limit};
}

void LoadOptions::apply(ir::Model& model) const {
  ir::Graph& graph = model.graph;
  for (const std::string& text : shapes) {
    if (model.is_tflite) free_fixed_sizes(model, parse_named_shape(text));
    const auto [index, shape] = parse_input_shape(input_ports(model), text);
    graph.values[graph.inputs[index]].shape = shape;
  }
  std::vector<ir::ValueId> chosen;
  for (const std::string& name : outputs) chosen.push_back(find_tensor(model, name));
  for (const std::string& pair : states) add_state(model, pair);
  if (!chosen.empty()) {
    chosen.insert(chosen.end(), graph.outputs.end() - std::ssize(graph.states),
                  graph.outputs.end());
    graph.outputs = chosen;
  }
}

std::vector<Port> input_ports(const ir::Model& model) {
  return ports_of(model, model.graph.inputs, "input");
}

std::vector<Port> output_ports(const ir::Model& model) {
  return ports_of(model, model.graph.outputs, "output");
}

size_t find_input(std::span<const Port> inputs, std::string_view name, ErrorKind kind) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].name == name) return index;
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].value.name == name) return index;
  }
  fail(kind, "the graph has no input ", quote(name), "; it has ", list_names(inputs));
}

// The graph's own outputs come first, since names need not be unique.
ir::ValueId find_tensor(const ir::Model& model, std::string_view name) {
  const std::vector<Port> outputs = output_ports(model);
  for (const Port& port : outputs) {
    if (port.name == name || port.value.name == name) return port.id;
  }
  std::vector<ir::ValueId> found;
  for (ir::ValueId id = 0; id < std::ssize(model.declarations) && !name.empty(); ++id) {
    if (model.graph.values[id].name == name || model.declarations[id].alias == name) {
      found.push_back(id);
    }
  }
  if (found.size() == 1) return found[0];
  fail(ErrorKind::kInvalidArgument, "the model has ", found.empty() ? "no" : cat(found.size()),
       found.empty() ? " tensor" : " tensors", " named ", quote(name), "; its outputs are ",
       list_names(outputs));
}

NamedShape parse_named_shape(const std::string& text) {
  const size_t split = text.rfind('=');
  const auto dimensions =
      split == std::string::npos ? std::nullopt : parse_integers(text.substr(split + 1));
  if (!dimensions) {
    Options().reject("shapes", "a name and dimensions, as in \"x=1,224,224,3\"", text);
  }
  const ir::Shape shape(*dimensions);
  blaming(ErrorKind::kInvalidArgument, [&] { ir::check_size(shape); });
  return {text.substr(0, split), shape};
}

InputShape parse_input_shape(std::span<const Port> inputs, const std::string& text) {
  auto [name, shape] = parse_named_shape(text);
  const size_t index = find_input(inputs, name, ErrorKind::kInvalidArgument);
  const ir::Value& input = inputs[index].value;
  if (inputs[index].is_spike_train) {
    shape = with_omitted_axes(inputs[index], {input.type, shape}).spec.shape;
  }
  if (!ir::compatible(shape, input.shape)) {
    fail(ErrorKind::kInvalidArgument, inputs[index].label(), " is ", input,
         ", so the option \"shapes\" cannot make it ", shape);
  }
  return {index, ir::merge(shape, input.shape)};
}

}  // namespace npu::runtime
