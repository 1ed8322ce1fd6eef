/* Each scene is played again and again, with its first request for memory refused, then its second,
 * and so on; likewise for threads, processes, sockets and mappings. The call that meets the refusal
 * must give `limit`, must work when it is repeated, and must leave nothing behind. */
#include "faults.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "support.h"

static char position[100];
static int errors_seen;

static void expect_refusal(npu_status status, const char* message, const char* call, int line) {
  const bool was_refused = stop_refusing();
  const bool is_restart = status == NPU_DEVICE && strstr(message, "could not be restarted");
  if (!was_refused || (status != NPU_LIMIT && !is_restart)) {
    puts(position);
    fail(__FILE__, line, call, message);
  }
  errors_seen++;
}

#define ATTEMPT(call)                                             \
  do {                                                            \
    const npu_status first_try = (call);                          \
    if (first_try == NPU_OK) break;                               \
    expect_refusal(first_try, npu_last_error(), #call, __LINE__); \
    CHECK_OK(call);                                               \
  } while (false)

static int open_descriptors(void) {
  int count = 0;
  for (int descriptor = 0; descriptor < 256; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
  return count;
}

static void sweep(const char* name, void (*scene)(void), resource refused) {
  /* Tables that are made once, and glibc's spare thread stacks. */
  enum { KEPT_BLOCKS = 12 };
  scene();
  const int blocks = live_blocks(), descriptors = open_descriptors();
  int granted = 0;
  errors_seen = 0;
  for (bool was_refused = true; was_refused; granted++) {
    for (int lasts = 0; lasts < 2; lasts++) {
      snprintf(position, sizeof position, "%s, after %d requests, lasting: %d", name, granted,
               lasts);
      start_refusing(refused, granted, lasts);
      scene();
      was_refused = stop_refusing();
    }
  }
  printf("%s: %d requests, %d errors\n", name, granted - 1, errors_seen);
  fflush(stdout);
  CHECK(errors_seen > 0);
  /* A queue's threads end a little after their context. */
  for (int wait = 0; wait < 2000 && live_blocks() > blocks + KEPT_BLOCKS; wait++) sleep_ms(5);
  CHECK(live_blocks() <= blocks + KEPT_BLOCKS);
  CHECK(open_descriptors() == descriptors);
  CHECK(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}
#define SWEEP(scene, refused) sweep(#scene " " #refused, scene, refused)

static const npu_option TWO_THREADS = {"threads", "2"}, ISOLATED = {"isolated", "true"};
static const float FOUR[] = {1, 2, 3, 4}, DOUBLED[] = {2, 4, 6, 8};
static npu_context* shared_context;
static bytes block_input, block_output;

static void expect_output(npu_job* job, const void* expected, size_t size) {
  npu_tensor output = NPU_INIT(npu_tensor);
  ATTEMPT(npu_job_get_output(job, 0, &output));
  CHECK(output.size == size && memcmp(output.data, expected, size) == 0);
}

/* Gives each input the same. The job is the caller's. */
static npu_job* fed_job(npu_graph* graph, size_t inputs, npu_tensor tensor) {
  npu_job* job;
  ATTEMPT(npu_job_create(graph, &job));
  for (size_t input = 0; input < inputs; input++) ATTEMPT(npu_job_set_input(job, input, &tensor));
  return job;
}

static void run_once(npu_graph* graph, size_t inputs, npu_tensor tensor, npu_tensor expected) {
  npu_job* job = fed_job(graph, inputs, tensor);
  ATTEMPT(npu_job_run(job, NPU_NO_TIMEOUT));
  expect_output(job, expected.data, expected.size);
  npu_job_release(job);
}

static npu_graph* loaded(const char* path, const npu_option* option) {
  npu_graph* graph;
  ATTEMPT(npu_graph_load(shared_context, path, option, option != NULL, &graph));
  return graph;
}

static void tflite(void) {
  const npu_option limit = {"memory_limit", "1000000"};
  npu_graph* graph = loaded(FIXTURE("block.tflite"), &limit);
  run_once(graph, 1, raw(block_input.data, block_input.size),
           raw(block_output.data, block_output.size));
  npu_graph_release(graph);
}

static void onnx_with_reports(void) {
  const float image[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  float twice[COUNT(image)];
  for (size_t i = 0; i < COUNT(image); i++) twice[i] = 2 * image[i];
  npu_graph* graph = loaded(NPU_ROOT "/tests/noe/double.onnx", NULL);
  npu_job* job = fed_job(graph, 1, typed(NPU_TYPE_F32, 4, (int64_t[]){1, 3, 2, 2}, image));
  ATTEMPT(npu_job_set_option(job, "profile", "true"));
  ATTEMPT(npu_job_run(job, NPU_NO_TIMEOUT));
  expect_output(job, twice, sizeof twice);
  npu_report* report;
  ATTEMPT(npu_job_profile(job, &report));
  npu_report_release(report);
  npu_graph_release(graph);
  npu_job_release(job);
}

static void subgraphs(void) {
  const float stops_at_once = -1;
  npu_graph* graph = loaded(FIXTURE("endless.tflite"), NULL);
  run_once(graph, 1, raw(&stops_at_once, sizeof(float)), raw(&stops_at_once, sizeof(float)));
  npu_graph_release(graph);
}

static void state(void) {
  npu_graph* graph = loaded(FIXTURE("accumulator.tflite"), NULL);
  npu_job* job = fed_job(graph, 1, raw(FOUR, sizeof FOUR));
  for (int run = 0; run < 2; run++) ATTEMPT(npu_job_run(job, NPU_NO_TIMEOUT));
  expect_output(job, DOUBLED, sizeof DOUBLED);
  npu_job_release(job);
  npu_graph_release(graph);
}

static void built(void) {
  const npu_descriptor open = NPU_INIT(npu_descriptor);
  npu_descriptor vector = {
      .struct_size = sizeof vector, .type = NPU_TYPE_F32, .rank = 1, .shape = (int64_t[]){4}};
  const npu_option shape = {"shape", "2,2"};
  npu_builder* builder;
  npu_graph* graph;
  uint32_t terms[2], sum, square;
  ATTEMPT(npu_builder_create(&builder));
  ATTEMPT(npu_builder_constant(builder, &vector, FOUR, sizeof FOUR, &terms[0]));
  vector.name = "a name too long to be kept in place";
  ATTEMPT(npu_builder_input(builder, &vector, &terms[1]));
  ATTEMPT(npu_builder_tensor(builder, &open, &sum));
  ATTEMPT(npu_builder_add(builder, "add", terms, 2, &sum, 1, NULL, 0));
  ATTEMPT(npu_builder_tensor(builder, &open, &square));
  ATTEMPT(npu_builder_add(builder, "reshape", &sum, 1, &square, 1, &shape, 1));
  ATTEMPT(npu_builder_build(builder, shared_context, &square, 1, NULL, 0, &graph));
  npu_builder_release(builder);
  run_once(graph, 1, raw(FOUR, sizeof FOUR), raw(DOUBLED, sizeof DOUBLED));
  npu_graph_release(graph);
}

/* Two neurons that count their input, and fire above 2.5. */
static void nir_document(void) {
  const float one = 1, threshold = 2.5F, spikes[] = {0, 0, 1, 1};
  const npu_tensor shape = typed(NPU_TYPE_S64, 1, (int64_t[]){1}, (int64_t[]){2});
  const npu_tensor fields[] = {typed(NPU_TYPE_F32, 0, NULL, &one),
                               typed(NPU_TYPE_F32, 0, NULL, &threshold)};
  const char* const types[] = {"NIRGraph", "Input", "IF", "IF", "Output"};
  npu_nir* document;
  ATTEMPT(npu_nir_create(&document));
  ATTEMPT(npu_nir_set_group(document, "", "node"));
  ATTEMPT(npu_nir_set_group(document, "node", "nodes"));
  ATTEMPT(npu_nir_set_strings(document, "node", "type", types, NULL, 0));
  ATTEMPT(npu_nir_set_strings(document, "node", "edges", types + 1, (int64_t[]){2, 2}, 2));
  const char* const paths[] = {"node/nodes/Input", "node/nodes/IF", "node/nodes/Output"};
  for (size_t i = 0; i < COUNT(paths); i++) {
    const char* name = strrchr(paths[i], '/') + 1;
    ATTEMPT(npu_nir_set_group(document, "node/nodes", name));
    ATTEMPT(npu_nir_set_strings(document, paths[i], "type", &name, NULL, 0));
    ATTEMPT(npu_nir_set_array(document, paths[i], "shape", &shape));
  }
  ATTEMPT(npu_nir_set_array(document, paths[1], "r", &fields[0]));
  ATTEMPT(npu_nir_set_array(document, paths[1], "v_threshold", &fields[1]));
  npu_graph* graph;
  ATTEMPT(npu_nir_build(document, shared_context, NULL, 0, &graph));
  npu_nir_release(document);
  run_once(graph, 1, typed(NPU_TYPE_F32, 3, (int64_t[]){2, 1, 2}, FOUR),
           raw(spikes, sizeof spikes));
  npu_graph_release(graph);
}

#ifdef NPU_HAS_HDF5
static void nir_file(void) { npu_graph_release(loaded(NPU_ROOT "/examples/nir_sample.nir", NULL)); }
#endif

/* Enough work for the pool's threads, and for buffers that are mapped. */
static void shared_product(void) {
  enum { SIDE = 192 };
  static float ones[SIDE * SIDE], product[SIDE * SIDE];
  for (size_t i = 0; i < COUNT(ones); i++) ones[i] = 1, product[i] = 0;
  const npu_tensor matrix = typed(NPU_TYPE_F32, 2, (int64_t[]){SIDE, SIDE}, ones);
  npu_context* context;
  ATTEMPT(npu_context_create(&(npu_option){"threads", "3"}, 1, &context));
  ATTEMPT(npu_compute_gemm(context, &matrix, &matrix, product, sizeof product));
  for (size_t i = 0; i < COUNT(product); i++) CHECK(product[i] == SIDE);
  npu_context_release(context);
}

static void prediction(void) {
  const uint8_t red[3] = {255};
  const npu_frame frame = {sizeof frame, red, sizeof red, .width = 1, .height = 1};
  npu_context* context;
  npu_graph* graph;
  npu_prediction* made;
  npu_metadata* metadata;
  ATTEMPT(npu_context_create(&TWO_THREADS, 1, &context));
  ATTEMPT(npu_graph_load(context, FIXTURE("../../examples/digits.tflite"), NULL, 0, &graph));
  ATTEMPT(npu_vision_predict(graph, &frame, NULL, 0, NPU_NO_TIMEOUT, &made));
  ATTEMPT(npu_metadata_read(FIXTURE("segmenter.onnx"), NULL, 0, &metadata));
  npu_metadata_release(metadata);
  npu_prediction_release(made);
  npu_graph_release(graph);
  npu_context_release(context);
}

static void vision(void) {
  enum { WIDTH = 1280, HEIGHT = 720, SIDE = 224 };
  static uint8_t pixels[WIDTH * HEIGHT * 3], tensor[SIDE * SIDE * 3];
  memset(pixels, 77, sizeof pixels);
  memset(tensor, 0, sizeof tensor);
  const npu_frame frame = {.struct_size = sizeof frame,
                           .format = "rgb",
                           .width = WIDTH,
                           .height = HEIGHT,
                           .data = pixels,
                           .size = sizeof pixels};
  const npu_descriptor input = {.struct_size = sizeof input,
                                .type = NPU_TYPE_U8,
                                .rank = 4,
                                .shape = (int64_t[]){1, SIDE, SIDE, 3}};
  npu_context* context;
  ATTEMPT(npu_context_create(&TWO_THREADS, 1, &context));
  ATTEMPT(npu_vision_prepare(context, &frame, &input, NULL, 0, tensor, sizeof tensor, NULL));
  for (size_t i = 0; i < COUNT(tensor); i++) CHECK(tensor[i] == 77);
  npu_context_release(context);
  npu_metadata* metadata;
  ATTEMPT(npu_metadata_read(FIXTURE("block.tflite"), NULL, 0, &metadata));
  npu_metadata_release(metadata);
}

typedef struct outcome {
  counter calls;
  npu_status status;
} outcome;

static void note_and_release(npu_job* job, npu_status status, void* user_data) {
  outcome* noted = user_data;
  noted->status = status;
  CHECK(status == NPU_OK || strncmp(npu_job_error(job), "limit", 5) == 0);
  if (status == NPU_OK) CHECK(output_is(job, 0, DOUBLED, sizeof DOUBLED));
  npu_job_release(job);
  increment(&noted->calls);
}

/* More jobs than threads, so that some wait. The callbacks hold the last references. */
static void submitted(void) {
  enum { JOBS = 4 };
  npu_context* context;
  npu_graph* graph;
  npu_job* jobs[JOBS];
  outcome outcomes[JOBS] = {{0}};
  ATTEMPT(npu_context_create(&TWO_THREADS, 1, &context));
  ATTEMPT(npu_graph_load(context, FIXTURE("add.tflite"), NULL, 0, &graph));
  for (int i = 0; i < JOBS; i++) jobs[i] = fed_job(graph, 2, raw(FOUR, sizeof FOUR));
  npu_graph_release(graph);
  npu_context_release(context);
  for (int i = 0; i < JOBS; i++) {
    ATTEMPT(npu_job_submit(jobs[i], NPU_NO_TIMEOUT, 0, note_and_release, &outcomes[i]));
  }
  for (int i = 0; i < JOBS; i++) {
    wait_for(&outcomes[i].calls, 1);
    CHECK(current(&outcomes[i].calls) == 1);
    if (outcomes[i].status != NPU_OK) expect_refusal(outcomes[i].status, "", "callback", __LINE__);
  }
}

static npu_status submit_and_wait(npu_job* job) {
  const npu_status status = npu_job_submit(job, NPU_NO_TIMEOUT, 0, NULL, NULL);
  return status == NPU_OK ? npu_job_wait(job, NPU_NO_TIMEOUT, NULL) : status;
}

/* The queue's thread plans, and takes an arena. */
static void planned_in_the_queue(void) {
  const float rows[] = {1, 2, 3, 1, 2, 3}, expected[] = {14.5F, 1.5F, 14.5F, 1.5F};
  npu_graph* graph = loaded(FIXTURE("signatures.tflite"), &(npu_option){"signature", "affine"});
  npu_job* job = fed_job(graph, 1, typed(NPU_TYPE_F32, 2, (int64_t[]){2, 3}, rows));
  ATTEMPT(submit_and_wait(job));
  expect_output(job, expected, sizeof expected);
  npu_job_release(job);
  npu_graph_release(graph);
}

static int worker_of(const npu_graph* graph) {
  npu_graph_info info = NPU_INIT(npu_graph_info);
  ATTEMPT(npu_graph_describe(graph, &info));
  return info.worker_pid;
}

static void isolated_and_restarted(void) {
  npu_graph* graph = loaded(FIXTURE("add.tflite"), &ISOLATED);
  run_once(graph, 2, raw(FOUR, sizeof FOUR), raw(DOUBLED, sizeof DOUBLED));
  npu_job* job = fed_job(graph, 2, raw(FOUR, sizeof FOUR));
  const int worker = worker_of(graph);
  CHECK(worker > 0 && kill(worker, SIGKILL) == 0);
  while (worker_of(graph) != 0) sleep_ms(1);
  const npu_status of_the_crash = npu_job_run(job, NPU_NO_TIMEOUT);
  CHECK(of_the_crash == NPU_DEVICE || of_the_crash == NPU_LIMIT);
  /* A restart that met the refusal may still be on its way to failing. */
  npu_status status = npu_job_run(job, NPU_NO_TIMEOUT);
  for (int repeat = 0; repeat < 3 && status != NPU_OK; repeat++) {
    CHECK(stop_refusing() && (status == NPU_DEVICE || status == NPU_LIMIT));
    errors_seen++;
    status = npu_job_run(job, NPU_NO_TIMEOUT);
  }
  CHECK_OK(status);
  expect_output(job, DOUBLED, sizeof DOUBLED);
  npu_job_release(job);
  npu_graph_release(graph);
}

int main(void) {
  block_input = read_file(FIXTURE("block/input.bin"));
  block_output = read_file(FIXTURE("block/output.bin"));
  shared_context = context_with(NULL, 1);

  SWEEP(tflite, HEAP);
  SWEEP(onnx_with_reports, HEAP);
  SWEEP(subgraphs, HEAP);
  SWEEP(state, HEAP);
  SWEEP(built, HEAP);
  SWEEP(nir_document, HEAP);
  SWEEP(planned_in_the_queue, HEAP);
  SWEEP(shared_product, HEAP);
  SWEEP(shared_product, SYSTEM);
  SWEEP(prediction, HEAP);
  SWEEP(vision, HEAP);
  SWEEP(vision, SYSTEM);
  SWEEP(submitted, HEAP);
  SWEEP(submitted, SYSTEM);
  SWEEP(isolated_and_restarted, HEAP);
  SWEEP(isolated_and_restarted, SYSTEM);
#ifdef NPU_HAS_HDF5
  SWEEP(nir_file, SYSTEM);
#endif
  return 0;
}
