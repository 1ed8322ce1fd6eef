/* Jobs run on the caller's thread: buffers, dynamic shapes, state and deadlines. */
#include "support.h"

static const float ones[4] = {1, 1, 1, 1}, ramp[4] = {1, 2, 3, 4};

/* Runs the job, and tells whether its first output is `factor` times the ramp. */
static bool gives_ramp(npu_job* job, float factor) {
  const float expected[4] = {factor, 2 * factor, 3 * factor, 4 * factor};
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  return output_is(job, 0, expected, sizeof expected);
}

static void set_copies_and_bind_borrows(void) {
  npu_job* job = job_for(FIXTURE("add.tflite"), 1);
  float copied[4] = {1, 2, 3, 4}, borrowed[4] = {0};
  const npu_tensor tensor = raw(borrowed, sizeof borrowed);
  CHECK_OK(set_raw(job, 0, copied, sizeof copied));
  CHECK_OK(npu_job_bind_input(job, 1, &tensor));
  memset(copied, 0, sizeof copied);
  CHECK(gives_ramp(job, 1));
  memcpy(borrowed, ramp, sizeof ramp);
  CHECK(gives_ramp(job, 2));
  CHECK(gives_ramp(job, 2));
  CHECK_OK(set_raw(job, 1, copied, sizeof copied));
  CHECK(gives_ramp(job, 1));
  npu_job_release(job);
}

static void bound_buffers_need_no_alignment_or_slack(void) {
  npu_job* job = job_for(FIXTURE("add.tflite"), 1);
  char input[17], output[18] = {0}, expected[18] = {0};
  memcpy(input + 1, ramp, sizeof ramp);
  memcpy(expected + 1, (float[]){2, 3, 4, 5}, sizeof ramp);
  const npu_tensor tensor = raw(input + 1, sizeof ramp);
  CHECK_OK(npu_job_bind_input(job, 0, &tensor));
  CHECK_OK(set_raw(job, 1, ones, sizeof ones));
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_bind_output(job, 0, output, 15), "15", "16");
  CHECK_OK(npu_job_bind_output(job, 0, output + 1, 16));
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(memcmp(output, expected, sizeof output) == 0 && output_of(job, 0).data == output + 1);

  CHECK_OK(npu_job_bind_output(job, 0, NULL, 0));
  CHECK_OK(set_raw(job, 1, ramp, sizeof ramp));
  CHECK(gives_ramp(job, 2) && memcmp(output, expected, sizeof output) == 0);
  npu_job_release(job);
}

static void new_job_inherits_nothing_from_the_pool(void) {
  npu_graph* graph = load_with(FIXTURE("block.tflite"), 1, NULL, NULL);
  npu_job* job = new_job(graph);
  char bound[504], untouched[504] = {0};
  CHECK_OK(npu_job_bind_output(job, 0, bound, sizeof bound));
  check_block(job);
  CHECK_OK(npu_job_set_option(job, "quantize", "true"));
  npu_job_release(job);

  job = new_job(graph);
  npu_tensor output = NPU_INIT(npu_tensor);
  memset(bound, 0, sizeof bound);
  CHECK(npu_job_get_output(job, 0, &output) != NPU_OK);
  CHECK_FAILS(NPU_INVALID_INPUT, npu_job_run(job, NPU_NO_TIMEOUT), "input 0");
  check_block(job);
  CHECK(memcmp(bound, untouched, sizeof bound) == 0);
  npu_job_release(job);
  npu_graph_release(graph);
}

