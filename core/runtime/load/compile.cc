#include "runtime/load/compile.h"

#include <utility>

#include "backends/cpu/engine/folding_time.h"
#include "backends/cpu/engine/program.h"
#include "base/model_file.h"
#include "formats/builder/builder.h"
#include "formats/formats.h"
#include "ir/check.h"
#include "ir/graph_size.h"
#include "ir/serialize.h"
#include "metadata/bundle.h"
#include "metadata/metadata.h"
#include "passes/passes.h"
#include "passes/quantized/quantized.h"
#include "runtime/load/cix.h"
#include "runtime/load/outline.h"
#include "vision/recognize.h"

namespace npu::runtime {
namespace {

Description describe_model(const ir::Model& model, const LoadOptions& options) {
  Description whole{input_ports(model), output_ports(model), {}, model.signature, model.signatures};
  for (const auto* ports : {&whole.inputs, &whole.outputs}) {
    for (const Port& port : *ports) {
      require_support(port.value.is_present(), port.label(),
                      " is not a tensor of numbers, but a string, a resource or the like");
    }
  }
  whole.states = describe_states(model, options.states.size());
  return whole;
}

std::vector<Placement> place_on_cpu(const ir::Graph& graph) {
  std::vector<Placement> placements = list_operators(graph);
  for (Placement& placement : placements) {
    placement.device = "cpu";
    placement.reason = "the device is the CPU";
  }
  return placements;
}

std::unique_ptr<Executable> make_program(Context& context, ir::Graph graph) {
  cpu::ThreadPool& pool = context.pool();
  const cpu::Target target = cpu::target_for(graph, context.isa(), pool.threads());
  return std::make_unique<cpu::Program>(std::move(graph), target, &pool);
}

// Shapes that do not fit each other are the option's fault, if it was given.
template <class Action>
auto blaming_shapes(const ir::Model& model, const LoadOptions& options, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (options.shapes.empty() || error.kind() != ErrorKind::kInvalidModel) throw;
    fail(ErrorKind::kInvalidArgument,
         model.resized.empty()
             ? ""
             : cat("the model cannot follow the option \"shapes\", which changes ",
                   join(model.resized), ": "),
         error.detail());
  }
}

Buffer read_source(const Source& source, const LoadOptions& options) {
  return metadata::take_from_bundle(source.read(), options.member);
}

Compiled compile_model(Context& context, ir::Model model, const LoadOptions& options) {
  passes::prune(model.graph);
  std::vector<Placement> placements = place_on_cpu(model.graph);
  blaming_shapes(model, options, [&] { simplify(model.graph, context.isa()); });
  Compiled compiled{describe_model(model, options), make_program(context, std::move(model.graph))};
  compiled.description.placements = std::move(placements);
  return compiled;
}

// With a request, the bytes are left whole for its device, and its `external_data` is filled in.
ir::Model read_model(const Context& context, const Source& source, const LoadOptions& options,
                     const Buffer& bytes, HostRequest* request = nullptr) {
  const auto evaluate = [&](const ir::Operands& operands) {
    return cpu::evaluate_constants(operands, context.isa());
  };
  const auto read_external = [&](const formats::ExternalData& part) {
    Buffer data = source.fetch_external ? source.fetch_external(part)
                                        : formats::read_external_data(source.path, part);
    if (request != nullptr)
      request->external_data = digest(data.bytes(), request->external_data.value_or(0));
    return data;
  };
  auto stated = metadata::salvage_metadata(bytes).encode(true);
  // Giving back the pages of a small file would cost more time than the memory is worth.
  const bool is_large = bytes.size() >= (8 << 20);
  ir::Model model =
      formats::import_model(bytes, {.signature = options.signature,
                                    .read_external = read_external,
                                    .shapes = options.shapes,
                                    .evaluate = evaluate,
                                    .outputs = options.outputs,
                                    .dt = options.dt,
                                    .reset = options.reset,
                                    .is_for_delegate = request != nullptr,
                                    .may_discard_weights = is_large && request == nullptr});
  model.stated = std::move(stated);
  return model;
}

ir::Model within_limits(ir::Model model) {
  const ir::GraphSize size = ir::measure(model.graph);
  ir::check_node_count(size.nodes);
  cpu::FoldingTime::allow_for(size.constant_bytes);
  return model;
}

Compiled compile_hosted(Context& context, const Source& source, HostFunction host,
                        const LoadOptions& options) {
  const DeviceSettings settings = options.device_settings();
  const Buffer bytes = source.build ? Buffer() : read_source(source, options);
  HostRequest request{
      settings, bytes.bytes(), source.path, {}, context.pool().threads(), [&](ir::Graph part) {
        simplify(part, context.isa());
        return make_program(context, std::move(part));
      }};
  ir::Model model = within_limits(
      source.build ? source.build() : read_model(context, source, options, bytes, &request));
  options.apply(model);
  recognize(context, model);
  Hosted hosted = blaming_shapes(model, options, [&] { return host(model, request); });
  if (!hosted.executable)
    return explain_cpu(compile_model(context, std::move(model), options), hosted.fallback_reason);
  Compiled compiled{describe_model(model, options), std::move(hosted.executable)};
  compiled.description.placements = std::move(hosted.placements);
  compiled.description.fallback_reason = std::move(hosted.fallback_reason);
  return compiled;
}

}  // namespace

