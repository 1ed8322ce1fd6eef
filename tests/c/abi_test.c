/* The rules that hold across npu.h: names, struct sizes, null pointers and ownership. */
#include <math.h>

#include "support.h"

#define REFUSED(call) CHECK_FAILS(NPU_INVALID_ARGUMENT, call, "")

static void version_matches_the_header(void) {
  char version[32];
  snprintf(version, sizeof version, "%d.%d.%d", NPU_VERSION_MAJOR, NPU_VERSION_MINOR,
           NPU_VERSION_PATCH);
  CHECK(strcmp(npu_version(), version) == 0);
}

static void statuses_have_names(void) {
  const char* const names[] = {
      "invalid argument", "invalid input", "invalid model", "unsupported", "io",
      "device",           "timeout",       "cancelled",     "limit",       "internal"};
  for (npu_status status = 1; status <= NPU_INTERNAL; status++) {
    CHECK(strcmp(npu_status_name(status), names[status - 1]) == 0);
  }
  CHECK(npu_status_name(-1) && npu_status_name(1000));
}

static void types_have_names_and_sizes(void) {
  const char* const names[] = {"pred", "s2",  "s4",  "s8",  "s16",  "s32",    "s64",      "u2",
                               "u4",   "u8",  "u16", "u32", "u64",  "f8e5m2", "f8e4m3fn", "f16",
                               "bf16", "f32", "f64", "c64", "c128", "token"};
  const int32_t bits[] = {8,  2,  4, 8, 16, 32, 64, 2,  4,  8,   16,
                          32, 64, 8, 8, 16, 16, 32, 64, 64, 128, 0};
  const int64_t odd[] = {3, 5}, open[] = {-1, 5}, huge[] = {INT64_MAX / 2, 8};
  npu_type named;
  size_t size;
  for (npu_type type = 1; type <= NPU_TYPE_TOKEN; type++) {
    CHECK(strcmp(npu_type_name(type), names[type - 1]) == 0);
    CHECK_OK(npu_type_from_name(names[type - 1], &named));
    CHECK(named == type && npu_type_bits(type) == bits[type - 1]);
    CHECK_OK(npu_type_byte_size(type, odd, 2, &size));
    CHECK(size == (size_t)(15 * bits[type - 1] + 7) / 8);
  }
  CHECK(!npu_type_name(NPU_TYPE_TOKEN + 1) && !npu_type_name(-1) && npu_type_bits(99) == 0);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_type_from_name("float", &named), "float");
  CHECK_OK(npu_type_byte_size(NPU_TYPE_F32, open, 2, &size));
  CHECK(size == 0);
  CHECK(npu_type_byte_size(NPU_TYPE_F32, huge, 2, &size) != NPU_OK);
}

static void quantize_rounds_away_from_zero_and_saturates(void) {
  npu_descriptor descriptor = NPU_INIT(npu_descriptor);
  descriptor.type = NPU_TYPE_S8;
  descriptor.scale = 0.5F;
  descriptor.zero_point = 3;
  const float real[] = {0, 0.25F, -0.25F, 1.25F, 1e30F, -INFINITY, NAN};
  const int8_t expected[] = {3, 4, 2, 6, 127, -128, 3};
  const float restored[] = {0, 0.5F, -0.5F, 1.5F, 62, -65.5F, 0};
  int8_t stored[7];
  float back[7];
  CHECK_OK(npu_quantize(&descriptor, real, 7, stored, sizeof stored));
  CHECK_OK(npu_dequantize(&descriptor, stored, sizeof stored, back, 7));
  for (int i = 0; i < 7; i++) CHECK(stored[i] == expected[i] && back[i] == restored[i]);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_quantize(&descriptor, real, 7, stored, 6), "7");
  CHECK(npu_dequantize(&descriptor, stored, 6, back, 7) != NPU_OK);
}

static void environment_gives_the_defaults(void) {
  setenv("NPU_THREADS", "5", 1);
  setenv("NPU_ISA", "reference", 1);
  npu_context* context;
  npu_context_info info = NPU_INIT(npu_context_info);
  CHECK_OK(npu_context_create(NULL, 0, &context));
  CHECK_OK(npu_context_describe(context, &info));
  CHECK(info.threads == 5 && info.queue == 1024 && strcmp(info.isa, "reference") == 0);
  npu_context_release(context);

  context = context_with("portable", 2);
  CHECK_OK(npu_context_describe(context, &info));
  CHECK(info.threads == 2 && strcmp(info.isa, "portable") == 0);
  npu_context_release(context);
  unsetenv("NPU_THREADS");
  unsetenv("NPU_ISA");
}

