/* Workers, and a .cix through each version of the stand-in that tests/noe/README.md describes. */
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#define CIX FIXTURE("../noe/double.cix")
#define ONNX FIXTURE("../noe/double.onnx")

static const float image[12] = {-0.75F, -0.5F, -0.25F, 0, 0.25F, 0.5F, 0.75F, 1, 2, 3, 4, 5};
static const float scores[12] = {0, 0, 0, 0, 0.5F, 1, 1.5F, 2, 4, 6, 8, 10};

/* The tests run in the stand-in's folder. */
static void set_fault(const char* name, int number) {
  FILE* file = fopen(name, "w");
  CHECK(file && fprintf(file, "%x", number) > 0 && fclose(file) == 0);
}

static npu_graph_info info_of(const npu_graph* graph) {
  npu_graph_info info = NPU_INIT(npu_graph_info);
  CHECK_OK(npu_graph_describe(graph, &info));
  return info;
}

static npu_job* job_with_image(npu_graph* graph) {
  npu_job* job = new_job(graph);
  CHECK_OK(npu_job_set_option(job, "quantize", "true"));
  CHECK_OK(set_raw(job, 0, image, sizeof image));
  return job;
}

static void check_scores(npu_job* job) {
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(output_is(job, 0, scores, sizeof scores));
}

static void descriptors(void) {
  npu_graph* graph = load_with(CIX, 1, NULL, NULL);
  const npu_graph_info info = info_of(graph);
  CHECK(strcmp(info.device, "noe") == 0 && strcmp(info.fallback_reason, "") == 0);
  CHECK(info.isolated && info.worker_pid > 0 && info.worker_pid != getpid());
  npu_descriptor input = NPU_INIT(npu_descriptor);
  CHECK_OK(npu_graph_input(graph, 0, &input));
  CHECK(input.id == 7 && input.type == NPU_TYPE_S8 && input.rank == 1 && input.size == 12);
  CHECK(input.scale == 0.0625F && input.zero_point == -12);
  CHECK(input.flags == NPU_DESCRIPTOR_HAS_RAW && input.raw_scale == 16 &&
        input.raw_zero_point == 12);

  npu_placement placement = NPU_INIT(npu_placement);
  CHECK_OK(npu_graph_placement(graph, 0, &placement));
  CHECK(info.placement_count == 1 && strcmp(placement.device, "noe") == 0);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_graph_placement(graph, 1, &placement), "1 placement");
  npu_graph_release(graph);
}

static void runs_where_jobs_cannot_be_reused(void) {
  const char* modes[] = {"true", "false"};
  set_fault("break_reuse", 0);
  for (size_t mode = 0; mode < COUNT(modes); mode++) {
    npu_graph* graph = load_with(CIX, 1, "isolated", modes[mode]);
    npu_job* job = job_with_image(graph);
    CHECK_FAILS(NPU_INVALID_INPUT, set_raw(job, 0, image, 12), "48 bytes", "got 12");
    for (int run = 0; run < 3; run++) check_scores(job);
    npu_job_release(job);
    npu_graph_release(graph);
  }
  CHECK(unlink("break_reuse") == 0);
}

static void survives_faults(void) {
  npu_graph* graph = load_with(CIX, 1, "grace_ms", "50");
  npu_job* job = job_with_image(graph);
  set_fault("crash", SIGSEGV);
  CHECK_FAILS(NPU_DEVICE, npu_job_run(job, NPU_NO_TIMEOUT), "SIGSEGV");
  check_scores(job);

  const int worker = info_of(graph).worker_pid;
  set_fault("infer_status", 0x23);
  CHECK_FAILS(NPU_TIMEOUT, npu_job_run(job, NPU_NO_TIMEOUT), "0x23");
  CHECK(unlink("infer_status") == 0);
  check_scores(job);
  CHECK(info_of(graph).worker_pid == worker);

  set_fault("hang", 0);
  CHECK_OK(npu_job_submit(job, NPU_NO_TIMEOUT, 0, NULL, NULL));
  while (access("hang", F_OK) == 0) sleep_ms(1);
  CHECK_OK(npu_job_cancel(job));
  CHECK_FAILS(NPU_CANCELLED, npu_job_wait(job, NPU_NO_TIMEOUT, NULL), "cancelled");
  check_scores(job);
  CHECK(info_of(graph).worker_pid != worker && kill(worker, 0) != 0);
  npu_job_release(job);
  npu_graph_release(graph);
}

static void same_program(const char* device) {
  npu_graph* graph = load_with(CIX, 1, "fallback", ONNX);
  const npu_graph_info info = info_of(graph);
  CHECK(strcmp(info.device, device) == 0);
  CHECK((strstr(info.fallback_reason, "is missing") != NULL) == (strcmp(device, "cpu") == 0));
  npu_job* job = job_with_image(graph);
  check_scores(job);
  const npu_tensor output = output_of(job, 0);
  CHECK(same_shape(output.shape, output.rank, (int64_t[]){1, 12}, 2));
  npu_job_release(job);
  npu_graph_release(graph);
}

