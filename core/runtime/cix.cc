#include "runtime/cix.h"

#include <algorithm>
#include <utility>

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
  const int64_t* open = std::find(shape.begin(), shape.end(), ir::kOpen);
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

// A name that no tensor has goes to the first one that has no shape yet, and that many elements.
void apply_named_shape(const std::vector<Port*>& ports, const NamedShape& given) {
  const auto first = [&](const auto& matches) {
    const auto found = std::ranges::find_if(ports, matches);
    return found == ports.end() ? nullptr : *found;
  };
  const auto fits = [&](const Port* port) {
    return fitted(given.shape, port->value.elements()).has_value();
  };
  Port* port = first([&](const Port* known) { return known->name == given.name; });
  if (!port) port = first([&](const Port* known) { return plain_name(*known) == given.name; });
  if (!port) port = first([&](const Port* other) { return lacks_shape(other) && fits(other); });
  if (!port) port = first(fits);
  if (!port) {
    std::vector<std::string> sizes;
    sizes.reserve(ports.size());
    for (const Port* other : ports) {
      sizes.push_back(cat(other->label(), " has ", other->value.elements()));
    }
    fail(ErrorKind::kInvalidArgument, "the option \"shapes\" gives ", quote(given.name),
         " the shape ", given.shape, ", and the .cix has no tensor of that name or of ",
         given.shape.elements(), " elements: ", join(sizes));
  }
  if (port->name.empty()) port->name = given.name;
  give_shape(*port, given.shape, "the option \"shapes\"");
}

void copy_names(std::vector<Port>& ports, const std::vector<Port>& originals) {
  for (size_t index = 0; index < ports.size(); ++index) {
    Port& port = ports[index];
    if (port.name.empty()) port.name = originals[index].name;
  }
}

// With the option "quantize", the tensor then crosses as the original does.
void copy_meaning(Port& port, const Port& original) {
  ir::Value& value = port.value;
  const bool is_unscaled = value.scale() == 1 && value.zero_point() == 0;
  if (!port.vendor.has_named_type || !ir::is_integer(value.type) || !is_unscaled) return;
  if (!original.value.is_present()) return;
  value.quantization = real_type(original.value) == ir::Type::kF32
                           ? ir::Quantization::per_tensor(1, 0)
                           : ir::Quantization();
}

void copy_shapes(std::vector<Port>& ports, const std::vector<Port>& originals,
                 const std::string& origin) {
  for (size_t index = 0; index < ports.size(); ++index) {
    const ir::Shape& shape = originals[index].value.shape;
    copy_meaning(ports[index], originals[index]);
    // With more left open, the shape stays flat.
    const bool is_known = shape.has_rank() && std::ranges::count(shape, ir::kOpen) <= 1;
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

}  // namespace

noe::Settings noe_settings(const LoadOptions& options) {
  return {options.variable("NPU_NOE_LIBRARY"),
          options.is_isolated.value_or(true) ? std::optional(options.grace) : std::nullopt};
}

Compiled compile_cix(const Source& source, const LoadOptions& options) {
  require_support(!source.build, "the device \"noe\" runs only a .cix, which cixbuild compiles");
  noe::Loaded loaded = noe::load(noe_settings(options), source.read);
  require_support(options.outputs.empty() && options.states.empty() && options.signature.empty(),
                  "a .cix does not take the options \"outputs\", \"state\" and \"signature\"");
  Description description{cix_ports(loaded.inputs, "input"), cix_ports(loaded.outputs, "output")};
  description.placements = {{0, "CIX_GRAPH", "", "noe", "a .cix runs on the NPU as a whole"}};
  return {std::move(description), std::move(loaded.executable)};
}

void label_cix(Description& description, const Context& context, const LoadOptions& options) {
  std::vector<Port*> ports;
  for (auto* side : {&description.inputs, &description.outputs}) {
    for (Port& port : *side) ports.push_back(&port);
  }
  const auto apply_shapes_option = [&] {
    for (const std::string& text : options.shapes) {
      apply_named_shape(ports, parse_named_shape(text));
    }
  };

  if (options.fallback.empty() || std::ranges::none_of(ports, lacks_shape)) {
    apply_shapes_option();
  } else {
    naming(file_source(options.fallback), [&] {
      ir::Model model = import_original(description, context, options);
      copy_names(description.inputs, input_ports(model));
      copy_names(description.outputs, output_ports(model));
      apply_shapes_option();
      const std::string origin = cat("the fallback ", quote(options.fallback));
      copy_shapes(description.inputs, input_ports(model), origin);
      infer_outputs(model, description.inputs, context);
      copy_shapes(description.outputs, output_ports(model), origin);
    });
  }
  for (Port* port : ports) {
    if (port->name.empty()) port->name = plain_name(*port);
    port->value.name = port->name;
    port->example = port->value.shape;
  }
  if (!description.outputs.empty()) description.placements[0].name = description.outputs[0].name;
}

}  // namespace npu::runtime
