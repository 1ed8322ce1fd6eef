// The functions of CixP1.Nif. Only those whose time does not grow with a model or a tensor stay on
// a normal scheduler.
#include "builder.h"
#include "call.h"
#include "compute.h"
#include "context.h"
#include "descriptor.h"
#include "generator.h"
#include "graph.h"
#include "job.h"
#include "metadata.h"
#include "nir.h"
#include "outline.h"
#include "report.h"
#include "tensor.h"
#include "vision.h"

namespace nif {
namespace {

using enum Scheduler;

// ERL_NIF_INIT takes the size of a C array.
ErlNifFunc functions[] = {
    bind<library_version>("version", kNormal),
    bind<isa_names>("isa_names", kNormal),
    bind<device_list>("device_list", kDirtyIo),
    bind<device_check>("device_check", kDirtyIo),
    bind<resource_close>("close", kDirtyIo),

    bind<binary_readable_in_place>("binary_readable_in_place", kNormal),
    bind<binary_same_memory>("binary_same_memory", kNormal),
    bind<binary_copy>("binary_copy", kDirtyCpu),
    bind<type_table>("type_table", kNormal),
    bind<typespec_byte_size>("typespec_byte_size", kNormal),
    bind<tensor_quantize>("tensor_quantize", kDirtyCpu),
    bind<tensor_dequantize>("tensor_dequantize", kDirtyCpu),

    bind<context_new>("context_new", kDirtyIo),
    bind<context_info>("context_info", kNormal),

    bind<graph_load>("graph_load", kDirtyIo),
    bind<graph_load_binary>("graph_load_binary", kDirtyIo),
    bind<graph_info>("graph_info", kNormal),
    bind<graph_placement>("graph_placement", kDirtyCpu),
    bind<graph_tensor_count>("graph_tensor_count", kNormal),
    bind<graph_tensor_descriptor>("graph_tensor_descriptor", kNormal),
    bind<graph_memory>("graph_memory", kDirtyIo),
    bind<graph_trim>("graph_trim", kDirtyIo),
    bind<graph_plan>("graph_plan", kDirtyCpu),

    bind<outline_read>("outline_read", kDirtyIo),
    bind<outline_read_binary>("outline_read_binary", kDirtyIo),

    bind<run_start>("run_start", kNormal),
    bind<input_indices>("find_inputs", kNormal),
    bind<job_new>("job_new", kNormal),
    bind<job_load_input>("job_load_input", kNormal),
    bind<job_load_inputs>("job_load_inputs", kNormal),
    bind<job_submit>("job_submit", kNormal),
    bind<job_output>("job_output", kNormal),
    bind<job_outputs>("job_outputs", kNormal),
    bind<job_cancel>("job_cancel", kNormal),
    bind<job_state>("job_state", kNormal),
    bind<job_reset>("job_reset", kDirtyCpu),
    bind<job_get_states>("job_get_states", kDirtyCpu),
    bind<job_set_states>("job_set_states", kDirtyCpu),
    bind<job_note_input>("job_note_input", kNormal),
    bind<job_output_notes>("job_output_notes", kNormal),
    bind<job_rewind>("job_rewind", kDirtyCpu),
    bind<job_profile>("job_profile", kDirtyCpu),

    bind<generator_new>("generator_new", kDirtyIo),
    bind<generator_set_input>("generator_set_input", kDirtyCpu),
    bind<generator_start>("generator_start", kDirtyCpu),
    bind<generator_next>("generator_next", kDirtyCpu),
    bind<generator_tokens>("generator_tokens", kDirtyCpu),
    bind<generator_rewind>("generator_rewind", kDirtyCpu),
    bind<generator_cancel>("generator_cancel", kNormal),

    bind<builder_ops>("builder_ops", kNormal),
    bind<builder_new>("builder_new", kNormal),
    bind<builder_input>("builder_input", kDirtyCpu),
    bind<builder_constant>("builder_constant", kDirtyCpu),
    bind<builder_tensor>("builder_tensor", kDirtyCpu),
    bind<builder_add>("builder_add", kDirtyCpu),
    bind<builder_describe>("builder_describe", kDirtyCpu),
    bind<builder_build>("builder_build", kDirtyIo),

    bind<nir_read>("nir_read", kDirtyIo),
    bind<nir_read_binary>("nir_read_binary", kDirtyIo),
    bind<nir_write>("nir_write", kDirtyIo),
    bind<nir_equal>("nir_equal", kDirtyCpu),
    bind<nir_build>("nir_build", kDirtyIo),

    bind<compute_run>("compute_run", kDirtyCpu),
    bind<compute_operations>("compute_operations", kNormal),
    bind<cost_estimate>("cost_estimate", kNormal),

    bind<vision_prepare>("vision_prepare", kDirtyCpu),
    bind<vision_top_k>("vision_top_k", kDirtyCpu),
    bind<vision_decode>("vision_decode", kDirtyCpu),
    bind<vision_predict>("vision_predict", kDirtyCpu),
    bind<vision_predict>("vision_predict_on_device", kDirtyIo),
    bind<metadata_from_descriptor>("metadata_from_descriptor", kDirtyCpu),
    bind<metadata_read>("metadata_read", kDirtyIo),
    bind<metadata_read_binary>("metadata_read_binary", kDirtyCpu),
};

int load(ErlNifEnv* env, void** private_data, ERL_NIF_TERM /*info*/) noexcept {
  try {
    *private_data = Resource::open_type(env);
    return *private_data != nullptr ? 0 : 1;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}

int upgrade(ErlNifEnv* env, void** private_data, void** /*old_data*/, ERL_NIF_TERM info) noexcept {
  return load(env, private_data, info);
}

}  // namespace
}  // namespace nif

ERL_NIF_INIT(Elixir.CixP1.Nif, nif::functions, nif::load, nullptr, nif::upgrade, nullptr)
