/* The rules that hold across npu.h: names, defaults and ownership. */
#include <math.h>

#include "support.h"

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
  RUN(handles_are_released_in_any_order);
}
