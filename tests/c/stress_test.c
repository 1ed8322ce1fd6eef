/* Many threads share one graph, each with its own input, while others cancel, time out and drop
 * their jobs. Each must get only its own answers. It is at its best under the sanitizers. */
#include <pthread.h>

#include "support.h"

enum { CALLERS = 16, ROUNDS = 40 };
typedef enum role { STEADY, CANCELLED, HURRIED, CARELESS, ROLES } role;

typedef struct caller {
  int number;
  npu_graph* graph;
  npu_job* job; /* a cancelled caller's, which the main thread cancels over and over */
  pthread_t thread;
} caller;

static counter finished, stopped, abandoned, callbacks;

static void count_callback(npu_job* job, npu_status status, void* unused) {
  (void)job, (void)unused;
  CHECK(status == NPU_OK);
  increment(&callbacks);
}

static npu_status run_either_way(npu_job* job, int64_t timeout, bool submit) {
  if (!submit) return npu_job_run(job, timeout);
  CHECK_OK(npu_job_submit(job, timeout, NPU_SUBMIT_WAIT_FOR_ROOM, NULL, NULL));
  return npu_job_wait(job, NPU_NO_TIMEOUT, NULL);
}

static void play_round(const caller* self, int round) {
  const role part = self->number % ROLES;
  npu_job* job = part == CANCELLED ? self->job : new_job(self->graph);
  /* More shapes than a plan cache is likely to hold, and now and then one for all the threads. */
  const int side = round % 8 == 0 ? 32 : 1 + (self->number * 7 + round) % 23;
  const float value = (float)(self->number * ROUNDS + round);
  set_square(job, side, value);

  if (part == CARELESS) {
    increment(&abandoned);
    CHECK_OK(npu_job_submit(job, NPU_NO_TIMEOUT, NPU_SUBMIT_WAIT_FOR_ROOM, count_callback, NULL));
    CHECK_OK(npu_graph_trim(self->graph));
    sleep_ms(1);
  } else {
    const int64_t timeout = part == HURRIED ? (int64_t)round * round * 5000 : NPU_NO_TIMEOUT;
    const npu_status status = run_either_way(job, timeout, round % 3 == 0);
    if (status == NPU_OK) {
      CHECK(square_is(job, side, value));
    } else {
      CHECK(part != STEADY);
      CHECK_FAILS(part == HURRIED ? NPU_TIMEOUT : NPU_CANCELLED, status, "");
      increment(&stopped);
    }
  }
  if (part != CANCELLED) npu_job_release(job);
}

static void* play(void* self) {
  for (int round = 0; round < ROUNDS; round++) play_round(self, round);
  increment(&finished);
  return NULL;
}

int main(void) {
  const npu_option options[] = {{"threads", "3"}, {"queue", "4"}};
  npu_context* context;
  npu_graph* graph;
  CHECK_OK(npu_context_create(options, COUNT(options), &context));
  CHECK_OK(npu_graph_load(context, FIXTURE("slow.tflite"), NULL, 0, &graph));
  npu_context_release(context);

  caller callers[CALLERS];
  for (int i = 0; i < CALLERS; i++) {
    callers[i] = (caller){.number = i, .graph = graph, .job = new_job(graph)};
    CHECK(pthread_create(&callers[i].thread, NULL, play, &callers[i]) == 0);
  }
  while (current(&finished) < CALLERS) {
    for (int i = CANCELLED; i < CALLERS; i += ROLES) CHECK_OK(npu_job_cancel(callers[i].job));
    sleep_ms(1);
  }
  npu_graph_release(graph);
  for (int i = 0; i < CALLERS; i++) {
    CHECK(pthread_join(callers[i].thread, NULL) == 0);
    npu_job_release(callers[i].job);
  }
  wait_for(&callbacks, abandoned);
  sleep_ms(50);
  CHECK(current(&callbacks) == abandoned && stopped > 0);
  printf("%d of %d runs were stopped\n", stopped, CALLERS * ROUNDS);
}
