/* With fixed shapes and one thread, a run allocates nothing, starts no thread and never sleeps.
 * The program replaces glibc's allocation functions with ones that count. */
#include <errno.h>
#include <glob.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support.h"

static counter allocations;

/* glibc's other names for its own functions. */
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* data, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

static void* counted(void* data) {
  increment(&allocations);
  return data;
}

void* malloc(size_t size) { return counted(__libc_malloc(size)); }
void* calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }
void* realloc(void* data, size_t size) { return counted(__libc_realloc(data, size)); }
void* memalign(size_t alignment, size_t size) { return counted(__libc_memalign(alignment, size)); }
void* aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

int posix_memalign(void** out, size_t alignment, size_t size) {
  *out = memalign(alignment, size);
  return *out ? 0 : ENOMEM;
}

void* mmap(void* at, size_t size, int protection, int flags, int file, off_t offset) {
  return counted(mmap64(at, size, protection, flags, file, offset));
}

static size_t thread_count(void) {
  glob_t tasks;
  CHECK(glob("/proc/self/task/*", 0, NULL, &tasks) == 0);
  const size_t count = tasks.gl_pathc;
  globfree(&tasks);
  return count;
}

static long times_slept(void) {
  struct rusage usage;
  CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
  return usage.ru_nvcsw;
}

static void check_quiet(const char* path, const char* key, const char* value) {
  puts(path);
  const int before_loading = allocations;
  npu_graph* graph = load_with(path, 1, key, value);
  CHECK(allocations > before_loading); /* The counter sees into the library. */
  npu_job* job = new_job(graph);
  npu_descriptor input = NPU_INIT(npu_descriptor);
  CHECK_OK(npu_graph_input(graph, 0, &input));
  void* data = zeros(input.size);
  CHECK_OK(set_raw(job, 0, data, input.size));

  const int before = allocations;
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(allocations == before);
  /* Only now, since the first run may sleep while its code is read from disk. */
  const long slept = times_slept();
  for (int i = 0; i < 3; i++) {
    CHECK_OK(set_raw(job, 0, data, input.size));
    CHECK_OK(npu_job_run(job, MILLISECONDS(60000)));
    CHECK(output_of(job, 0).size > 0);
    CHECK_OK(npu_job_reset(job));
  }
  CHECK(allocations == before);
  CHECK(times_slept() == slept);
  CHECK(thread_count() == 1);
  free(data);
  npu_job_release(job);
  npu_graph_release(graph);
}

int main(void) {
  check_quiet(FIXTURE("block.tflite"), NULL, NULL);
  check_quiet(FIXTURE("../../examples/digits.tflite"), NULL, NULL);
  check_quiet(FIXTURE("slow.tflite"), "shapes", "x=1,32,32,1");
  check_quiet(FIXTURE("state_pair.tflite"), "state", "state_in=state_out");
  check_quiet(FIXTURE("accumulator.tflite"), NULL, NULL);
  check_quiet(FIXTURE("endless.tflite"), NULL, NULL);
}