void simplify(ir::Graph& graph, const cpu::Isa& isa) {
  passes::prune(graph);
  ir::check(graph);
  const auto evaluate_exactly = [](const ir::Operands& operands) {
    return cpu::evaluate_constants(operands, {"reference"});
  };
  passes::fuse_quantized(graph, evaluate_exactly);
  const auto evaluate = [&](const ir::Operands& operands) {
    return cpu::evaluate_constants(operands, isa);
  };
  passes::keep_weights_compressed(graph, evaluate);
  passes::fold_constants(graph, evaluate);
  passes::fuse_groups(graph, evaluate);
  passes::fuse_rotations(graph);
  passes::cancel_transposes(graph, evaluate);
  passes::fuse_patterns(graph, evaluate);
  passes::fuse(graph);
  passes::unify_quantized(graph, evaluate_exactly);
  passes::mark_caches(graph);
  passes::prune(graph);
}

ir::Model import_model(const Context& context, const Source& source, const LoadOptions& options) {
  return within_limits(source.build
                           ? source.build()
                           : read_model(context, source, options, read_source(source, options)));
}

Compiled explain_cpu(Compiled compiled, const std::string& reason) {
  compiled.description.fallback_reason = reason;
  for (Placement& placement : compiled.description.placements) placement.reason = reason;
  return compiled;
}

void recognize(const Context& context, ir::Model& model) {
  // An allowance of its own, so that it takes none of the load's.
  const cpu::FoldingTime folding;
  vision::recognize(model, [&](const ir::Operands& operands) {
    return cpu::evaluate_constants(operands, context.isa());
  });
}

Source file_source(const std::string& path) {
  return {path, [path] { return read_model_file(path); }};
}

Source built_source(const builder::Builder& builder, std::span<const uint32_t> outputs) {
  return {.read = [&builder, outputs] { return ir::serialize(builder.graph(outputs)); },
          .build = [&builder, outputs] { return builder.finish(outputs); }};
}

void naming(const Source& source, FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    const bool blames_file =
        error.kind() == ErrorKind::kInvalidModel || error.kind() == ErrorKind::kUnsupported;
    if (!blames_file || source.build) throw;
    fail(error.kind(), source.path.empty() ? "the model in memory" : quote(source.path), ": ",
         error.detail());
  }
}

Compiled compile_for_cpu(Context& context, const Source& source, const LoadOptions& options) {
  // The file's bytes are freed before weights are packed.
  ir::Model model = import_model(context, source, options);
  const bool is_fallback = !options.fallback.empty() && source.path == options.fallback;
  (is_fallback ? options_for_fallback(model, options) : options).apply(model);
  recognize(context, model);
  return compile_model(context, std::move(model), options);
}

Compiled compile(Context& context, const Source& source, const Route& route,
                 const LoadOptions& options) {
  return route.host != nullptr ? compile_hosted(context, source, route.host, options)
                               : route.compile(context, source, options);
}

}  // namespace npu::runtime
