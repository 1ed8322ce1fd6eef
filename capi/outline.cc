#include "runtime/outline.h"

#include <memory>
#include <string>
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
  const runtime::Port& port = item_at(ports, index, noun, "the model");
  npu_descriptor descriptor = to_descriptor(port.value, port.name, port.id);
  descriptor.is_spike_train = port.is_spike_train ? 1 : 0;
  write_struct(descriptor, out_descriptor, "out_descriptor");
}

}  // namespace

npu_status npu_outline_read(npu_context* context, const char* path, const npu_option* options,
                            size_t option_count, npu_outline** out_outline) {
  return guard([&] {
    npu_outline*& result = NPU_REQUIRED(out_outline);
    auto made = std::make_unique<npu_outline>();
    made->outline = runtime::read_outline(*NPU_REQUIRED(context).context,
                                          runtime::file_source(&NPU_REQUIRED(path)),
                                          runtime::LoadOptions(to_options(options, option_count)));
    for (const std::string& name : made->description().signatures) {
      made->signatures.push_back(name.c_str());
    }
    result = made.release();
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
                                npu_placement* out_placement) {
  return guard([&] {
    const auto& operators = NPU_REQUIRED(outline).description().placements;
    const Placement& row = item_at(operators, index, "operator", "the model");
    write_struct(npu_placement{.index = row.index,
                               .op = row.op.c_str(),
                               .name = row.name.c_str(),
                               .device = "",
                               .reason = ""},
                 out_placement, "out_placement");
  });
}
