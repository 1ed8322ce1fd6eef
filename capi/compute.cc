#include <algorithm>

#include "boundary.h"

using namespace npu;
using namespace npu::capi;

namespace {

npu_status run_unit(const char* unit, npu_context* context, const npu_tensor* a,
                    const npu_tensor* b, void* out_data, size_t capacity) {
  return guard([&] {
    check_array(out_data, capacity, "out_data");
    NPU_REQUIRED(context).compute.run(unit, to_tensor(a, "a"), to_tensor(b, "b"), out_data,
                                      to_size(capacity));
  });
}

}  // namespace

npu_status npu_compute_gemm(npu_context* context, const npu_tensor* a, const npu_tensor* b,
                            void* out_data, size_t capacity) {
  return run_unit("gemm", context, a, b, out_data, capacity);
}

npu_status npu_compute_batched_gemm(npu_context* context, const npu_tensor* a, const npu_tensor* b,
                                    void* out_data, size_t capacity) {
  return run_unit("batched_gemm", context, a, b, out_data, capacity);
}

npu_status npu_compute_conv1x1(npu_context* context, const npu_tensor* input,
                               const npu_tensor* weights, void* out_data, size_t capacity) {
  return run_unit("conv1x1", context, input, weights, out_data, capacity);
}

npu_status npu_compute_describe(const char* unit, const npu_tensor* a, const npu_tensor* b,
                                npu_compute_info* out_info) {
  return guard([&] {
    const runtime::Product product = runtime::describe_product(
        &NPU_REQUIRED(unit), to_tensor(a, "a", false), to_tensor(b, "b", false));
    const ir::Shape& shape = product.result.shape;
    npu_compute_info info{.size = static_cast<size_t>(product.result.byte_size()),
                          .type = static_cast<npu_type>(product.result.type),
                          .rank = shape.rank(),
                          .operations = product.operations()};
    std::copy(shape.begin(), shape.end(), info.shape);
    write_struct(info, out_info, "out_info");
  });
}