static void check_listing(bool has_npu, const char* reason) {
  npu_device_list* list = NULL;
  CHECK_OK(npu_device_list_create(NULL, 0, &list));
  npu_device device = NPU_INIT(npu_device);
  CHECK_OK(npu_device_list_get(list, 0, &device));
  CHECK(strcmp(device.name, "cpu") == 0 && device.usable && device.cores > 0 && *device.isa);
  CHECK_OK(npu_device_list_get(list, 1, &device));
  CHECK(strcmp(device.name, "noe") == 0 && device.usable == has_npu);
  CHECK(strstr(device.reason, reason) != NULL);
  CHECK(npu_device_list_count(list) == 4);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_device_list_get(list, 4, &device), "4 devices");
  npu_device_list_release(list);
}

static void with_the_library(void) {
  same_program("noe");
  check_listing(true, "X2_1204MP3");
}

static void without_the_library(void) {
  setenv("NPU_NOE_LIBRARY", NPU_NOE_BUILD "/absent.so", 1);
  npu_context* context = context_with(NULL, 1);
  npu_graph* graph = NULL;
  CHECK_FAILS(NPU_DEVICE, npu_graph_load(context, CIX, NULL, 0, &graph), "libnoe is missing");
  npu_context_release(context);
  same_program("cpu");
  check_listing(false, "libnoe is missing");
}

static void cpu_engine_in_a_worker(void) {
  npu_graph* graph = load_with(FIXTURE("block.tflite"), 2, "isolated", "true");
  npu_job* job = new_job(graph);
  const int worker = info_of(graph).worker_pid;
  npu_graph_release(graph);
  check_block(job);
  CHECK(kill(worker, 0) == 0);
  npu_job_release(job);
  CHECK(kill(worker, 0) != 0);
}

static void a_name_from_the_library_is_made_harmless(void) {
  const char cix[] = "\x2a\0\0\0\177ELFinput 7 3 4 1 0 x\xff\x1b 4\noutput 9 3 4 1 0";
  FILE* file = fopen("named.cix", "w");
  CHECK(file && fputs("stand-in", file) >= 0 && fwrite(cix, sizeof cix - 1, 1, file) == 1 &&
        fclose(file) == 0);
  npu_graph* graph = load_with("named.cix", 1, NULL, NULL);
  npu_descriptor input = NPU_INIT(npu_descriptor);
  size_t index;
  CHECK_OK(npu_graph_input(graph, 0, &input));
  CHECK(strcmp(input.name, "x\\xff\\x1b") == 0);
  CHECK_OK(npu_graph_find_input(graph, input.name, &index));
  npu_graph_release(graph);
  CHECK(unlink("named.cix") == 0);
}

static int32_t stop_at_third(void* calls) { return ++*(int*)calls >= 3; }

static void the_threads_poll_stops_a_hung_load(void) {
  npu_context* context = context_with(NULL, 1);
  npu_graph* graph;
  int calls = 0;
  set_fault("hold_load", 0);
  npu_thread_set_poll(stop_at_third, &calls);
  CHECK_FAILS(NPU_CANCELLED, npu_graph_load(context, CIX, NULL, 0, &graph), "load");
  npu_thread_set_poll(NULL, NULL);
  CHECK(unlink("hold_load") == 0);
  CHECK_OK(npu_graph_load(context, CIX, NULL, 0, &graph));
  npu_graph_release(graph);
  npu_context_release(context);
}

static void no_child_is_left(void) {
  /* The queue's thread may still hold the last job that it ran, and so that job's graph. */
  siginfo_t child;
  for (int tries = 0; waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0; tries++) {
    CHECK(tries < 60000);
    sleep_ms(1);
  }
  CHECK(errno == ECHILD);
}

int main(void) {
  char folder[] = NPU_NOE_BUILD "/steering-XXXXXX";
  CHECK(mkdtemp(folder) && chdir(folder) == 0);
  setenv("NOE_STAND_IN_FOLDER", folder, 1);
  set_fault("calls", 0);
  const char* libraries[] = {NPU_NOE_BUILD "/libnoe-0.5.so", NPU_NOE_BUILD "/libnoe-0.6.so",
                             NPU_NOE_BUILD "/libnoe-3.1.so"};
  for (size_t version = 0; version < COUNT(libraries); version++) {
    puts(libraries[version]);
    setenv("NPU_NOE_LIBRARY", libraries[version], 1);
    RUN(descriptors);
    RUN(runs_where_jobs_cannot_be_reused);
    RUN(survives_faults);
    RUN(with_the_library);
    RUN(no_child_is_left);
  }
  RUN(a_name_from_the_library_is_made_harmless);
  RUN(the_threads_poll_stops_a_hung_load);
  RUN(without_the_library);
  RUN(cpu_engine_in_a_worker);
  RUN(no_child_is_left);

  const bytes calls = read_file("calls");
  CHECK(strstr(calls.data, "deinit_context") && !strstr(calls.data, "misuse"));
  free(calls.data);
  CHECK(unlink("calls") == 0 && rmdir(folder) == 0);
}
