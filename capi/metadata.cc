#include "vision/metadata.h"

#include "base/file.h"
#include "base/printable.h"
#include "boundary.h"

using namespace npu;
using namespace npu::capi;

struct npu_metadata {
  explicit npu_metadata(vision::Metadata given) : metadata(std::move(given)) {
    labels.reserve(metadata.labels.size());
    for (std::string& label : metadata.labels) {
      label = printable(label);
      labels.push_back(label.c_str());
    }
  }

  vision::Metadata metadata;
  std::vector<const char*> labels;
};

namespace {

auto choose_metadata_reader(Options options) {
  const bool is_labels_only = options.take_flag("labels_only").value_or(false);
  options.finish();
  return is_labels_only ? vision::read_labels : vision::read_metadata;
}

}  // namespace

npu_status npu_metadata_read(const char* path, const npu_option* options, size_t option_count,
                             npu_metadata** out_metadata) {
  return guard([&] {
    npu_metadata*& result = NPU_REQUIRED(out_metadata);
    const auto read = choose_metadata_reader(to_options(options, option_count));
    const Buffer bytes = read_file(&NPU_REQUIRED(path));
    try {
      result = new npu_metadata(read(bytes));
    } catch (const Error& error) {
      fail(error.kind(), quote(path), ": ", error.detail());
    }
  });
}

npu_status npu_metadata_read_memory(const void* data, size_t size, const npu_option* options,
                                    size_t option_count, npu_metadata** out_metadata) {
  return guard([&] {
    npu_metadata*& result = NPU_REQUIRED(out_metadata);
    const auto read = choose_metadata_reader(to_options(options, option_count));
    result = new npu_metadata(read(memory_source(data, size).read()));
  });
}

void npu_metadata_release(npu_metadata* metadata) { delete metadata; }

npu_status npu_metadata_describe(const npu_metadata* metadata, npu_metadata_info* out_info) {
  return guard([&] {
    const vision::Metadata& stated = NPU_REQUIRED(metadata).metadata;
    write_struct(npu_metadata_info{.labels = metadata->labels.data(),
                                   .label_count = metadata->labels.size(),
                                   .mean = stated.mean.data(),
                                   .mean_count = stated.mean.size(),
                                   .std = stated.deviation.data(),
                                   .std_count = stated.deviation.size()},
                 out_info, "out_info");
  });
}
