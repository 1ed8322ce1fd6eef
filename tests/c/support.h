/* Checks and helpers for the tests of the C ABI. A failed check ends the program. */
#ifndef NPU_TESTS_SUPPORT_H
#define NPU_TESTS_SUPPORT_H

#include <npu.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SKIPPED = 77 }; /* the exit status that CTest reports as a skip */

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MILLISECONDS(count) ((int64_t)(count)*1000000)
#define FIXTURE(name) NPU_FIXTURES "/" name

#define RUN(test) (puts(#test), fflush(stdout), test())
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, "is false"))
#define CHECK_OK(call) \
  ((call) == NPU_OK ? (void)0 : fail(__FILE__, __LINE__, #call, npu_last_error()))
/* The call must give this status, and a message that opens with its kind and has all the words. */
#define CHECK_FAILS(status, call, ...) \
  check_failure(__FILE__, __LINE__, #call, (call), (status), (const char*[]){__VA_ARGS__, NULL})

__attribute__((noreturn)) void fail(const char* file, int line, const char* what, const char* why);
void check_failure(const char* file, int line, const char* call, npu_status actual,
                   npu_status expected, const char* const* words);

/* A flag or a counter that threads share. */
typedef int counter;
void increment(counter* value);
int current(const counter* value);
void wait_for(const counter* value, int at_least);
void sleep_ms(int count);
double process_cpu_seconds(void);

typedef struct bytes {
  void* data; /* the caller frees it */
  size_t size;
} bytes;
/* A zero byte follows the data. */
bytes read_file(const char* path);
void* zeros(size_t size);

npu_context* context_with(const char* isa, int threads);
/* A graph on a context of its own, with one option unless `key` is NULL. */
npu_graph* load_with(const char* path, int threads, const char* key, const char* value);
/* A job, which alone keeps its graph and its context alive. */
npu_job* job_for(const char* path, int threads);
npu_job* new_job(npu_graph* graph);

npu_tensor raw(const void* data, size_t size);
npu_tensor typed(npu_type type, int32_t rank, const int64_t* shape, const void* data);
npu_status set_raw(npu_job* job, size_t index, const void* data, size_t size);
npu_tensor output_of(npu_job* job, size_t index);
bool output_is(npu_job* job, size_t index, const void* expected, size_t size);
bool same_shape(const int64_t* shape, int32_t rank, const int64_t* expected, int32_t expected_rank);

/* Runs a job of block.tflite, or of its like, and compares it with TensorFlow's answer. */
void check_block(npu_job* job);

/* For endless.tflite: whether its next runs loop for ever or return at once. */
void set_endless(npu_job* job, bool endless);

/* For slow.tflite: feeds it a square of `value`. Every output is the same if side <= 32. */
void set_square(npu_job* job, int side, float value);
bool square_is(npu_job* job, int side, float value);

void set_text(npu_nir* document, const char* group, const char* name, const char* text);
void set_float(npu_nir* document, const char* group, const char* name, float value);
/* Two neurons that count their input, and fire above 2.5, in nodes of these names. */
npu_nir* counting_network(const char* input, const char* neurons, const char* output);

#endif
