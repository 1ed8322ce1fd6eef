/* Loading and its options, descriptors, plans, profiles and memory. */
#include <errno.h>
#include <math.h>

#include "support.h"

enum { BLOCK_MACS = 9 * 7 * 24 * (8 + 3 * 3 + 8) };

static npu_descriptor input_of(const npu_graph* graph, size_t index) {
  npu_descriptor descriptor = NPU_INIT(npu_descriptor);
  CHECK_OK(npu_graph_input(graph, index, &descriptor));
  return descriptor;
}

static npu_memory memory_of(const npu_graph* graph) {
  npu_memory memory = NPU_INIT(npu_memory);
  CHECK_OK(npu_graph_memory(graph, &memory));
  return memory;
}

static void descriptors(void) {
  npu_graph* graph = load_with(FIXTURE("block.tflite"), 1, NULL, NULL);
  npu_graph_info info = NPU_INIT(npu_graph_info);
  CHECK_OK(npu_graph_describe(graph, &info));
  CHECK(info.input_count == 1 && info.output_count == 1 && info.signature_count == 0);
  CHECK(strcmp(info.device, "cpu") == 0 && strcmp(info.signature, "") == 0);

  const npu_descriptor input = input_of(graph, 0);
  CHECK(strcmp(input.name, "input") == 0 && input.size == 504 && input.axis_count == 0);
  CHECK(input.type == NPU_TYPE_U8 && input.real_type == NPU_TYPE_F32);
  CHECK(same_shape(input.shape, input.rank, (int64_t[]){1, 9, 7, 8}, 4));
  CHECK(input.scale == 0.05F && input.zero_point == 121);
  npu_descriptor output = NPU_INIT(npu_descriptor);
  CHECK_OK(npu_graph_output(graph, 0, &output));
  CHECK(strcmp(output.name, "output") == 0 && output.id != input.id);
  CHECK(output.scale == 0.08F && output.zero_point == 125);
  npu_graph_release(graph);
}

static void graph_keeps_nothing_of_its_source(void) {
  const bytes file = read_file(FIXTURE("block.tflite"));
  char* misaligned = (char*)zeros(file.size + 1) + 1;
  memcpy(misaligned, file.data, file.size);
  npu_context* context = context_with(NULL, 1);
  npu_graph* graph;
  CHECK_OK(npu_graph_load_memory(context, misaligned, file.size, NULL, 0, &graph));
  memset(misaligned, 0xFF, file.size);
  npu_job* job = new_job(graph);
  check_block(job);
  free(misaligned - 1);
  free(file.data);
  npu_job_release(job);
  npu_graph_release(graph);
  npu_context_release(context);
}

static void outputs_option_returns_inner_tensors(void) {
  const npu_option options[] = {
      {"outputs", "output"}, {"outputs", "project"}, {"outputs", "expand"}};
  npu_context* context = context_with(NULL, 1);
  npu_graph* graph;
  CHECK_OK(npu_graph_load(context, FIXTURE("block.tflite"), options, COUNT(options), &graph));
  npu_job* job = new_job(graph);
  check_block(job);
  const bytes project = read_file(FIXTURE("block/project.bin"));
  const bytes expand = read_file(FIXTURE("block/expand.bin"));
  CHECK(output_is(job, 1, project.data, project.size));
  CHECK(output_is(job, 2, expand.data, expand.size));
  free(project.data);
  free(expand.data);
  npu_job_release(job);
  npu_graph_release(graph);
  npu_context_release(context);
}

static void signatures(void) {
  npu_graph* graph = load_with(FIXTURE("signatures.tflite"), 1, "signature", "combine");
  npu_graph_info info = NPU_INIT(npu_graph_info);
  CHECK_OK(npu_graph_describe(graph, &info));
  CHECK(info.signature_count == 2 && strcmp(info.signature, "combine") == 0);
  CHECK(strcmp(info.signatures[0], "affine") == 0 && strcmp(info.signatures[1], "combine") == 0);
  size_t a, b;
  CHECK_OK(npu_graph_find_input(graph, "a", &a));
  CHECK_OK(npu_graph_find_input(graph, "combine_b:0", &b));
  CHECK_OK(npu_graph_check_input_indices(graph, (size_t[]){b, a}, 2));
  CHECK_FAILS(NPU_INVALID_INPUT, npu_graph_check_input_indices(graph, (size_t[]){a, a}, 2),
              "\"a\" is given twice");
  CHECK_FAILS(NPU_INVALID_INPUT, npu_graph_check_input_indices(graph, &a, 1), "\"b\" is missing");
  size_t product;
  npu_descriptor found = NPU_INIT(npu_descriptor);
  CHECK_OK(npu_graph_find_output(graph, "product", &product));
  CHECK_OK(npu_graph_output(graph, product, &found));
  CHECK(product == 1 && strcmp(found.name, "product") == 0);

  const float left[] = {5, 6, 7}, right[] = {1, 2, 4}, difference[] = {4, 4, 3};
  npu_job* job = new_job(graph);
  CHECK_OK(set_raw(job, a, left, sizeof left));
  CHECK_OK(set_raw(job, b, right, sizeof right));
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(output_is(job, 0, difference, sizeof difference));
  npu_job_release(job);
  npu_graph_release(graph);
}

