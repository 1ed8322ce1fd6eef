/* Submitted jobs, the queue, and jobs that other threads touch during a run. */
#include <pthread.h>

#include "support.h"

typedef struct outcome {
  counter calls;
  npu_status status;
  pthread_t thread;
  char error[256];
} outcome;

static void record(npu_job* job, npu_status status, void* user_data) {
  outcome* out = user_data;
  out->status = status;
  out->thread = pthread_self();
  snprintf(out->error, sizeof out->error, "%s", npu_job_error(job));
  increment(&out->calls);
}

static npu_job* endless_job(void) {
  npu_job* job = job_for(FIXTURE("endless.tflite"), 1);
  set_endless(job, true);
  return job;
}

static void callback_runs_once_on_a_library_thread(void) {
  npu_job* job = job_for(FIXTURE("slow.tflite"), 1);
  outcome out = {0};
  set_square(job, 8, 2);
  CHECK_OK(npu_job_submit(job, NPU_NO_TIMEOUT, 0, record, &out));
  int32_t finished = 0;
  CHECK_OK(npu_job_wait(job, NPU_NO_TIMEOUT, &finished));
  CHECK(finished && out.calls == 1 && out.status == NPU_OK && out.error[0] == '\0');
  CHECK(!pthread_equal(out.thread, pthread_self()) && square_is(job, 8, 2));

  set_square(job, 4, 5);
  CHECK_OK(npu_job_submit(job, NPU_NO_TIMEOUT, 0, NULL, NULL));
  CHECK_OK(npu_job_wait(job, NPU_NO_TIMEOUT, NULL));
  CHECK(square_is(job, 4, 5) && out.calls == 1);
  CHECK(npu_job_submit(job, NPU_NO_TIMEOUT, 1U << 20, record, &out) != NPU_OK);
  npu_job_release(job);
}

static void fill_a_megabyte_of_stack(npu_job* job, npu_status status, void* out) {
  volatile char bytes[1 << 20];
  for (size_t i = sizeof bytes; i > 0; i--) bytes[i - 1] = 1;
  CHECK(bytes[0] == 1);
  record(job, status, out);
}

/* musl and macOS give a thread less, unless it asks. */
static void callback_has_a_roomy_stack(void) {
  npu_job* job = job_for(FIXTURE("slow.tflite"), 1);
  outcome out = {0};
  set_square(job, 8, 2);
  CHECK_OK(npu_job_submit(job, NPU_NO_TIMEOUT, 0, fill_a_megabyte_of_stack, &out));
  CHECK_OK(npu_job_wait(job, NPU_NO_TIMEOUT, NULL));
  CHECK(out.calls == 1 && out.status == NPU_OK);
  npu_job_release(job);
}

static void resubmit_then_release(npu_job* job, npu_status status, void* runs) {
  CHECK(status == NPU_OK && square_is(job, 4, 7));
  const bool last = current(runs) == 9;
  if (last) npu_job_release(job);
  increment(runs);
  if (!last) CHECK_OK(npu_job_submit(job, NPU_NO_TIMEOUT, 0, resubmit_then_release, runs));
}

static void callback_may_submit_again_or_release_everything(void) {
  npu_job* job = job_for(FIXTURE("slow.tflite"), 2);
  counter runs = 0;
  set_square(job, 4, 7);
  CHECK_OK(npu_job_submit(job, NPU_NO_TIMEOUT, 0, resubmit_then_release, &runs));
  wait_for(&runs, 10);
}

static void wait_times_out_and_cancel_ends_the_run(void) {
  npu_job* job = endless_job();
  outcome out = {0};
  int32_t finished = 1;
  CHECK_OK(npu_job_submit(job, NPU_NO_TIMEOUT, 0, record, &out));
  CHECK_FAILS(NPU_TIMEOUT, npu_job_wait(job, MILLISECONDS(10), &finished), "");
  CHECK(!finished && current(&out.calls) == 0);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_submit(job, NPU_NO_TIMEOUT, 0, record, &out), "");
  CHECK_OK(npu_job_cancel(job));
  CHECK_FAILS(NPU_CANCELLED, npu_job_wait(job, NPU_NO_TIMEOUT, &finished), "");
  CHECK(finished && out.calls == 1 && out.status == NPU_CANCELLED);
  CHECK(strstr(out.error, "cancelled") == out.error);

  CHECK_OK(npu_job_cancel(job)); /* With nothing running, it must not reach the next run. */
  set_endless(job, false);
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  npu_job_release(job);
}

