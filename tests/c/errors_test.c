/* Bad files, options and inputs get a message that names the cause, and spoil no handle. */
#include <errno.h>
#include <pthread.h>

#include "support.h"

static npu_context* context;

static npu_status released(npu_status status, npu_graph* const* graph) {
  CHECK((status == NPU_OK) == (*graph != NULL));
  npu_graph_release(*graph);
  return status;
}

static npu_status try_path(const char* path, const char* key, const char* value) {
  const npu_option option = {key, value};
  npu_graph* graph = NULL;
  return released(npu_graph_load(context, path, &option, key ? 1 : 0, &graph), &graph);
}

/* The copy has the exact size, so that a sanitizer sees any read past it. */
static npu_status try_bytes(const void* data, size_t size) {
  void* copy = malloc(size ? size : 1);
  CHECK(copy);
  memcpy(copy, data, size);
  npu_graph* graph = NULL;
  const npu_status status = npu_graph_load_memory(context, copy, size, NULL, 0, &graph);
  free(copy);
  return released(status, &graph);
}

static npu_status try_context(const char* key, const char* value) {
  const npu_option option = {key, value};
  npu_context* created = NULL;
  const npu_status status = npu_context_create(&option, 1, &created);
  npu_context_release(created);
  return status;
}

static void missing_file(void) {
  CHECK_FAILS(NPU_IO, try_path(FIXTURE("absent.tflite"), NULL, NULL), "absent.tflite");
  CHECK(npu_last_errno() == ENOENT);
  CHECK_FAILS(NPU_IO, try_path(FIXTURE("block"), NULL, NULL), "block", "directory");
}

static void empty_file(void) {
  CHECK_FAILS(NPU_INVALID_MODEL, try_bytes("", 0), "empty");
  CHECK(npu_last_errno() == 0);
  FILE* file = fopen("empty.tflite", "wb");
  CHECK(file && fclose(file) == 0);
  CHECK_FAILS(NPU_INVALID_MODEL, try_path("empty.tflite", NULL, NULL), "empty.tflite", " empty");
  remove("empty.tflite");
}

static void foreign_file(void) {
  CHECK_FAILS(NPU_INVALID_MODEL, try_path(FIXTURE("README.md"), NULL, NULL), "README.md");
  const char pointer[] = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n";
  CHECK_FAILS(NPU_INVALID_MODEL, try_bytes(pointer, strlen(pointer)), "Git LFS");
}

static void file_cut_at_any_length(void) {
  const bytes file = read_file(FIXTURE("block.tflite"));
  /* Padding may follow the last thing in the file. */
  for (size_t size = 1; size < file.size - 4; size++) {
    CHECK_FAILS(NPU_INVALID_MODEL, try_bytes(file.data, size), "");
  }
  CHECK_OK(try_bytes(file.data, file.size));
  free(file.data);
}

static void file_with_any_byte_changed(void) {
  const bytes file = read_file(FIXTURE("block.tflite"));
  unsigned char* data = file.data;
  for (size_t i = 0; i < file.size; i++) {
    const unsigned char flip = 1U << (i * 5 % 8);
    data[i] ^= flip;
    const npu_status status = try_bytes(data, file.size);
    if (status != NPU_OK && status != NPU_UNSUPPORTED && status != NPU_LIMIT) {
      CHECK_FAILS(NPU_INVALID_MODEL, status, "");
    }
    data[i] ^= flip;
  }
  free(data);
}

static void unsupported_operators_are_all_listed(void) {
  CHECK_FAILS(NPU_UNSUPPORTED, try_path(FIXTURE("unsupported.tflite"), NULL, NULL), "FlexErf",
              "MysteryOp", "STABLEHLO_CBRT");
}

static void bad_context_options(void) {
  CHECK_FAILS(NPU_INVALID_ARGUMENT, try_context("thread", "2"), "thread");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, try_context("threads", "two"), "threads", "two");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, try_context("threads", "-1"), "threads", "-1");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, try_context("queue", "3x"), "queue", "3x");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, try_context("isa", "mmx"), "mmx");
#if defined(__x86_64__)
  CHECK_FAILS(NPU_UNSUPPORTED, try_context("isa", "neon"), "neon");
#else
  CHECK_FAILS(NPU_UNSUPPORTED, try_context("isa", "avx2"), "avx2");
#endif
}

static void bad_load_options(void) {
  const char* block = FIXTURE("block.tflite");
  const char* pair = FIXTURE("state_pair.tflite");
  const char* open = FIXTURE("signatures.tflite");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, try_path(block, "colour", "red"), "colour");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, try_path(block, "outputs", "nowhere"), "nowhere");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, try_path(open, "signature", "other"), "other", "affine",
              "combine");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, try_path(open, "shapes", "z=2,3"), "z");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, try_path(open, "shapes", "x=2,4"), "2,4");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, try_path(pair, "state", "state_in"), "state_in");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, try_path(pair, "state", "state_in=nowhere"), "nowhere");
}

