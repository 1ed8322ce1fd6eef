#include "vision/metadata.h"

#include "base/file.h"
#include "boundary.h"

using namespace npu;
using namespace npu::capi;

struct npu_metadata {
  explicit npu_metadata(vision::Metadata given) : metadata(std::move(given)) {
    labels.reserve(metadata.labels.size());
    for (const std::string& label : metadata.labels) labels.push_back(label.c_str());
  }

  vision::Metadata metadata;
  std::vector<const char*> labels;
};

namespace {

using MetadataReader = vision::Metadata (*)(const Buffer&);

npu_status metadata_from_file(MetadataReader read, const char* path, npu_metadata** out_metadata) {
  return guard([&] {
    npu_metadata*& result = NPU_REQUIRED(out_metadata);
    const Buffer bytes = read_file(&NPU_REQUIRED(path));
    try {
      result = new npu_metadata(read(bytes));
    } catch (const Error& error) {
      fail(error.kind(), quote(path), ": ", error.detail());
    }
  });
}

npu_status metadata_from_memory(MetadataReader read, const void* data, size_t size,
                                npu_metadata** out_metadata) {
  return guard([&] {
    npu_metadata*& result = NPU_REQUIRED(out_metadata);
    check_array(data, size, "data");
    // A FlatBuffer must be aligned.
    result = new npu_metadata(read(Buffer::copy_of(data, to_size(size))));
  });
}

}  // namespace

npu_status npu_metadata_read(const char* path, npu_metadata** out_metadata) {
  return metadata_from_file(vision::read_metadata, path, out_metadata);
}

npu_status npu_metadata_read_memory(const void* data, size_t size, npu_metadata** out_metadata) {
  return metadata_from_memory(vision::read_metadata, data, size, out_metadata);
}

npu_status npu_metadata_read_labels(const char* path, npu_metadata** out_metadata) {
  return metadata_from_file(vision::read_labels, path, out_metadata);
}

npu_status npu_metadata_read_labels_memory(const void* data, size_t size,
                                           npu_metadata** out_metadata) {
  return metadata_from_memory(vision::read_labels, data, size, out_metadata);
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
