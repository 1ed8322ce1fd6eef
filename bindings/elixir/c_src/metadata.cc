#include "metadata.h"

namespace nif {
namespace {

npu_option labels_only(bool is_set) { return {"labels_only", is_set ? "true" : "false"}; }

Term take_metadata(ErlNifEnv* env, npu_metadata* handle) {
  const auto owner = own<npu_metadata_release>(handle);
  npu_metadata_info info = NPU_INIT(npu_metadata_info);
  check(npu_metadata_describe(handle, &info));
  const auto numbers = [&](const float* values, size_t count) {
    return count == 0 ? atom(env, "nil") : encode(env, std::span(values, count));
  };
  return Map(env)
      .put("labels", std::span(info.labels, info.label_count))
      .put("mean", numbers(info.mean, info.mean_count))
      .put("std", numbers(info.std, info.std_count))
      .term();
}

}  // namespace

Term metadata_read(ErlNifEnv* env, const std::string& path, bool labels) {
  npu_metadata* handle = nullptr;
  const npu_option option = labels_only(labels);
  check(npu_metadata_read(path.c_str(), &option, 1, &handle));
  return take_metadata(env, handle);
}

Term metadata_read_binary(ErlNifEnv* env, Binary file, bool labels) {
  const auto bytes = file.bytes(env);
  const npu_option option = labels_only(labels);
  npu_metadata* handle = nullptr;
  check(npu_metadata_read_memory(bytes.data(), bytes.size(), &option, 1, &handle));
  return take_metadata(env, handle);
}

Term metadata_from_descriptor(ErlNifEnv* env, const Descriptor& descriptor) {
  const npu_descriptor view = descriptor.view();
  npu_metadata* handle = nullptr;
  check(npu_metadata_from_descriptor(&view, &handle));
  const auto owner = own<npu_metadata_release>(handle);
  npu_metadata_info info = NPU_INIT(npu_metadata_info);
  check(npu_metadata_describe(handle, &info));
  std::vector<Term> facts;
  for (size_t index = 0; index < info.fact_count; ++index) {
    npu_fact fact = NPU_INIT(npu_fact);
    check(npu_metadata_fact(handle, index, &fact));
    facts.push_back(
        Map(env).put("name", fact.name).put("value", fact.value).put("source", fact.source).term());
  }
  return pair(env, std::span(info.labels, info.label_count), facts);
}

}  // namespace nif
