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

Term device_check(ErlNifEnv* env, Context* context, const std::string& path,
                  const Options& options) {
  const auto view = options.view();
  npu_check* made = nullptr;
  check(npu_check_create(context->get().get(), path.c_str(), view.data(), view.size(), &made));
  const auto found = own<npu_check_release>(made);
  npu_check_info info = NPU_INIT(npu_check_info);
  check(npu_check_describe(found.get(), &info));
  std::vector<Term> steps(info.step_count);
  for (size_t index = 0; index < steps.size(); ++index) {
    npu_check_step step = NPU_INIT(npu_check_step);
    check(npu_check_get(found.get(), index, &step));
    steps[index] = Map(env)
                       .put("name", atom(env, step.name))
                       .put("outcome", atom(env, step.outcome))
                       .put("detail", step.detail)
                       .put("cause", empty_as_nil(step.cause))
                       .term();
  }
  return Map(env).put("passed", info.passed != 0).put("steps", steps).put("text", info.text).term();
}

}  // namespace nif
