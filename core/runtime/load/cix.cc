#include "runtime/load/cix.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <utility>

#include "runtime/load/cix_order.h"

namespace npu::runtime {
namespace {

std::vector<Port> cix_ports(const std::vector<noe::Tensor>& tensors, const char* noun) {
  std::vector<Port> ports;
  ports.reserve(tensors.size());
  for (const noe::Tensor& tensor : tensors) {
    ports.push_back({.place = cat(noun, " ", ports.size()),
                     .name = tensor.value.name,
                     .id = static_cast<ir::ValueId>(tensor.id),
                     .value = tensor.value,
                     .vendor = {true, tensor.raw_scale, tensor.raw_zero_point, tensor.raw_type,
                                tensor.has_named_type, tensor.has_shape}});
  }
  return ports;
}

// "input_0".
std::string plain_name(const Port& port) {
  std::string name = port.place;
  std::ranges::replace(name, ' ', '_');
  return name;
}

bool lacks_shape(const Port* port) {
  return port->vendor.has_named_type && !port->vendor.has_shape;
}

// `shape` with this many elements, which can settle one open dimension.
std::optional<ir::Shape> fitted(ir::Shape shape, int64_t elements) {
  const int64_t* open = std::find(shape.begin(), shape.end(), ir::kDynamic);
  if (open != shape.end()) {
    const auto axis = static_cast<int>(open - shape.begin());
    shape[axis] = 1;
    if (shape.elements() > 0) shape[axis] = elements / shape.elements();
  }
  return shape.elements() == elements ? std::optional(shape) : std::nullopt;
}

void give_shape(Port& port, const ir::Shape& shape, const std::string& origin) {
  if (!port.vendor.has_named_type) return;
  const std::optional<ir::Shape> fit = fitted(shape, port.value.elements());
  if (!fit) {
    fail(ErrorKind::kInvalidArgument, "in the .cix, ", port.label(), " has ",
         counted(port.value.elements(), "element"), ", and ", origin, " gives it the shape ", shape,
         shape.is_fixed() ? cat(", which has ", shape.elements()) : "");
  }
  if (!port.vendor.has_shape) port.value.shape = *fit;
  port.vendor.has_shape = true;
}

std::vector<Port*> both_sides(Description& description) {
  std::vector<Port*> ports;
  for (auto* side : {&description.inputs, &description.outputs}) {
    for (Port& port : *side) ports.push_back(&port);
  }
  return ports;
}

// `originals` are the fallback's ports, if it was read.
Port* port_named(const std::string& name, const std::vector<Port*>& ports,
                 const std::vector<Port*>& originals) {
  for (const auto* known : {&ports, &originals}) {
    for (size_t index = 0; index < known->size(); ++index) {
      const Port& port = *(*known)[index];
      if (port.name == name || port.value.name == name) return ports[index];
    }
  }
  const auto found =
      std::ranges::find(ports, name, [](const Port* port) { return plain_name(*port); });
  return found == ports.end() ? nullptr : *found;
}

// The one port that the shape fits. Those that have no shape yet come first.
Port* port_fitting(const NamedShape& given, std::vector<Port*> ports, const char* whole) {
  std::vector<std::string> listed;
  listed.reserve(ports.size());
  for (const Port* port : ports) listed.push_back(cat(port->label(), " is ", port->value.shape));
  std::erase_if(ports, [&](const Port* port) {
    const ir::Shape& shape = port->value.shape;
    return shape.is_fixed() ? !fitted(given.shape, shape.elements())
                            : !ir::compatible(given.shape, shape);
  });
  if (std::ranges::any_of(ports, lacks_shape)) std::erase_if(ports, std::not_fn(lacks_shape));
  if (ports.size() == 1) return ports[0];

  const std::string problem = cat("the option \"shapes\" gives ", quote(given.name), " the shape ",
                                  given.shape, ", and ", whole, " has no tensor of that name");
  if (ports.empty()) {
    fail(ErrorKind::kInvalidArgument, problem, " or of ", given.shape.elements(), " elements",
         listed.empty() ? "" : ": ", join(listed));
  }
  listed.clear();
  for (const Port* port : ports) listed.push_back(quote(plain_name(*port)));
  fail(ErrorKind::kInvalidArgument, problem, ", so it is ambiguous; name one of ", join(listed));
}

// The port that each entry of the option "shapes" is for. An unknown name may take only a port that
// no other entry has.
std::vector<Port*> match_shapes(const std::vector<std::string>& entries,
                                const std::vector<Port*>& ports,
                                const std::vector<Port*>& originals, const char* whole) {
  std::vector<Port*> matches;
  matches.reserve(entries.size());
  for (const std::string& text : entries) {
    matches.push_back(port_named(parse_named_shape(text).name, ports, originals));
  }
  for (size_t index = 0; index < entries.size(); ++index) {
    if (matches[index] != nullptr) continue;
    std::vector<Port*> left = ports;
    std::erase_if(left, [&](const Port* port) { return std::ranges::count(matches, port) > 0; });
    matches[index] = port_fitting(parse_named_shape(entries[index]), std::move(left), whole);
  }
  return matches;
}

void apply_shapes_option(const LoadOptions& options, const std::vector<Port*>& ports,
                         const std::vector<Port*>& originals) {
  const std::vector<Port*> matches = match_shapes(options.shapes, ports, originals, "the .cix");
  for (size_t index = 0; index < matches.size(); ++index) {
    const NamedShape given = parse_named_shape(options.shapes[index]);
    if (matches[index]->name.empty()) matches[index]->name = given.name;
    give_shape(*matches[index], given.shape, "the option \"shapes\"");
  }
}

// Puts the ports in their originals' places, and gives those names to the ones that have none.
Order follow(std::vector<Port>& ports, const std::vector<Port>& originals,
             const std::vector<std::string>& option, const char* noun) {
  Order order = match_order(ports, originals, option, noun);
  const std::vector<Port> own = ports;
  for (size_t index = 0; index < ports.size(); ++index) {
    Port& port = ports[index] = own[order[index]];
    port.place = originals[index].place;
    if (port.name.empty()) port.name = originals[index].name;
  }
  return order;
}

// Its numbers may be real values, such as pixels, or plain integers. Only the original tells.
bool is_unscaled_integer(const Port* port) {
  const ir::Value& value = port->value;
  return port->vendor.has_named_type && ir::is_integer(value.type) && value.scale() == 1 &&
         value.zero_point() == 0;
}

// With the option "quantize", the tensor then crosses as the original does.
void copy_meaning(Port& port, const Port& original) {
  if (!is_unscaled_integer(&port) || !original.value.is_present()) return;
  ir::Value& value = port.value;
  value.quantization = real_type(original.value) == ir::Type::kF32
                           ? ir::Quantization::per_tensor(1, 0)
                           : ir::Quantization();
}

void copy_shapes(std::vector<Port>& ports, const std::vector<Port>& originals,
                 const std::string& origin) {
  for (size_t index = 0; index < ports.size(); ++index) {
    const ir::Shape& shape = originals[index].value.shape;
    copy_meaning(ports[index], originals[index]);
    ports[index].vision = originals[index].vision;
    // With more left open, the shape stays flat.
    const bool is_known = shape.has_rank() && std::ranges::count(shape, ir::kDynamic) <= 1;
    if (is_known && lacks_shape(&ports[index])) give_shape(ports[index], shape, origin);
  }
}

// The outputs' shapes may follow from the inputs' only through the model's operators.
void infer_outputs(ir::Model& model, const std::vector<Port>& inputs, const Context& context) {
  const auto is_fixed = [](const Port& port) { return port.value.shape.is_fixed(); };
  if (std::ranges::all_of(output_ports(model), is_fixed)) return;
  ir::Graph graph = model.graph;
  for (size_t index = 0; index < inputs.size(); ++index) {
    ir::Shape& shape = graph.values[graph.inputs[index]].shape;
    const Port& input = inputs[index];
    if (input.vendor.has_shape && ir::compatible(shape, input.value.shape)) {
      shape = input.value.shape;
    }
  }
  try {
    simplify(graph, context.isa());
    model.graph = std::move(graph);
  } catch (const Error& error) {
    // The NPU may run what our engine cannot, and then the shapes that the file declares must do.
    if (error.kind() != ErrorKind::kUnsupported) throw;
  }
}

ir::Model import_original(const Description& cix, const Context& context,
                          const LoadOptions& options) {
  ir::Model model = import_model(context, file_source(options.fallback), options);
  const size_t inputs = input_ports(model).size();
  const size_t outputs = output_ports(model).size();
  if (inputs != cix.inputs.size() || outputs != cix.outputs.size()) {
    fail(ErrorKind::kInvalidArgument, "the .cix has ", counted(cix.inputs.size(), "input"), " and ",
         counted(cix.outputs.size(), "output"), ", and its fallback ", quote(options.fallback),
         " has ", inputs, " and ", outputs);
  }
  return model;
}

// A board need not have the file if its library tells all that the file would.
bool needs_fallback(Description& cix) {
  const std::vector<Port*> ports = both_sides(cix);
  return cix.inputs.size() > 1 || cix.outputs.size() > 1 ||
         std::ranges::any_of(ports, lacks_shape) || std::ranges::any_of(ports, is_unscaled_integer);
}

std::optional<ir::Model> consult_fallback(Description& cix, const Context& context,
                                          const LoadOptions& options) {
  if (options.fallback.empty()) return std::nullopt;
  const bool is_needed = needs_fallback(cix);
  if (!is_needed && options.shapes.empty()) return std::nullopt;
  try {
    return import_original(cix, context, options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kIo) throw;
    if (!is_needed) return std::nullopt;
    throw Error(error.kind(),
                cat(error.detail(),
                    " (this is the fallback, which gives the .cix's tensors their "
                    "order, shapes and meaning)"),
                error.system_error());
  }
}

// The model's outputs, with the sizes that they have for the inputs of the .cix.
std::vector<Port> sized_outputs(ir::Model model, std::vector<Port> inputs, const Context& context,
                                const std::string& origin) {
  std::vector<Port> outputs = output_ports(model);
  copy_shapes(inputs, input_ports(model), origin);
  infer_outputs(model, inputs, context);
  const std::vector<Port> inferred = output_ports(model);
  for (size_t index = 0; index < outputs.size(); ++index) {
    outputs[index].value.shape = inferred[index].value.shape;
  }
  return outputs;
}

void follow_fallback(Compiled& compiled, ir::Model model, const Context& context,
                     const LoadOptions& options) {
  Description& cix = compiled.description;
  recognize(context, model);
  const std::string origin = cat("the fallback ", quote(options.fallback));
  Description original{input_ports(model), output_ports(model)};
  Order inputs = follow(cix.inputs, original.inputs, options.input_order, "input");
  if (cix.outputs.size() > 1 && options.output_order.empty() &&
      std::ranges::count(cix.outputs, "", &Port::name) > 0) {
    original.outputs = sized_outputs(model, cix.inputs, context, origin);
  }
  Order outputs = follow(cix.outputs, original.outputs, options.output_order, "output");
  compiled.executable =
      reordered(std::move(compiled.executable), std::move(inputs), std::move(outputs));

  const std::vector<Port*> ports = both_sides(cix);
  apply_shapes_option(options, ports, both_sides(original));
  copy_shapes(cix.inputs, original.inputs, origin);
  if (std::ranges::any_of(ports, lacks_shape)) infer_outputs(model, cix.inputs, context);
  copy_shapes(cix.outputs, output_ports(model), origin);
}

// The sizes of such inputs tell nothing, so each must be named.
std::vector<ir::Shape> dynamic_input_shapes(const std::vector<noe::Tensor>& tensors,
                                            const LoadOptions& options) {
  std::vector<ir::Shape> shapes;
  for (const Port& port : cix_ports(tensors, "input")) {
    std::optional<ir::Shape> found;
    for (const std::string& text : options.shapes) {
      const auto [name, shape] = parse_named_shape(text);
      const bool is_only = tensors.size() == 1 && options.shapes.size() == 1;
      if (is_only || name == port.name || name == plain_name(port)) found = shape;
    }
    require_support(found && found->is_fixed(),
                    "it has dynamic shapes, so the option \"shapes\" must give all the sizes of ",
                    quote(port.name.empty() ? plain_name(port) : port.name));
    shapes.push_back(*found);
  }
  return shapes;
}

}  // namespace

Compiled compile_cix(Context& /*context*/, const Source& source, const LoadOptions& options) {
  require_support(!source.build, "the device \"noe\" runs only a .cix, which cixbuild compiles");
  const std::filesystem::path folder = std::filesystem::path(source.path).parent_path();
  noe::Loaded loaded =
      noe::load(options.device_settings(), {source.read, folder.empty() ? "." : folder.string(),
                                            [&](const std::vector<noe::Tensor>& inputs) {
                                              return dynamic_input_shapes(inputs, options);
                                            }});
  require_support(options.outputs.empty() && options.states.empty() && options.signature.empty(),
                  "a .cix does not take the options \"outputs\", \"state\" and \"signature\"");
  Description description{cix_ports(loaded.inputs, "input"), cix_ports(loaded.outputs, "output")};
  description.placements = {{0, "CIX_GRAPH", "", "noe", "a .cix runs on the NPU as a whole"}};
  return {std::move(description), std::move(loaded.executable)};
}

void label_cix(Compiled& compiled, const Context& context, const LoadOptions& options) {
  Description& description = compiled.description;
  if (options.fallback.empty() && !(options.input_order.empty() && options.output_order.empty())) {
    fail(ErrorKind::kInvalidArgument,
         R"(the options "input_order" and "output_order" need the option "fallback")");
  }
  naming(file_source(options.fallback), [&] {
    if (std::optional<ir::Model> model = consult_fallback(description, context, options)) {
      follow_fallback(compiled, std::move(*model), context, options);
    } else {
      apply_shapes_option(options, both_sides(description), {});
    }
  });
  for (Port* port : both_sides(description)) {
    if (port->name.empty()) port->name = plain_name(*port);
    port->value.name = port->name;
    port->example = port->value.shape;
  }
  if (!description.outputs.empty()) description.placements[0].name = description.outputs[0].name;
}

LoadOptions options_for_fallback(const ir::Model& model, LoadOptions options) {
  Description original{input_ports(model), output_ports(model)};
  // A mistake in these shows on a laptop too, and not first on the board.
  if (!options.input_order.empty()) given_order(original.inputs, options.input_order, "input");
  if (!options.output_order.empty()) given_order(original.outputs, options.output_order, "output");
  const std::vector<std::string> entries = std::exchange(options.shapes, {});
  const std::vector<Port*> matches = match_shapes(entries, both_sides(original), {}, "the model");
  for (size_t index = 0; index < entries.size(); ++index) {
    const std::string& text = entries[index];
    for (const Port& input : original.inputs) {
      if (&input != matches[index]) continue;
      options.shapes.push_back(input.name + text.substr(text.rfind('=')));
    }
  }
  return options;
}

}  // namespace npu::runtime
