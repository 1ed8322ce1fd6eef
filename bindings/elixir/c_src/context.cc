#include "context.h"

namespace nif {

const char* library_version(ErlNifEnv* /*env*/) { return npu_version(); }

std::vector<Term> isa_names(ErlNifEnv* env) { return atoms(env, npu_isa_name); }

std::vector<Term> device_list(ErlNifEnv* env, const Options& options) {
  const auto view = options.view();
  npu_device_list* made = nullptr;
  check(npu_device_list_create(view.data(), view.size(), &made));
  const auto list = own<npu_device_list_release>(made);
  std::vector<Term> rows(npu_device_list_count(list.get()));
  for (size_t index = 0; index < rows.size(); ++index) {
    npu_device row = NPU_INIT(npu_device);
    check(npu_device_list_get(list.get(), index, &row));
    rows[index] = Map(env)
                      .put("name", row.name)
                      .put("usable", row.usable != 0)
                      .put("reason", row.reason)
                      .put("isa", atom(env, empty_as_nil(row.isa).value_or("nil")))
                      .put("cores", zero_as_nil(row.cores))
                      .term();
  }
  return rows;
}

Term context_new(ErlNifEnv* env, const Options& options) {
  const auto view = options.view();
  npu_context* context = nullptr;
  check(npu_context_create(view.data(), view.size(), &context));
  return Resource::adopt(env, std::make_unique<Context>(context));
}

Term context_info(ErlNifEnv* env, Context* context) {
  npu_context_info info = NPU_INIT(npu_context_info);
  check(npu_context_describe(context->get().get(), &info));
  return Map(env)
      .put("isa", atom(env, info.isa))
      .put("threads", info.threads)
      .put("queue", info.queue)
      .term();
}

}  // namespace nif
