#include "boundary.h"

using namespace npu;
using namespace npu::capi;

npu_status npu_context_create(const npu_option* options, size_t option_count,
                              npu_context** out_context) {
  return guard([&] {
    npu_context*& result = NPU_REQUIRED(out_context);
    result = new npu_context{std::make_shared<runtime::Context>(to_options(options, option_count))};
  });
}

void npu_context_release(npu_context* context) { delete context; }

npu_status npu_context_describe(const npu_context* context, npu_context_info* out_info) {
  return guard([&] {
    runtime::Context& described = *NPU_REQUIRED(context).context;
    write_struct(npu_context_info{.isa = described.isa().name,
                                  .threads = static_cast<uint32_t>(described.pool().threads()),
                                  .queue = static_cast<uint32_t>(described.queue().capacity())},
                 out_info, "out_info");
  });
}

const char* npu_isa_name(size_t index) {
  const auto isas = cpu::available_isas();
  return index < isas.size() ? isas[index].name : nullptr;
}