static void shorter_struct_is_not_overrun(void) {
  npu_graph* graph = load_with(FIXTURE("block.tflite"), 1, NULL, NULL);
  npu_descriptor descriptor;
  memset(&descriptor, 0xAB, sizeof descriptor);
  const size_t known = descriptor.struct_size = offsetof(npu_descriptor, shape);
  CHECK_OK(npu_graph_input(graph, 0, &descriptor));
  CHECK(descriptor.struct_size == known && descriptor.type == NPU_TYPE_U8 && descriptor.rank == 4);
  for (size_t i = known; i < sizeof descriptor; i++) CHECK(((uint8_t*)&descriptor)[i] == 0xAB);

  npu_job* job = new_job(graph);
  const char data[504] = {0};
  npu_tensor tensor = raw(data, sizeof data);
  tensor.struct_size = offsetof(npu_tensor, type);
  tensor.type = NPU_TYPE_C128; /* past the stated size, so never read */
  CHECK_OK(npu_job_set_input(job, 0, &tensor));

  tensor.struct_size = descriptor.struct_size = 0;
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_set_input(job, 0, &tensor), "struct_size");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_graph_input(graph, 0, &descriptor), "struct_size");
  npu_job_release(job);
  npu_graph_release(graph);
}

static void longer_struct_must_end_in_zeros(void) {
  npu_job* job = job_for(FIXTURE("block.tflite"), 1);
  const char data[504] = {0};
  struct {
    npu_tensor known;
    int64_t future;
  } tensor = {raw(data, sizeof data), 0};
  tensor.known.struct_size = sizeof tensor;
  CHECK_OK(npu_job_set_input(job, 0, &tensor.known));
  tensor.future = 1;
  CHECK_FAILS(NPU_UNSUPPORTED, npu_job_set_input(job, 0, &tensor.known), "");

  tensor.future = 0;
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK_OK(npu_job_get_output(job, 0, &tensor.known));
  CHECK(tensor.known.type == NPU_TYPE_U8 && tensor.future == 0);
  npu_job_release(job);
}

static void null_to_types_and_contexts(void) {
  npu_type type;
  size_t size;
  float real = 0;
  npu_descriptor descriptor = {.struct_size = sizeof descriptor, .type = NPU_TYPE_S32, .scale = 1};
  int32_t stored = 0;
  REFUSED(npu_type_from_name(NULL, &type));
  REFUSED(npu_type_from_name("u8", NULL));
  REFUSED(npu_type_byte_size(NPU_TYPE_U8, NULL, 1, &size));
  REFUSED(npu_type_byte_size(NPU_TYPE_U8, NULL, 0, NULL));
  REFUSED(npu_quantize(NULL, &real, 1, &stored, 4));
  REFUSED(npu_quantize(&descriptor, NULL, 1, &stored, 4));
  REFUSED(npu_quantize(&descriptor, &real, 1, NULL, 4));
  REFUSED(npu_dequantize(NULL, &stored, 4, &real, 1));
  REFUSED(npu_dequantize(&descriptor, NULL, 4, &real, 1));
  REFUSED(npu_dequantize(&descriptor, &stored, 4, NULL, 1));
  REFUSED(npu_cost_estimate(1, 1, 0, NULL));

  npu_context* context = context_with(NULL, 1);
  npu_context_info info = NPU_INIT(npu_context_info);
  const npu_option no_key = {NULL, "1"}, no_value = {"threads", NULL};
  REFUSED(npu_context_create(NULL, 0, NULL));
  REFUSED(npu_context_create(NULL, 1, &context));
  REFUSED(npu_context_create(&no_key, 1, &context));
  REFUSED(npu_context_create(&no_value, 1, &context));
  REFUSED(npu_context_describe(NULL, &info));
  REFUSED(npu_context_describe(context, NULL));
  npu_context_release(context);
  npu_context_release(NULL);
}