static void open_batch_follows_the_input(void) {
  npu_job* job = job_for(FIXTURE("signatures.tflite"), 1);
  const float x[3][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  const float y[3][2] = {{1.5F, -1.5F}, {2.5F, -0.5F}, {3.5F, 0.5F}};
  const int batches[] = {3, 1, 0, 2, 3};
  for (size_t i = 0; i < COUNT(batches); i++) {
    const int64_t shape[] = {batches[i], 3};
    npu_tensor input = typed(NPU_TYPE_F32, 2, shape, x);
    if (i % 2) input = raw(x, input.size);
    CHECK_OK(npu_job_set_input(job, 0, &input));
    CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
    const npu_tensor output = output_of(job, 0);
    CHECK(same_shape(output.shape, output.rank, (int64_t[]){batches[i], 2}, 2));
    CHECK(batches[i] == 0 || output_is(job, 0, y, batches[i] * sizeof y[0]));
  }
  CHECK_FAILS(NPU_INVALID_INPUT, set_raw(job, 0, x, 16), "16 bytes");

  float bound[3][2];
  CHECK_OK(npu_job_bind_output(job, 0, bound, 20));
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_run(job, NPU_NO_TIMEOUT), "20", "24");
  CHECK_OK(npu_job_bind_output(job, 0, bound, sizeof bound));
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(bound[2][0] == y[2][0]);
  npu_job_release(job);
}

static void open_inputs_must_fit_each_other(void) {
  npu_graph* graph = load_with(FIXTURE("signatures.tflite"), 1, "signature", "combine");
  npu_job* job = new_job(graph);
  const float x[3][3] = {{0}};
  CHECK_OK(set_raw(job, 0, x, 3 * sizeof x[0]));
  CHECK_OK(set_raw(job, 1, x, 2 * sizeof x[0]));
  CHECK_FAILS(NPU_INVALID_INPUT, npu_job_run(job, NPU_NO_TIMEOUT), "[3,3]", "[2,3]");
  CHECK_OK(set_raw(job, 1, x, sizeof x));
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  npu_job_release(job);
  npu_graph_release(graph);
}

static void quantize_option_takes_and_gives_real_values(void) {
  const bytes input = read_file(FIXTURE("block/input.bin"));
  const bytes output = read_file(FIXTURE("block/output.bin"));
  float x[504], y[504];
  for (size_t i = 0; i < COUNT(x); i++) {
    x[i] = 0.05F * (float)(((uint8_t*)input.data)[i] - 121);
    y[i] = 0.08F * (float)(((uint8_t*)output.data)[i] - 125);
  }
  npu_job* job = job_for(FIXTURE("block.tflite"), 1);
  CHECK_OK(npu_job_set_option(job, "quantize", "true"));
  CHECK_OK(set_raw(job, 0, x, sizeof x));
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(output_of(job, 0).type == NPU_TYPE_F32 && output_is(job, 0, y, sizeof y));
  CHECK_OK(npu_job_set_option(job, "quantize", "false"));
  check_block(job);
  npu_job_release(job);
  free(input.data);
  free(output.data);
}

/* For a graph whose n-th run gives n * step times its input. Releases the graph. */
static void check_state_belongs_to_the_job(npu_graph* graph, float step) {
  npu_job *first = new_job(graph), *second = new_job(graph);
  CHECK_OK(set_raw(first, 0, ramp, sizeof ramp));
  CHECK_OK(set_raw(second, 0, ramp, sizeof ramp));
  CHECK(gives_ramp(first, step) && gives_ramp(first, 2 * step));
  CHECK(gives_ramp(second, step) && gives_ramp(first, 3 * step));
  CHECK_OK(npu_job_reset(first));
  CHECK(gives_ramp(first, step) && gives_ramp(second, 2 * step));
  npu_job_release(second);
  second = new_job(graph);
  CHECK_OK(set_raw(second, 0, ramp, sizeof ramp));
  CHECK(gives_ramp(second, step));
  npu_job_release(first);
  npu_job_release(second);
  npu_graph_release(graph);
}

static void state_option_feeds_an_output_back(void) {
  npu_graph* graph = load_with(FIXTURE("state_pair.tflite"), 1, "state", "state_in=state_out");
  npu_graph_info info = NPU_INIT(npu_graph_info);
  CHECK_OK(npu_graph_describe(graph, &info));
  CHECK(info.input_count == 1 && info.output_count == 1);
  check_state_belongs_to_the_job(graph, 2);
}

static void variables_live_in_the_job(void) {
  check_state_belongs_to_the_job(load_with(FIXTURE("accumulator.tflite"), 1, NULL, NULL), 1);
}

static void zero_timeout_has_already_passed(void) {
  npu_job* job = job_for(FIXTURE("block.tflite"), 1);
  check_block(job);
  CHECK_FAILS(NPU_TIMEOUT, npu_job_run(job, 0), "");
  CHECK_OK(npu_job_run(job, INT64_MAX));
  check_block(job);
  npu_job_release(job);
}