static void bad_indices_and_counts(void) {
  npu_graph* graph = load_with(FIXTURE("block.tflite"), 1, NULL, NULL);
  npu_descriptor descriptor = NPU_INIT(npu_descriptor);
  size_t index;
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_graph_input(graph, 7, &descriptor), "7");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_graph_output(graph, 1, &descriptor), "1");
  CHECK_FAILS(NPU_INVALID_INPUT, npu_graph_check_input_count(graph, 3), "3", "\"input\"");
  CHECK_OK(npu_graph_check_input_count(graph, 1));
  CHECK(npu_graph_find_input(graph, "picture", &index) != NPU_OK);
  CHECK(strstr(npu_last_error(), "picture"));

  npu_job* job = new_job(graph);
  npu_tensor output = NPU_INIT(npu_tensor);
  char data[504] = {0};
  CHECK_FAILS(NPU_INVALID_ARGUMENT, set_raw(job, 5, data, sizeof data), "5");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_bind_output(job, 5, data, sizeof data), "5");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_set_option(job, "speed", "true"), "speed");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_set_option(job, "profile", "maybe"), "maybe");
  check_block(job);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_get_output(job, 5, &output), "5");
  npu_job_release(job);
  npu_graph_release(graph);
}

static void calls_out_of_order(void) {
  npu_job* job = job_for(FIXTURE("add.tflite"), 1);
  npu_tensor output = NPU_INIT(npu_tensor);
  npu_report* report;
  const float x[4] = {1, 2, 3, 4}, sum[4] = {2, 4, 6, 8};
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_get_output(job, 0, &output), "run");
  CHECK_OK(set_raw(job, 0, x, sizeof x));
  CHECK_FAILS(NPU_INVALID_INPUT, npu_job_run(job, NPU_NO_TIMEOUT), "input 1", "\"b\"");
  CHECK_OK(set_raw(job, 1, x, sizeof x));
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_profile(job, &report), "profile");
  CHECK(output_is(job, 0, sum, sizeof sum));
  npu_job_release(job);
}

static void bad_input_leaves_the_last_one_in_place(void) {
  npu_job* job = job_for(FIXTURE("block.tflite"), 1);
  check_block(job);
  const char data[2016] = {0};
  const int64_t shape[] = {1, 9, 7, 8}, turned[] = {1, 7, 9, 8};
  const npu_tensor wrong_type = typed(NPU_TYPE_S8, 4, shape, data);
  const npu_tensor wrong_shape = typed(NPU_TYPE_U8, 4, turned, data);
  const npu_tensor wrong_rank = typed(NPU_TYPE_U8, 3, shape + 1, data);
  npu_tensor too_short = typed(NPU_TYPE_U8, 4, shape, data);
  too_short.size--;
  CHECK_FAILS(NPU_INVALID_INPUT, set_raw(job, 0, data, sizeof data),
              "input 0 \"input\" takes u8[1,9,7,8] (504 bytes), got 2016 bytes");
  CHECK_FAILS(NPU_INVALID_INPUT, set_raw(job, 0, data, 0), "got 0 bytes");
  CHECK_FAILS(NPU_INVALID_INPUT, npu_job_set_input(job, 0, &wrong_type), "u8[", "s8[");
  CHECK_FAILS(NPU_INVALID_INPUT, npu_job_bind_input(job, 0, &wrong_shape), "[1,7,9,8]");
  CHECK_FAILS(NPU_INVALID_INPUT, npu_job_set_input(job, 0, &wrong_rank), "[9,7,8]");
  CHECK(npu_job_set_input(job, 0, &too_short) != NPU_OK && strstr(npu_last_error(), "503"));

  const bytes expected = read_file(FIXTURE("block/output.bin"));
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(output_is(job, 0, expected.data, expected.size));
  free(expected.data);
  npu_job_release(job);
}

static void* fail_otherwise(void* unused) {
  CHECK_FAILS(NPU_INVALID_MODEL, try_bytes("", 0), "empty");
  return unused;
}

static void each_thread_keeps_its_own_message(void) {
  CHECK(try_path("mine.tflite", NULL, NULL) == NPU_IO);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, fail_otherwise, NULL) == 0);
  CHECK(pthread_join(thread, NULL) == 0);
  CHECK_OK(try_path(FIXTURE("block.tflite"), NULL, NULL));
  CHECK(strstr(npu_last_error(), "mine.tflite") && npu_last_errno() == ENOENT);
}

int main(void) {
  context = context_with(NULL, 1);
  RUN(missing_file);
  RUN(empty_file);
  RUN(foreign_file);
  RUN(file_cut_at_any_length);
  RUN(file_with_any_byte_changed);
  RUN(unsupported_operators_are_all_listed);
  RUN(bad_context_options);
  RUN(bad_load_options);
  RUN(bad_indices_and_counts);
  RUN(calls_out_of_order);
  RUN(bad_input_leaves_the_last_one_in_place);
  RUN(each_thread_keeps_its_own_message);
  npu_context_release(context);
}