static void null_to_graphs_and_reports(void) {
  const char* path = FIXTURE("block.tflite");
  npu_context* context = context_with(NULL, 1);
  npu_graph* graph = load_with(path, 1, NULL, NULL);
  npu_graph_info info = NPU_INIT(npu_graph_info);
  npu_descriptor descriptor = NPU_INIT(npu_descriptor);
  npu_memory memory = NPU_INIT(npu_memory);
  size_t index;
  REFUSED(npu_graph_load(NULL, path, NULL, 0, &graph));
  REFUSED(npu_graph_load(context, NULL, NULL, 0, &graph));
  REFUSED(npu_graph_load(context, path, NULL, 1, &graph));
  REFUSED(npu_graph_load(context, path, NULL, 0, NULL));
  REFUSED(npu_graph_load_memory(NULL, path, 8, NULL, 0, &graph));
  REFUSED(npu_graph_load_memory(context, NULL, 8, NULL, 0, &graph));
  REFUSED(npu_graph_describe(NULL, &info));
  REFUSED(npu_graph_describe(graph, NULL));
  REFUSED(npu_graph_input(NULL, 0, &descriptor));
  REFUSED(npu_graph_input(graph, 0, NULL));
  REFUSED(npu_graph_output(NULL, 0, &descriptor));
  REFUSED(npu_graph_output(graph, 0, NULL));
  REFUSED(npu_graph_find_input(NULL, "input", &index));
  REFUSED(npu_graph_find_input(graph, NULL, &index));
  REFUSED(npu_graph_find_input(graph, "input", NULL));
  REFUSED(npu_graph_check_input_count(NULL, 1));
  REFUSED(npu_graph_memory(NULL, &memory));
  REFUSED(npu_graph_memory(graph, NULL));
  REFUSED(npu_graph_trim(NULL));

  npu_report* report;
  npu_report_info totals = NPU_INIT(npu_report_info);
  npu_step step = NPU_INIT(npu_step);
  CHECK_OK(npu_graph_plan(graph, NULL, 0, &report));
  REFUSED(npu_graph_plan(NULL, NULL, 0, &report));
  REFUSED(npu_graph_plan(graph, NULL, 0, NULL));
  REFUSED(npu_report_describe(NULL, &totals));
  REFUSED(npu_report_describe(report, NULL));
  REFUSED(npu_report_step(NULL, 0, &step));
  REFUSED(npu_report_step(report, 0, NULL));
  npu_report_release(report);
  npu_report_release(NULL);
  npu_graph_release(graph);
  npu_graph_release(NULL);
  npu_context_release(context);
}

static void null_to_jobs(void) {
  npu_graph* graph = load_with(FIXTURE("block.tflite"), 1, NULL, NULL);
  npu_job* job = new_job(graph);
  npu_report* report;
  char data[504] = {0};
  npu_tensor tensor = raw(data, sizeof data);
  npu_tensor no_shape = {sizeof no_shape, data, sizeof data, NPU_TYPE_U8, 4, NULL};
  check_block(job);
  REFUSED(npu_job_create(NULL, &job));
  REFUSED(npu_job_create(graph, NULL));
  REFUSED(npu_job_set_option(NULL, "profile", "true"));
  REFUSED(npu_job_set_option(job, NULL, "true"));
  REFUSED(npu_job_set_option(job, "profile", NULL));
  REFUSED(npu_job_set_input(NULL, 0, &tensor));
  REFUSED(npu_job_set_input(job, 0, NULL));
  REFUSED(npu_job_set_input(job, 0, &no_shape));
  REFUSED(set_raw(job, 0, NULL, sizeof data));
  REFUSED(npu_job_bind_input(NULL, 0, &tensor));
  REFUSED(npu_job_bind_input(job, 0, NULL));
  REFUSED(npu_job_bind_output(NULL, 0, data, sizeof data));
  REFUSED(npu_job_run(NULL, NPU_NO_TIMEOUT));
  REFUSED(npu_job_get_output(NULL, 0, &tensor));
  REFUSED(npu_job_get_output(job, 0, NULL));
  REFUSED(npu_job_reset(NULL));
  REFUSED(npu_job_submit(NULL, NPU_NO_TIMEOUT, 0, NULL, NULL));
  REFUSED(npu_job_wait(NULL, NPU_NO_TIMEOUT, NULL));
  REFUSED(npu_job_cancel(NULL));
  REFUSED(npu_job_set_poll(NULL, NULL, NULL));
  REFUSED(npu_job_profile(NULL, &report));
  REFUSED(npu_job_profile(job, NULL));
  CHECK(npu_job_error(NULL));
  check_block(job);
  npu_job_release(job);
  npu_job_release(NULL);
  npu_graph_release(graph);
}

