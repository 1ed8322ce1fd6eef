#include "formats/builder/builder.h"

#include "boundary.h"
#include "runtime/load/compile.h"

using namespace npu;
using namespace npu::capi;

struct npu_builder : builder::Builder {};

namespace {

std::span<const uint32_t> to_ids(const uint32_t* ids, size_t count, const char* name) {
  check_list(ids, count, name);
  return {ids, count};
}

}  // namespace

npu_status npu_builder_create(npu_builder** out_builder) {
  return guard([&] {
    npu_builder*& result = NPU_REQUIRED(out_builder);
    result = new npu_builder;
  });
}

void npu_builder_release(npu_builder* builder) { delete builder; }

npu_status npu_builder_input(npu_builder* builder, const npu_descriptor* descriptor,
                             uint32_t* out_id) {
  return guard([&] {
    uint32_t& id = NPU_REQUIRED(out_id);
    id = NPU_REQUIRED(builder).add_input(to_value(descriptor, true));
  });
}

npu_status npu_builder_constant(npu_builder* builder, const npu_descriptor* descriptor,
                                const void* data, size_t size, uint32_t* out_id) {
  return guard([&] {
    uint32_t& id = NPU_REQUIRED(out_id);
    check_array(data, size, "data");
    id = NPU_REQUIRED(builder).add_constant(to_value(descriptor, true), data, to_size(size));
  });
}

npu_status npu_builder_tensor(npu_builder* builder, const npu_descriptor* descriptor,
                              uint32_t* out_id) {
  return guard([&] {
    uint32_t& id = NPU_REQUIRED(out_id);
    id = NPU_REQUIRED(builder).add_tensor(to_value(descriptor, false));
  });
}

npu_status npu_builder_add(npu_builder* builder, const char* op, const uint32_t* inputs,
                           size_t input_count, const uint32_t* outputs, size_t output_count,
                           const npu_option* attributes, size_t attribute_count) {
  return guard([&] {
    NPU_REQUIRED(builder).add_operator(&NPU_REQUIRED(op), to_ids(inputs, input_count, "inputs"),
                                       to_ids(outputs, output_count, "outputs"),
                                       to_options(attributes, attribute_count, "attribute"));
  });
}

npu_status npu_builder_describe(const npu_builder* builder, uint32_t id,
                                npu_descriptor* out_descriptor) {
  return guard([&] {
    const ir::Value& value = NPU_REQUIRED(builder).value(id);
    write_struct(to_descriptor(value, value.name, id), out_descriptor, "out_descriptor");
  });
}

const char* npu_builder_op_name(size_t index) {
  const auto operators = builder::operators();
  return index < operators.size() ? operators[index].name : nullptr;
}

npu_status npu_builder_build(const npu_builder* builder, npu_context* context,
                             const uint32_t* outputs, size_t output_count,
                             const npu_option* options, size_t option_count,
                             npu_graph** out_graph) {
  return guard([&] {
    npu_graph*& result = NPU_REQUIRED(out_graph);
    const runtime::LoadOptions load(to_options(options, option_count));
    if (!load.signature.empty())
      fail(ErrorKind::kInvalidArgument, "a built graph has no signatures");
    result = new npu_graph(
        NPU_REQUIRED(context),
        runtime::built_source(NPU_REQUIRED(builder), to_ids(outputs, output_count, "outputs")),
        load);
  });
}
