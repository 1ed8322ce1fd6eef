#include "metadata/metadata.h"

#include "base/file.h"
#include "metadata/bundle.h"
#include "vision_arguments.h"

using namespace npu;
using namespace npu::capi;

struct npu_metadata {
  explicit npu_metadata(metadata::Facts given)
      : facts(std::move(given)),
        mean(metadata::read_numbers(facts.get("mean").value_or(""))),
        deviation(metadata::read_numbers(facts.get("std").value_or(""))) {
    for (const std::string& label : facts.labels()) labels.push_back(label.c_str());
  }

  metadata::Facts facts;
  std::vector<float> mean;
  std::vector<float> deviation;
  std::vector<const char*> labels;
};

namespace {

auto choose_metadata_reader(Options options) {
  const bool is_labels_only = options.take_flag("labels_only").value_or(false);
  const std::string member = options.take("member").value_or("");
  options.finish();
  return [=](Buffer file) {
    const Buffer model = metadata::take_from_bundle(std::move(file), member);
    return is_labels_only ? metadata::read_labels(model) : metadata::read_metadata(model);
  };
}

}  // namespace

npu_status npu_metadata_read(const char* path, const npu_option* options, size_t option_count,
                             npu_metadata** out_metadata) {
  return guard([&] {
    npu_metadata*& result = NPU_REQUIRED(out_metadata);
    const auto read = choose_metadata_reader(to_options(options, option_count));
    Buffer bytes = read_file(&NPU_REQUIRED(path));
    try {
      result = new npu_metadata(read(std::move(bytes)));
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

npu_status npu_metadata_from_descriptor(const npu_descriptor* descriptor,
                                        npu_metadata** out_metadata) {
  return guard([&] {
    npu_metadata*& result = NPU_REQUIRED(out_metadata);
    result = new npu_metadata(metadata::Facts::decode_with_labels(known_of(descriptor)));
  });
}

void npu_metadata_release(npu_metadata* metadata) { delete metadata; }

npu_status npu_metadata_describe(const npu_metadata* metadata, npu_metadata_info* out_info) {
  return guard([&] {
    const npu_metadata& stated = NPU_REQUIRED(metadata);
    write_struct(npu_metadata_info{.labels = metadata->labels.data(),
                                   .label_count = metadata->labels.size(),
                                   .mean = stated.mean.data(),
                                   .mean_count = stated.mean.size(),
                                   .std = stated.deviation.data(),
                                   .std_count = stated.deviation.size(),
                                   .fact_count = stated.facts.all().size()},
                 out_info, "out_info");
  });
}

npu_status npu_metadata_fact(const npu_metadata* metadata, size_t index, npu_fact* out_fact) {
  return guard([&] {
    const auto& fact = item_at(NPU_REQUIRED(metadata).facts.all(), index, "fact", "the metadata");
    write_struct(
        npu_fact{
            .name = fact.name.c_str(), .value = fact.value.c_str(), .source = fact.source.c_str()},
        out_fact, "out_fact");
  });
}
