/* The C rows of jobs.py's table, with tabs between the cells. It runs in tests/data. */
#include <npu.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SAMPLES = 20, CALLS = 20000, SIDE = 2048, RUNS = 5000, IMAGE_BYTES = 224 * 224 * 3 };

static void expect(npu_status wanted, npu_status status) {
  if (status != wanted) {
    fprintf(stderr, "%s\n", status == NPU_OK ? "the run was not cancelled" : npu_last_error());
    exit(EXIT_FAILURE);
  }
}

static void check(npu_status status) { expect(NPU_OK, status); }

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static long resident_kib(void) {
  char line[128], *resident;
  FILE* file = fopen("/proc/self/statm", "r");
  if (!file || !fgets(line, sizeof line, file)) exit(EXIT_FAILURE);
  fclose(file);
  strtol(line, &resident, 10);
  return strtol(resident, NULL, 10) * sysconf(_SC_PAGESIZE) / 1024;
}

static npu_job* load(const char* path, const char* threads) {
  npu_context* context;
  npu_graph* graph;
  npu_job* job;
  check(npu_context_create(&(npu_option){"threads", threads}, 1, &context));
  check(npu_graph_load(context, path, NULL, 0, &graph));
  check(npu_job_create(graph, &job));
  npu_graph_release(graph);
  npu_context_release(context);
  return job;
}

static void call(npu_job* job, size_t input_count, size_t input_size) {
  static const char zeros[504];
  npu_tensor tensor = {.struct_size = sizeof tensor, .data = zeros, .size = input_size};
  for (size_t i = 0; i < input_count; i++) check(npu_job_set_input(job, i, &tensor));
  check(npu_job_run(job, NPU_NO_TIMEOUT));
  check(npu_job_get_output(job, 0, &tensor));
}

static void call_cost(void) {
  npu_job* job = load("add.tflite", "1");
  double microseconds[SAMPLES];
  for (int sample = 0; sample < SAMPLES; sample++) {
    const double start = now();
    for (int i = 0; i < CALLS; i++) call(job, 2, 16);
    microseconds[sample] = (now() - start) / CALLS * 1e6;
  }
  qsort(microseconds, SAMPLES, sizeof(double), ascending);
  printf("C: set, run and get on one operator\t%.2f µs\t1 µs\n", microseconds[SAMPLES / 2]);
  npu_job_release(job);
}

/* One SLICE from MobileNetV2's input, u8[1,224,224,3], to as many bytes as its output has. */
static npu_job* sized_like_mobilenet(const char* isolated) {
  const npu_descriptor image = {.struct_size = sizeof image,
                                .type = NPU_TYPE_U8,
                                .rank = 1,
                                .shape = (int64_t[]){IMAGE_BYTES}};
  const npu_option bounds[] = {{"begin", "0"}, {"size", "1001"}};
  npu_builder* builder;
  npu_context* context;
  npu_graph* graph;
  npu_job* job;
  uint32_t input, output;
  check(npu_builder_create(&builder));
  check(npu_builder_input(builder, &image, &input));
  check(npu_builder_tensor(builder, &(npu_descriptor)NPU_INIT(npu_descriptor), &output));
  check(npu_builder_add(builder, "slice", &input, 1, &output, 1, bounds, 2));
  check(npu_context_create(&(npu_option){"threads", "1"}, 1, &context));
  check(npu_builder_build(builder, context, &output, 1, &(npu_option){"isolated", isolated}, 1,
                          &graph));
  check(npu_job_create(graph, &job));
  npu_graph_release(graph);
  npu_context_release(context);
  npu_builder_release(builder);
  return job;
}

static double median_run_microseconds(npu_job* job) {
  static char image[IMAGE_BYTES];
  static double microseconds[RUNS];
  const npu_tensor tensor = {.struct_size = sizeof tensor, .data = image, .size = sizeof image};
  memset(image, 1, sizeof image); /* untouched pages would all be one page of zeros */
  check(npu_job_bind_input(job, 0, &tensor));
  for (int run = 0; run < RUNS; run++) {
    const double start = now();
    check(npu_job_run(job, NPU_NO_TIMEOUT));
    microseconds[run] = (now() - start) * 1e6;
  }
  npu_job_release(job);
  qsort(microseconds, RUNS, sizeof(double), ascending);
  return microseconds[RUNS / 2];
}

static void isolation_cost(void) {
  const double added = median_run_microseconds(sized_like_mobilenet("true")) -
                       median_run_microseconds(sized_like_mobilenet("false"));
  printf("C: added by isolation, with MobileNetV2's input and output sizes\t%.1f µs\t100 µs\n",
         added);
}

static void cancel_delay(void) {
  static float image[SIDE][SIDE];
  const int64_t shape[] = {1, SIDE, SIDE, 1};
  const npu_tensor tensor = {sizeof tensor, image, sizeof image, NPU_TYPE_F32, 4, shape};
  npu_job* job = load("slow.tflite", "2");
  check(npu_job_bind_input(job, 0, &tensor));
  double milliseconds[SAMPLES];
  for (int sample = 0; sample < SAMPLES; sample++) {
    check(npu_job_submit(job, NPU_NO_TIMEOUT, 0, NULL, NULL));
    usleep((50 + sample) * 1000);
    const double start = now();
    check(npu_job_cancel(job));
    expect(NPU_CANCELLED, npu_job_wait(job, NPU_NO_TIMEOUT, NULL));
    milliseconds[sample] = (now() - start) * 1e3;
  }
  qsort(milliseconds, SAMPLES, sizeof(double), ascending);
  printf("C: cancel inside one operator, median\t%.2f ms\t10 ms\n", milliseconds[SAMPLES / 2]);
  printf("C: cancel, worst of %d\t%.2f ms\t10 ms\n", SAMPLES, milliseconds[SAMPLES - 1]);
  npu_job_release(job);
}

static void memory_growth(const char* label, int total, bool reload) {
  const int warm_up = total / 10; /* lets the allocator reach its working size */
  npu_job* job = NULL;
  long before = 0;
  for (int run = -warm_up; run < total; run++) {
    if (!job || reload) {
      npu_job_release(job);
      job = load("block.tflite", "2");
    }
    if (run == 0) before = resident_kib();
    call(job, 1, 504);
  }
  printf("C: memory growth, %s\t%ld KiB\tflat\n", label, resident_kib() - before);
  npu_job_release(job);
}

int main(void) {
  call_cost();
  isolation_cost();
  cancel_delay();
  memory_growth("100,000 runs", 100000, false);
  memory_growth("1,000 loads", 1000, true);
}