static void submitted_run_obeys_its_deadline(void) {
  npu_job* job = endless_job();
  int32_t finished = 0;
  for (int ms = 0; ms <= 10; ms += 10) {
    CHECK_OK(npu_job_submit(job, MILLISECONDS(ms), 0, NULL, NULL));
    CHECK_FAILS(NPU_TIMEOUT, npu_job_wait(job, NPU_NO_TIMEOUT, &finished), "");
    CHECK(finished && strstr(npu_job_error(job), "timeout"));
  }
  npu_job_release(job);
}

/* Submits endless jobs until the queue is full and stays so, and returns how many it took. */
static size_t fill_queue(npu_graph* graph, npu_job** jobs, size_t room) {
  outcome refused = {0};
  for (size_t count = 0; count < room; count++) {
    npu_job* job = jobs[count] = new_job(graph);
    set_endless(job, true);
    if (npu_job_submit(job, NPU_NO_TIMEOUT, 0, NULL, NULL) == NPU_OK) continue;
    sleep_ms(200); /* A thread may yet start, and take a job from the queue. */
    const npu_status status = npu_job_submit(job, NPU_NO_TIMEOUT, 0, NULL, NULL);
    if (status == NPU_OK) continue;
    CHECK_FAILS(NPU_LIMIT, npu_job_submit(job, NPU_NO_TIMEOUT, 0, record, &refused), "queue");
    npu_job_release(job);
    CHECK(refused.calls == 0);
    return count;
  }
  fail(__FILE__, __LINE__, "the queue", "never filled");
}

static void hold_until_told(npu_job* job, npu_status status, void* user_data) {
  (void)job;
  (void)status;
  wait_for(user_data, 1);
}

static void cancelled_jobs_take_no_room_while_callbacks_are_slow(void) {
  const npu_option options[] = {{"threads", "1"}, {"queue", "2"}};
  npu_context* context;
  npu_graph* graph;
  CHECK_OK(npu_context_create(options, COUNT(options), &context));
  CHECK_OK(npu_graph_load(context, FIXTURE("endless.tflite"), NULL, 0, &graph));
  counter told = 0;
  npu_job* jobs[64];
  for (size_t i = 0; i < COUNT(jobs); i++) {
    jobs[i] = new_job(graph);
    set_endless(jobs[i], true);
    CHECK_OK(npu_job_submit(jobs[i], NPU_NO_TIMEOUT, 0, hold_until_told, &told));
    CHECK_OK(npu_job_cancel(jobs[i]));
  }
  increment(&told);
  for (size_t i = 0; i < COUNT(jobs); i++) {
    CHECK_FAILS(NPU_CANCELLED, npu_job_wait(jobs[i], NPU_NO_TIMEOUT, NULL), "");
    npu_job_release(jobs[i]);
  }
  npu_graph_release(graph);
  npu_context_release(context);
}

