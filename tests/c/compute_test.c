/* The one-call matrix products and the cost model. */
#include <math.h>

#include "support.h"

typedef npu_status (*unit)(npu_context*, const npu_tensor*, const npu_tensor*, void*, size_t);
typedef struct problem {
  int64_t batch, m, k, n;
} problem;

/* Whole numbers over all of int8, whose sums float32 holds exactly while k <= 1024. */
static int8_t value_at(int64_t index, uint32_t salt) {
  return (int8_t)(((uint32_t)index + salt) * 2654435761U >> 13);
}

static void* operand(npu_type type, int64_t count, uint32_t salt) {
  void* data = zeros(count * npu_type_bits(type) / 8);
  for (int64_t i = 0; i < count; i++) {
    if (type == NPU_TYPE_S8) ((int8_t*)data)[i] = value_at(i, salt);
    if (type == NPU_TYPE_F32) ((float*)data)[i] = value_at(i, salt);
  }
  return data;
}

static int32_t product_at(problem p, int64_t index) {
  const int64_t row = index / p.n, column = index % p.n, batch = row / p.m;
  int32_t sum = 0;
  for (int64_t i = 0; i < p.k; i++) {
    sum += value_at(row * p.k + i, 1) * value_at((batch * p.k + i) * p.n + column, 7777);
  }
  return sum;
}

static void check_unit(npu_context* context, unit compute, npu_type type, problem p, int32_t rank,
                       const int64_t* a_shape, const int64_t* b_shape) {
  void* a_data = operand(type, p.batch * p.m * p.k, 1);
  void* b_data = operand(type, p.batch * p.k * p.n, 7777);
  const npu_tensor a = typed(type, rank, a_shape, a_data), b = typed(type, rank, b_shape, b_data);
  const int64_t count = p.batch * p.m * p.n;
  void* out = memset(zeros(4 * (count + 1)), 0x55, 4 * (count + 1));
  CHECK_OK(compute(context, &a, &b, out, 4 * count));
  for (int64_t i = 0; i < count; i++) {
    const int32_t actual = type == NPU_TYPE_S8 ? ((int32_t*)out)[i] : (int32_t)((float*)out)[i];
    CHECK(actual == product_at(p, i));
  }
  CHECK(((int32_t*)out)[count] == 0x55555555);
  free(a_data);
  free(b_data);
  free(out);
}

static void check_units(npu_context* context, npu_type type, int64_t m, int64_t k, int64_t n) {
  check_unit(context, npu_compute_gemm, type, (problem){1, m, k, n}, 2, (int64_t[]){m, k},
             (int64_t[]){k, n});
  check_unit(context, npu_compute_batched_gemm, type, (problem){3, m, k, n}, 3,
             (int64_t[]){3, m, k}, (int64_t[]){3, k, n});
  check_unit(context, npu_compute_conv1x1, type, (problem){1, 2 * m, k, n}, 4,
             (int64_t[]){2, m, 1, k}, (int64_t[]){1, 1, k, n});
}

static void products_are_exact(void) {
  const int64_t sizes[][3] = {{1, 1, 1},     {5, 3, 17}, {1, 1023, 33}, {31, 2, 1}, {6, 16, 16},
                              {67, 300, 97}, {0, 3, 2},  {3, 0, 2},     {3, 2, 0}};
  for (size_t isa = 0; npu_isa_name(isa); isa++) {
    npu_context* context = context_with(npu_isa_name(isa), 3);
    for (size_t i = 0; i < COUNT(sizes); i++) {
      check_units(context, NPU_TYPE_F32, sizes[i][0], sizes[i][1], sizes[i][2]);
      check_units(context, NPU_TYPE_S8, sizes[i][0], sizes[i][1], sizes[i][2]);
    }
    npu_context_release(context);
  }
}

static void misfits_show_both_shapes(void) {
  npu_context* context = context_with(NULL, 1);
  float data[24] = {0}, out[24];
  const npu_type f32 = NPU_TYPE_F32;
  const npu_tensor a = typed(f32, 2, (int64_t[]){2, 3}, data);
  const npu_tensor b = typed(f32, 2, (int64_t[]){3, 4}, data);
  const npu_tensor narrow = typed(NPU_TYPE_S8, 2, b.shape, data);
  const npu_tensor two = typed(f32, 3, (int64_t[]){2, 2, 2}, data);
  const npu_tensor three = typed(f32, 3, (int64_t[]){3, 2, 2}, data);
  const npu_tensor image = typed(f32, 4, (int64_t[]){1, 2, 2, 2}, data);
  const npu_tensor wide = typed(f32, 4, (int64_t[]){1, 3, 2, 2}, data);
  const npu_status misfit = NPU_INVALID_INPUT;
  CHECK_FAILS(misfit, npu_compute_gemm(context, &b, &a, out, 96), "[3,4]", "[2,3]");
  CHECK_FAILS(misfit, npu_compute_gemm(context, &a, &three, out, 96), "[2,3]", "[3,2,2]");
  CHECK_FAILS(misfit, npu_compute_gemm(context, &a, &narrow, out, 96), "f32", "s8");
  CHECK_FAILS(misfit, npu_compute_batched_gemm(context, &two, &three, out, 96), "[2,2,2]",
              "[3,2,2]");
  CHECK_FAILS(misfit, npu_compute_conv1x1(context, &image, &wide, out, 96), "[1,2,2,2]",
              "[1,3,2,2]");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_compute_gemm(context, &a, &b, out, 31), "31", "32");
  CHECK_OK(npu_compute_gemm(context, &a, &b, out, 32));
  npu_context_release(context);
}

static void cost_is_known_without_data(void) {
  const npu_tensor a = typed(NPU_TYPE_S8, 3, (int64_t[]){5, 1000, 2000}, NULL);
  const npu_tensor b = typed(NPU_TYPE_S8, 3, (int64_t[]){5, 2000, 3000}, NULL);
  npu_compute_info info = NPU_INIT(npu_compute_info);
  CHECK_OK(npu_compute_describe("batched_gemm", &a, &b, &info));
  CHECK(info.type == NPU_TYPE_S32 && info.size == 60000000 && info.operations == 60000000000);
  CHECK(same_shape(info.shape, info.rank, (int64_t[]){5, 1000, 3000}, 3));
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_compute_describe("fft", &a, &b, &info), "fft");

  npu_cost cost = NPU_INIT(npu_cost);
  CHECK_OK(npu_cost_estimate(info.operations, 30, 0.5, &cost));
  CHECK(fabs(cost.estimated_seconds - 0.002) < 1e-12 && fabs(cost.measured_gops - 120) < 1e-9);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_cost_estimate(1, 0, 0, &cost), "peak");

  npu_report_info report = NPU_INIT(npu_report_info);
  report.operations = info.operations;
  report.seconds = 0.25;
  CHECK_FAILS(NPU_UNSUPPORTED, npu_report_cost(&report, 30, &cost), "only a run can count");
  report.complete = 1;
  CHECK_OK(npu_report_cost(&report, 30, &cost));
  CHECK(fabs(cost.estimated_seconds - 0.002) < 1e-12 && fabs(cost.measured_gops - 240) < 1e-9);
}

int main(void) {
  RUN(products_are_exact);
  RUN(misfits_show_both_shapes);
  RUN(cost_is_known_without_data);
}