static void deadline_stops_one_huge_operator(void) {
  /* 67 GMAC, which no core finishes in the CPU time allowed below. */
  const int64_t shape[] = {1, 4096, 4096, 1};
  void* image = zeros(sizeof(float) * shape[1] * shape[2]);
  const npu_tensor tensor = typed(NPU_TYPE_F32, 4, shape, image);
  for (size_t isa = 0; npu_isa_name(isa); isa++) {
    npu_context* context = context_with(npu_isa_name(isa), 2);
    npu_graph* graph;
    CHECK_OK(npu_graph_load(context, FIXTURE("slow.tflite"), NULL, 0, &graph));
    npu_job* job = new_job(graph);
    CHECK_OK(npu_job_bind_input(job, 0, &tensor));
    const double start = process_cpu_seconds();
    CHECK_FAILS(NPU_TIMEOUT, npu_job_run(job, MILLISECONDS(50)), "");
    CHECK(process_cpu_seconds() - start < 1);

    npu_tensor output = NPU_INIT(npu_tensor);
    CHECK(npu_job_get_output(job, 0, &output) != NPU_OK);
    set_square(job, 8, 3);
    CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
    CHECK(square_is(job, 8, 3));
    npu_job_release(job);
    npu_graph_release(graph);
    npu_context_release(context);
  }
  free(image);
}

static void deadline_stops_an_endless_loop(void) {
  npu_job* job = job_for(FIXTURE("endless.tflite"), 1);
  set_endless(job, true);
  CHECK_FAILS(NPU_TIMEOUT, npu_job_run(job, MILLISECONDS(10)), "");
  set_endless(job, false);
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(output_is(job, 0, &(float){-1}, sizeof(float)));
  npu_job_release(job);
}

static int32_t stop_at_third_poll(void* polls) { return ++*(int*)polls >= 3; }

static void poll_cancels_a_run(void) {
  npu_job* job = job_for(FIXTURE("endless.tflite"), 1);
  int polls = 0;
  set_endless(job, true);
  CHECK_OK(npu_job_set_poll(job, stop_at_third_poll, &polls));
  CHECK_FAILS(NPU_CANCELLED, npu_job_run(job, NPU_NO_TIMEOUT), "");
  CHECK_OK(npu_job_set_poll(job, NULL, NULL));
  CHECK_FAILS(NPU_TIMEOUT, npu_job_run(job, MILLISECONDS(50)), "");
  CHECK(polls == 3);
  npu_job_release(job);
}

static void stopped_stateful_job_needs_a_reset(void) {
  npu_graph* graph = load_with(FIXTURE("endless_state.tflite"), 1, "state", "count=next");
  npu_job* job = new_job(graph);
  int polls = 0;
  set_endless(job, false);
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  set_endless(job, true);
  CHECK_OK(npu_job_set_poll(job, stop_at_third_poll, &polls));
  CHECK_FAILS(NPU_CANCELLED, npu_job_run(job, NPU_NO_TIMEOUT), "");
  CHECK_OK(npu_job_set_poll(job, NULL, NULL));
  set_endless(job, false);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_run(job, NPU_NO_TIMEOUT), "reset");
  CHECK_OK(npu_job_reset(job));
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(output_is(job, 0, &(float){0}, sizeof(float)));
  npu_job_release(job);
  npu_graph_release(graph);
}

int main(void) {
  RUN(set_copies_and_bind_borrows);
  RUN(bound_buffers_need_no_alignment_or_slack);
  RUN(new_job_inherits_nothing_from_the_pool);
  RUN(open_batch_follows_the_input);
  RUN(open_inputs_must_fit_each_other);
  RUN(quantize_option_takes_and_gives_real_values);
  RUN(state_option_feeds_an_output_back);
  RUN(zero_timeout_has_already_passed);
  RUN(deadline_stops_one_huge_operator);
  RUN(variables_live_in_the_job);
  RUN(deadline_stops_an_endless_loop);
  RUN(poll_cancels_a_run);
  RUN(stopped_stateful_job_needs_a_reset);
}