static void full_queue_refuses_or_waits(void) {
  const npu_option options[] = {{"threads", "1"}, {"queue", "2"}};
  npu_context* context;
  npu_graph* graph;
  CHECK_OK(npu_context_create(options, COUNT(options), &context));
  CHECK_OK(npu_graph_load(context, FIXTURE("endless.tflite"), NULL, 0, &graph));
  npu_job* hogs[32];
  const size_t count = fill_queue(graph, hogs, COUNT(hogs));
  CHECK(count > 2);

  npu_job* quick = new_job(graph);
  set_endless(quick, false);
  CHECK_OK(npu_job_run(quick, NPU_NO_TIMEOUT));
  CHECK_OK(npu_job_submit(quick, MILLISECONDS(10), NPU_SUBMIT_WAIT_FOR_ROOM, NULL, NULL));
  CHECK_FAILS(NPU_TIMEOUT, npu_job_wait(quick, NPU_NO_TIMEOUT, NULL), "");

  /* The last hog is still queued: its cancel waits for no runner, and makes room. */
  CHECK_OK(npu_job_cancel(hogs[count - 1]));
  CHECK_FAILS(NPU_CANCELLED, npu_job_wait(hogs[count - 1], NPU_NO_TIMEOUT, NULL), "");
  CHECK_OK(npu_job_submit(quick, MILLISECONDS(10), 0, NULL, NULL));
  CHECK_FAILS(NPU_TIMEOUT, npu_job_wait(quick, NPU_NO_TIMEOUT, NULL), "");

  CHECK_OK(npu_job_submit(hogs[count - 1], NPU_NO_TIMEOUT, 0, NULL, NULL));
  CHECK_OK(npu_job_submit(quick, NPU_NO_TIMEOUT, NPU_SUBMIT_WAIT_FOR_ROOM, NULL, NULL));
  for (size_t i = 0; i < count; i++) {
    CHECK_OK(npu_job_cancel(hogs[i]));
    CHECK_FAILS(NPU_CANCELLED, npu_job_wait(hogs[i], NPU_NO_TIMEOUT, NULL), "");
    npu_job_release(hogs[i]);
  }
  CHECK_OK(npu_job_wait(quick, NPU_NO_TIMEOUT, NULL));
  npu_job_release(quick);
  npu_graph_release(graph);
  npu_context_release(context);
}

/* An endless run on a thread of the test's own, which goes on until it is cancelled or told. */
typedef struct runner {
  npu_job* job;
  pthread_t thread;
  counter polls, stop;
} runner;

static int32_t poll_runner(void* user_data) {
  runner* self = user_data;
  increment(&self->polls);
  return current(&self->stop);
}

static void* run_until_cancelled(void* job) {
  CHECK_FAILS(NPU_CANCELLED, npu_job_run(job, NPU_NO_TIMEOUT), "");
  return NULL;
}

static void start(runner* self) {
  *self = (runner){.job = endless_job()};
  CHECK_OK(npu_job_set_poll(self->job, poll_runner, self));
  CHECK(pthread_create(&self->thread, NULL, run_until_cancelled, self->job) == 0);
  wait_for(&self->polls, 1);
}

static void second_thread_on_a_job_is_an_error(void) {
  runner first;
  start(&first);
  npu_job* job = first.job;
  float x = -1;
  npu_tensor output = NPU_INIT(npu_tensor);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_run(job, NPU_NO_TIMEOUT), "job");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_submit(job, NPU_NO_TIMEOUT, 0, NULL, NULL), "job");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, set_raw(job, 0, &x, sizeof x), "job");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_bind_output(job, 0, &x, sizeof x), "job");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_get_output(job, 0, &output), "job");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_set_option(job, "profile", "true"), "job");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_reset(job), "job");
  CHECK_OK(npu_job_cancel(job));
  CHECK(pthread_join(first.thread, NULL) == 0);
  set_endless(job, false);
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  npu_job_release(job);
}

static void release_during_a_blocking_run(void) {
  runner first;
  start(&first);
  npu_job_release(first.job);
  wait_for(&first.polls, current(&first.polls) + 2);
  increment(&first.stop);
  CHECK(pthread_join(first.thread, NULL) == 0);
}

static void release_during_a_submitted_run(void) {
  npu_job* job = endless_job();
  outcome out = {0};
  CHECK_OK(npu_job_submit(job, MILLISECONDS(30), 0, record, &out));
  npu_job_release(job);
  wait_for(&out.calls, 1);
  CHECK(out.status == NPU_TIMEOUT);
}

int main(void) {
  RUN(callback_runs_once_on_a_library_thread);
  RUN(callback_has_a_roomy_stack);
  RUN(callback_may_submit_again_or_release_everything);
  RUN(wait_times_out_and_cancel_ends_the_run);
  RUN(submitted_run_obeys_its_deadline);
  RUN(release_during_a_submitted_run);
  RUN(full_queue_refuses_or_waits);
  RUN(cancelled_jobs_take_no_room_while_callbacks_are_slow);
  RUN(second_thread_on_a_job_is_an_error);
  RUN(release_during_a_blocking_run);
}