static void shapes_option_fixes_an_open_dimension(void) {
  npu_graph* graph = load_with(FIXTURE("signatures.tflite"), 1, NULL, NULL);
  npu_descriptor x = input_of(graph, 0);
  CHECK(same_shape(x.shape, x.rank, (int64_t[]){-1, 3}, 2) && x.size == 0);
  CHECK(x.scale == 1 && x.zero_point == 0);
  npu_graph_release(graph);

  graph = load_with(FIXTURE("signatures.tflite"), 1, "shapes", "x=8,3");
  x = input_of(graph, 0);
  CHECK(same_shape(x.shape, x.rank, (int64_t[]){8, 3}, 2) && x.size == 96);
  npu_descriptor y = NPU_INIT(npu_descriptor);
  CHECK_OK(npu_graph_output(graph, 0, &y));
  CHECK(same_shape(y.shape, y.rank, (int64_t[]){8, 2}, 2));
  npu_graph_release(graph);
}

/* Checks that the steps add up to the totals, and releases the report. */
static npu_report_info totals_of(npu_report* report) {
  npu_report_info info = NPU_INIT(npu_report_info);
  npu_step step = NPU_INIT(npu_step);
  CHECK_OK(npu_report_describe(report, &info));
  uint64_t macs = 0;
  for (size_t i = 0; i < info.step_count; i++) {
    CHECK_OK(npu_report_step(report, i, &step));
    CHECK(strstr(info.text, step.op) && strstr(info.text, step.kernel));
    CHECK(strcmp(step.kind, "compute") == 0 && strcmp(step.device, "cpu") == 0);
    CHECK(step.bytes > 0 && (step.seconds > 0) == (info.seconds > 0));
    CHECK(step.output_count == 1 && step.output_offsets[0] < (int64_t)info.arena_size);
    macs += step.macs;
  }
  CHECK(macs == info.macs && info.operations == 2 * macs);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_report_step(report, info.step_count, &step), "");
  npu_report_release(report);
  return info;
}

static void plan_counts_operations_exactly(void) {
  npu_graph* graph = load_with(FIXTURE("block.tflite"), 1, NULL, NULL);
  npu_report* report;
  CHECK_OK(npu_graph_plan(graph, NULL, 0, &report));
  const npu_report_info plan = totals_of(report);
  CHECK(plan.macs == BLOCK_MACS && plan.complete && plan.seconds == 0);
  npu_graph_release(graph);

  graph = load_with(FIXTURE("signatures.tflite"), 1, NULL, NULL);
  CHECK_OK(npu_graph_plan(graph, &(npu_option){"shapes", "x=10,3"}, 1, &report));
  CHECK(totals_of(report).macs == 60);
  npu_graph_release(graph);
}

static void profile_times_each_step(void) {
  npu_job* job = job_for(FIXTURE("block.tflite"), 1);
  CHECK_OK(npu_job_set_option(job, "profile", "true"));
  check_block(job);
  check_block(job);
  npu_report* report;
  CHECK_OK(npu_job_profile(job, &report));
  const npu_report_info profile = totals_of(report);
  CHECK(profile.macs == BLOCK_MACS && profile.seconds > 0);
  CHECK(fabs(profile.gops * 1e9 * profile.seconds / (2 * BLOCK_MACS) - 1) < 1e-9);
  npu_job_release(job);
}

static void memory_is_pooled_and_given_back(void) {
  npu_graph* graph = load_with(FIXTURE("block.tflite"), 1, NULL, NULL);
  CHECK(memory_of(graph).weights >= BLOCK_MACS / (9 * 7) && memory_of(graph).arenas == 0);
  npu_job* job = new_job(graph);
  check_block(job);
  const size_t arena = memory_of(graph).arenas;
  CHECK(arena > 0 && memory_of(graph).pooled == 0);
  for (int i = 0; i < 3; i++) {
    npu_job_release(job);
    CHECK(memory_of(graph).arenas == 0 && memory_of(graph).pooled == arena);
    job = new_job(graph);
    check_block(job);
  }
  npu_job_release(job);
  CHECK_OK(npu_graph_trim(graph));
  CHECK(memory_of(graph).pooled == 0);
  npu_graph_release(graph);
}

static int32_t stand_in(const char* path, const void** out_data, size_t* out_size, void* file) {
  if (strcmp(path, "forbidden") == 0) return EACCES;
  if (strcmp(path, "held") == 0) {
    *out_data = ((const bytes*)file)->data;
    *out_size = ((const bytes*)file)->size;
  }
  return 0;
}

static void a_reader_stands_in_for_files(void) {
  bytes file = read_file(FIXTURE("block.tflite"));
  npu_thread_set_file_reader(stand_in, &file);
  const char* paths[] = {"held", FIXTURE("block.tflite")};
  for (size_t i = 0; i < COUNT(paths); i++) {
    npu_job* job = job_for(paths[i], 1);
    check_block(job);
    npu_job_release(job);
  }
  npu_context* context = context_with(NULL, 1);
  npu_graph* graph;
  CHECK_FAILS(NPU_IO, npu_graph_load(context, "forbidden", NULL, 0, &graph), "forbidden");
  CHECK(npu_last_errno() == EACCES);
  npu_thread_set_file_reader(NULL, NULL);
  CHECK_FAILS(NPU_IO, npu_graph_load(context, "held", NULL, 0, &graph), "held");
  npu_context_release(context);
  free(file.data);
}

int main(void) {
  RUN(descriptors);
  RUN(graph_keeps_nothing_of_its_source);
  RUN(a_reader_stands_in_for_files);
  RUN(outputs_option_returns_inner_tensors);
  RUN(signatures);
  RUN(shapes_option_fixes_an_open_dimension);
  RUN(plan_counts_operations_exactly);
  RUN(profile_times_each_step);
  RUN(memory_is_pooled_and_given_back);
}