static void null_to_builders_and_compute_units(void) {
  npu_context* context = context_with(NULL, 1);
  npu_builder* builder;
  npu_graph* graph;
  npu_descriptor scalar = {.struct_size = sizeof scalar, .type = NPU_TYPE_F32};
  uint32_t x, y;
  float value = 1;
  CHECK_OK(npu_builder_create(&builder));
  CHECK_OK(npu_builder_input(builder, &scalar, &x));
  CHECK_OK(npu_builder_tensor(builder, &scalar, &y));
  REFUSED(npu_builder_create(NULL));
  REFUSED(npu_builder_input(NULL, &scalar, &x));
  REFUSED(npu_builder_input(builder, NULL, &x));
  REFUSED(npu_builder_input(builder, &scalar, NULL));
  REFUSED(npu_builder_constant(NULL, &scalar, &value, 4, &x));
  REFUSED(npu_builder_constant(builder, &scalar, NULL, 4, &x));
  REFUSED(npu_builder_tensor(NULL, &scalar, &y));
  REFUSED(npu_builder_tensor(builder, &scalar, NULL));
  REFUSED(npu_builder_add(NULL, "relu", &x, 1, &y, 1, NULL, 0));
  REFUSED(npu_builder_add(builder, NULL, &x, 1, &y, 1, NULL, 0));
  REFUSED(npu_builder_add(builder, "relu", NULL, 1, &y, 1, NULL, 0));
  REFUSED(npu_builder_add(builder, "relu", &x, 1, NULL, 1, NULL, 0));
  REFUSED(npu_builder_add(builder, "relu", &x, 1, &y, 1, NULL, 1));
  CHECK_OK(npu_builder_add(builder, "relu", &x, 1, &y, 1, NULL, 0));
  REFUSED(npu_builder_describe(NULL, x, &scalar));
  REFUSED(npu_builder_describe(builder, x, NULL));
  REFUSED(npu_builder_build(NULL, context, &y, 1, NULL, 0, &graph));
  REFUSED(npu_builder_build(builder, NULL, &y, 1, NULL, 0, &graph));
  REFUSED(npu_builder_build(builder, context, NULL, 1, NULL, 0, &graph));
  REFUSED(npu_builder_build(builder, context, &y, 1, NULL, 0, NULL));
  npu_builder_release(builder);
  npu_builder_release(NULL);

  const int64_t shape[] = {1, 1};
  const npu_tensor one = typed(NPU_TYPE_F32, 2, shape, &value);
  const npu_tensor no_data = typed(NPU_TYPE_F32, 2, shape, NULL);
  npu_compute_info info = NPU_INIT(npu_compute_info);
  float product;
  REFUSED(npu_compute_gemm(NULL, &one, &one, &product, 4));
  REFUSED(npu_compute_gemm(context, &one, &no_data, &product, 4));
  REFUSED(npu_compute_gemm(context, &one, &one, NULL, 4));
  REFUSED(npu_compute_batched_gemm(context, NULL, &one, &product, 4));
  REFUSED(npu_compute_conv1x1(context, &one, NULL, &product, 4));
  REFUSED(npu_compute_describe(NULL, &one, &one, &info));
  REFUSED(npu_compute_describe("gemm", NULL, &one, &info));
  REFUSED(npu_compute_describe("gemm", &one, &one, NULL));
  npu_context_release(context);
}

static void handles_are_released_in_any_order(void) {
  const char* const orders[] = {"cgj", "cjg", "gcj", "gjc", "jcg", "jgc"};
  for (size_t i = 0; i < COUNT(orders); i++) {
    npu_context* context = context_with(NULL, 2);
    npu_graph* graph;
    npu_report* report;
    CHECK_OK(npu_graph_load(context, FIXTURE("block.tflite"), NULL, 0, &graph));
    CHECK_OK(npu_graph_plan(graph, NULL, 0, &report));
    npu_job* job = new_job(graph);
    for (const char* next = orders[i]; *next; next++) {
      if (strchr(next, 'j')) check_block(job);
      if (strchr(next, 'g')) npu_job_release(new_job(graph));
      if (*next == 'c') npu_context_release(context);
      if (*next == 'g') npu_graph_release(graph);
      if (*next == 'j') npu_job_release(job);
    }
    npu_step step = NPU_INIT(npu_step);
    CHECK_OK(npu_report_step(report, 0, &step));
    CHECK(strcmp(step.op, "CONV_2D") == 0);
    npu_report_release(report);
  }
}

int main(void) {
  RUN(version_matches_the_header);
  RUN(statuses_have_names);
  RUN(types_have_names_and_sizes);
  RUN(quantize_rounds_away_from_zero_and_saturates);
  RUN(environment_gives_the_defaults);
  RUN(shorter_struct_is_not_overrun);
  RUN(longer_struct_must_end_in_zeros);
  RUN(null_to_types_and_contexts);
  RUN(null_to_graphs_and_reports);
  RUN(null_to_jobs);
  RUN(null_to_builders_and_compute_units);
  RUN(handles_are_released_in_any_order);
}
