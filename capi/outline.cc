#include "runtime/load/outline.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "boundary.h"

using namespace npu;
using namespace npu::capi;

struct npu_outline {
  runtime::Outline outline;
  std::vector<const char*> signatures;

  const runtime::Description& description() const { return outline.description; }
};

namespace {

void write_outline_port(const std::vector<runtime::Port>& ports, size_t index, const char* noun,
                        npu_descriptor* out_descriptor) {
  write_struct(to_descriptor(item_at(ports, index, noun, "the model")), out_descriptor,
               "out_descriptor");
}

npu_outline* make_outline(const npu_context& context, const runtime::Source& source,
                          Options options) {
  auto made = std::make_unique<npu_outline>();
  made->outline =
      runtime::read_outline(*context.context, source, runtime::LoadOptions(std::move(options)));
  for (const std::string& name : made->description().signatures) {
    made->signatures.push_back(name.c_str());
  }
  return made.release();
}

}  // namespace

npu_status npu_outline_read(npu_context* context, const char* path, const npu_option* options,
                            size_t option_count, npu_outline** out_outline) {
  return guard([&] {
    npu_outline*& result = NPU_REQUIRED(out_outline);
    result = make_outline(NPU_REQUIRED(context), runtime::file_source(&NPU_REQUIRED(path)),
                          to_options(options, option_count));
  });
}

npu_status npu_outline_read_memory(npu_context* context, const void* data, size_t size,
                                   const npu_option* options, size_t option_count,
                                   npu_outline** out_outline) {
  return guard([&] {
    npu_outline*& result = NPU_REQUIRED(out_outline);
    result = make_outline(NPU_REQUIRED(context), memory_source(data, size),
                          to_options(options, option_count));
  });
}

void npu_outline_release(npu_outline* outline) { delete outline; }

npu_status npu_outline_describe(const npu_outline* outline, npu_outline_info* out_info) {
  return guard([&] {
    const runtime::Description& whole = NPU_REQUIRED(outline).description();
    write_struct(
        npu_outline_info{.input_count = whole.inputs.size(),
                         .output_count = whole.outputs.size(),
                         .operator_count = whole.placements.size(),
                         .constant_size = static_cast<size_t>(outline->outline.constant_bytes),
                         .signature = whole.signature.c_str(),
                         .signatures = outline->signatures.data(),
                         .signature_count = outline->signatures.size()},
        out_info, "out_info");
  });
}

npu_status npu_outline_input(const npu_outline* outline, size_t index,
                             npu_descriptor* out_descriptor) {
  return guard([&] {
    write_outline_port(NPU_REQUIRED(outline).description().inputs, index, "input", out_descriptor);
  });
}

npu_status npu_outline_output(const npu_outline* outline, size_t index,
                              npu_descriptor* out_descriptor) {
  return guard([&] {
    write_outline_port(NPU_REQUIRED(outline).description().outputs, index, "output",
                       out_descriptor);
  });
}

npu_status npu_outline_operator(const npu_outline* outline, size_t index,
                                npu_operator* out_operator) {
  return guard([&] {
    const auto& operators = NPU_REQUIRED(outline).description().placements;
    const Placement& row = item_at(operators, index, "operator", "the model");
    write_struct(npu_operator{.index = static_cast<size_t>(row.index),
                              .op = row.op.c_str(),
                              .name = row.name.c_str()},
                 out_operator, "out_operator");
  });
}
