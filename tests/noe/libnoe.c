/* libnoe's functions, in the ABI of NOE_VERSION: 05, 06 or 31. README.md describes the stand-in. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "stand_in.h"

#define EXPORT __attribute__((visibility("default")))

enum { MOST_JOBS = 16, JOB_CONFIG_SIZE = NOE_VERSION == 31 ? 56 : 32 };
enum { OK = 0, ABNORMAL = 0x4, EXCEPTION = 0x11, INVALID_OP = 0x14, NO_MEMORY = 0x16 };
enum { READ_FAILED = 0xE, INVALID_CONFIG = 0x13, TIMEOUT = 0x23, NO_SHAPE = 0x28 };

static const uint64_t GRAPH_ID = 1ULL << 32;

typedef struct job {
  enum { FREE, READY, SCHEDULED, REFUSED } state;
  bool has_run;
  bool has_shapes;
  uint32_t loaded;
  void* data[2][MOST_TENSORS];
} job;

typedef struct context {
  bool has_graph;
  graph graph;
  /* As built: the sizes of a dynamic one are its largest. */
  graph largest;
  job jobs[MOST_JOBS];
} context;

static int open_contexts;
static int running;

__attribute__((destructor)) static void check_exit(void) {
  expect(open_contexts == 0, "every context must be closed before the exit");
}

static graph* graph_of(context* self, uint64_t id) {
  expect(self->has_graph && id == GRAPH_ID, "the graph must be loaded");
  return &self->graph;
}

static job* job_of(context* self, uint64_t id) {
  const uint64_t index = id - GRAPH_ID - 1;
  expect(index < MOST_JOBS && self->jobs[index].state != FREE, "the job must exist");
  return &self->jobs[index];
}

static bool is_on_npu(const job* self) {
  if (self->state == REFUSED && has_file("hold_refused")) return true;
  return (self->state == SCHEDULED || self->state == REFUSED) && has_file("hold");
}

static bool nap(void) { return nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL) == 0; }

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

#if NOE_VERSION == 31
EXPORT uint32_t noe_init_context(context** out, uint32_t device) {
  expect(device == 0, "the device must be the AIPU");
  const char* driver = getenv("AIPU_LIB_PATH");
  if (driver) note("driver %s", driver);
#else
EXPORT uint32_t noe_init_context(context** out) {
#endif
  note("init_context");
  puts("[UMD INF] the stand-in greets stdout");
  if (has_file("init_status")) return number_in("init_status");
  *out = calloc(1, sizeof **out);
  open_contexts++;
  return OK;
}

EXPORT uint32_t noe_deinit_context(context* self) {
  note("deinit_context");
  free(self);
  open_contexts--;
  return OK;
}

EXPORT uint32_t noe_get_target(context* self, char* out) {
  static const char target[10] = {'X', '2', '_', '1', '2', '0', '4', 'M', 'P', '3'};
  expect(self != NULL, "there must be a context");
  memcpy(out, target, sizeof target);
  return OK;
}

EXPORT uint32_t noe_load_graph(context* self, const char* path, uint64_t* out, void** config) {
  note("load_graph");
  expect(config == NULL || *config != NULL, "a graph's config must point somewhere");
  while (has_file("hold_load")) nap();
  if (has_file("crash_on_load")) raise(SIGKILL);
  if (has_file("load_status")) return number_in("load_status");
  read_graph(path, &self->graph);
  const char* folder = NOE_VERSION == 31 && config ? ((const char**)*config)[3] : NULL;
  char weights[PATH_MAX];
  snprintf(weights, sizeof weights, "%s/%s", folder ? folder : ".", self->graph.weights);
  if (*self->graph.weights && access(weights, R_OK) != 0) return READ_FAILED;
  self->largest = self->graph;
  self->has_graph = true;
  *out = GRAPH_ID;
  return OK;
}

EXPORT uint32_t noe_unload_graph(context* self, uint64_t id) {
  note("unload_graph");
  graph_of(self, id);
  for (int i = 0; i < MOST_JOBS; i++) expect(self->jobs[i].state == FREE, "jobs must be cleaned");
  self->has_graph = false;
  return OK;
}

EXPORT uint32_t noe_get_tensor_count(context* self, uint64_t id, uint32_t side, uint32_t* out) {
  expect(side <= OUTPUT || side == OUTPUT_SHAPE, "the tensor type must be known");
  const graph* loaded = graph_of(self, id);
  *out = side <= OUTPUT ? loaded->count[side] : loaded->is_dynamic ? loaded->count[OUTPUT] : 0;
  return OK;
}

EXPORT uint32_t noe_get_tensor_descriptor(context* self, uint64_t id, uint32_t side, uint32_t index,
                                          descriptor* out) {
  if (side == OUTPUT_SHAPE && graph_of(self, id)->is_dynamic) {
    *out = (descriptor){.size = 4 * self->graph.tensors[INPUT][0].rank};
    return OK;
  }
  expect(side <= OUTPUT && index < graph_of(self, id)->count[side], "the tensor must exist");
  *out = self->graph.tensors[side][index].described;
  return OK;
}

typedef struct input_shapes {
  uint32_t count;
  const struct {
    uint32_t index;
    const uint32_t* sizes;
  } * items;
} input_shapes;

/* Like the driver, it says nothing of a shape that is out of range. */
static bool set_shapes(context* self, const char* config) {
  const input_shapes* given = NOE_VERSION == 31 ? (const input_shapes*)(config + 40)
                                                : *(const input_shapes* const*)(config + 24);
  if (!given || given->count != self->graph.count[INPUT]) return false;
  for (uint32_t i = 0; i < given->count; i++) {
    tensor* input = &self->graph.tensors[INPUT][given->items[i].index];
    uint32_t size = element_size(&input->described);
    for (uint32_t axis = 0; axis < input->rank; axis++) {
      input->shape[axis] = (int32_t)given->items[i].sizes[axis];
      size *= given->items[i].sizes[axis];
    }
    if (size > self->largest.tensors[INPUT][given->items[i].index].described.size) return false;
    input->described.size = size;
  }
  return true;
}

/* Each output gets the shape of the first input. */
static void size_outputs(graph* loaded) {
  const descriptor* first = &loaded->tensors[INPUT][0].described;
  for (uint32_t i = 0; i < loaded->count[OUTPUT]; i++) {
    descriptor* output = &loaded->tensors[OUTPUT][i].described;
    output->size = first->size / element_size(first) * element_size(output);
  }
}

EXPORT uint32_t noe_create_job(context* self, uint64_t id, uint64_t* out, char** config) {
  static const char defaults[JOB_CONFIG_SIZE];
  note("create_job");
  expect(config && *config && (uintptr_t)*config % 8 == 0, "a job needs an aligned config");
  const bool is_dynamic = graph_of(self, id)->is_dynamic;
  expect(memcmp(*config, defaults, is_dynamic ? 24 : sizeof defaults) == 0,
         "a job's config must be all zeros");
  const graph* loaded = &self->largest;
  for (int index = 0; index < MOST_JOBS; index++) {
    job* made = &self->jobs[index];
    if (made->state != FREE) continue;
    *made = (job){.state = READY, .has_shapes = !is_dynamic || set_shapes(self, *config)};
    for (int side = INPUT; side <= OUTPUT; side++) {
      for (uint32_t i = 0; i < loaded->count[side]; i++) {
        made->data[side][i] = calloc(1, loaded->tensors[side][i].described.size);
      }
    }
    *out = GRAPH_ID + index + 1;
    return OK;
  }
  return NO_MEMORY;
}

EXPORT uint32_t noe_clean_job(context* self, uint64_t id) {
  note("clean_job");
  job* old = job_of(self, id);
  expect(!is_on_npu(old), "a job must not be cleaned while the NPU runs it");
  for (int i = 0; i < MOST_TENSORS; i++) {
    free(old->data[INPUT][i]);
    free(old->data[OUTPUT][i]);
  }
  old->state = FREE;
  return OK;
}

EXPORT uint32_t noe_load_tensor(context* self, uint64_t id, uint32_t index, const void* data) {
  note("load_tensor");
  job* target = job_of(self, id);
  if (target->state != READY) return INVALID_OP;
  expect(index < self->graph.count[INPUT], "the input must exist");
  memcpy(target->data[INPUT][index], data, self->graph.tensors[INPUT][index].described.size);
  target->loaded |= 1U << index;
  return OK;
}

EXPORT uint32_t noe_get_tensor(context* self, uint64_t id, uint32_t side, uint32_t index,
                               void* out) {
  const job* source = job_of(self, id);
  if (source->state != READY || !source->has_run) return INVALID_OP;
  if (side == OUTPUT_SHAPE && self->graph.is_dynamic) {
    const tensor* first = &self->graph.tensors[INPUT][0];
    memcpy(out, first->shape, first->rank * sizeof *first->shape);
    return OK;
  }
  expect(side == OUTPUT && index < self->graph.count[OUTPUT], "the output must exist");
  memcpy(out, source->data[OUTPUT][index], self->graph.tensors[OUTPUT][index].described.size);
  return OK;
}

static void suffer_faults(void) {
  const int signal_number = (int)number_in("crash");
  if (take_file("crash")) {
    if (signal_number == 0) _exit(7);
    signal(signal_number, SIG_DFL); /* a sanitizer has a handler of its own */
    raise(signal_number);
  }
  if (!take_file("hang")) return;
  while (true) pause();
}

static uint32_t wait_for_npu(context* self, const job* waited, int32_t timeout_ms) {
  const double end = milliseconds() + timeout_ms;
  bool is_behind_another = false;
  for (int i = 0; i < MOST_JOBS; i++) {
    is_behind_another |= &self->jobs[i] != waited && is_on_npu(&self->jobs[i]);
  }
  while (has_file("hold")) {
    if (milliseconds() >= end) return TIMEOUT;
    if (!nap()) return ABNORMAL;
  }
  if (!is_behind_another || has_file("hold_refused")) return number_in("infer_status");
  return EXCEPTION;
}

EXPORT uint32_t noe_job_infer_sync(context* self, uint64_t id, int32_t timeout_ms) {
  job* run = job_of(self, id);
  if (run->state != READY) return INVALID_OP;
  expect(timeout_ms > 0, "a wait must have a limit");
  expect(run->loaded == (1U << self->graph.count[INPUT]) - 1, "every input must be loaded");
  if (run->has_run && has_file("break_reuse")) {
    run->state = REFUSED;
    const double end = milliseconds() + timeout_ms;
    while (milliseconds() < end) nap();
    return TIMEOUT;
  }
  if (!run->has_shapes) return INVALID_CONFIG;
  expect(__atomic_add_fetch(&running, 1, __ATOMIC_RELAXED) == 1, "one thread calls at a time");
  note("job_infer_sync");
  suffer_faults();
  run->state = SCHEDULED;
  const uint32_t status = wait_for_npu(self, run, timeout_ms);
  if (status == OK) {
    if (self->graph.is_dynamic) size_outputs(&self->graph);
    compute(&self->graph, run->data[INPUT], run->data[OUTPUT]);
    run->state = READY;
    run->has_run = true;
    run->loaded = 0;
  }
  __atomic_sub_fetch(&running, 1, __ATOMIC_RELAXED);
  return status;
}

EXPORT uint32_t noe_get_job_status(context* self, uint64_t id, uint32_t* out, int32_t timeout_ms) {
  expect(timeout_ms >= 0, "a wait must have a limit");
  *out = is_on_npu(job_of(self, id)) ? 0 : 1;
  return OK;
}

EXPORT uint32_t noe_ioctl(void) {
  expect(false, "the numbers of ioctls differ between versions");
  return INVALID_OP;
}

#if NOE_VERSION == 06
EXPORT void only_in_0_6(void) __asm__("_Z27noe_load_share_weight_graphPK15context_handlerPKcPPmPj");
void only_in_0_6(void) { expect(false, "this symbol is only for looking at"); }
#endif

#if NOE_VERSION == 31
EXPORT uint32_t noe_get_tensor_shape(const char* path, uint32_t side, uint32_t index, char* name,
                                     uint32_t* name_size, int32_t* shape, uint32_t* rank) {
  graph file;
  read_graph(path, &file);
  expect(side <= OUTPUT && index < file.count[side], "the tensor must exist");
  const tensor* found = &file.tensors[side][index];
  const size_t length = strlen(found->name);
  if (length == 0) return NO_SHAPE;
  expect(*name_size >= length && *rank >= found->rank, "both counts must give the capacity");
  *name_size = length;
  *rank = found->rank;
  memcpy(name, found->name, length);
  memcpy(shape, found->shape, found->rank * sizeof *shape);
  return OK;
}
#endif
