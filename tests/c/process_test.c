/* What the library's threads mean to the process: fork, exit and idle time. */
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

enum { SIDE = 32 }; /* large enough to be shared between threads */

static void run_both_ways(npu_job* job, float value) {
  set_square(job, SIDE, value);
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(square_is(job, SIDE, value));
  set_square(job, SIDE, -value);
  CHECK_OK(npu_job_submit(job, NPU_NO_TIMEOUT, 0, NULL, NULL));
  CHECK_OK(npu_job_wait(job, NPU_NO_TIMEOUT, NULL));
  CHECK(square_is(job, SIDE, -value));
}

/* As fork, but a child that hangs is killed. */
static pid_t fork_child(void) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) alarm(60);
  return child;
}

static void check_succeeds(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  CHECK(WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS);
}

static void submit_long_run(npu_job* job) {
  set_square(job, 2048, 1);
  CHECK_OK(npu_job_submit(job, NPU_NO_TIMEOUT, 0, NULL, NULL));
}

static void exit_during_a_run(void) {
  const pid_t child = fork_child();
  if (child == 0) {
    submit_long_run(job_for(FIXTURE("slow.tflite"), 3));
    sleep_ms(20);
    exit(EXIT_SUCCESS);
  }
  check_succeeds(child);
}

static void handles_work_in_a_forked_child(void) {
  npu_job* job = job_for(FIXTURE("slow.tflite"), 3);
  run_both_ways(job, 1);
  const pid_t child = fork_child();
  if (child == 0) {
    run_both_ways(job, 2);
    npu_job_release(job);
    _exit(EXIT_SUCCESS);
  }
  check_succeeds(child);
  run_both_ways(job, 3);
  npu_job_release(job);
}

static void fork_while_the_threads_are_busy(void) {
  npu_graph* graph = load_with(FIXTURE("slow.tflite"), 3, NULL, NULL);
  npu_job* busy = new_job(graph);
  for (int round = 0; round < 5; round++) {
    submit_long_run(busy);
    sleep_ms(round * round);
    const pid_t child = fork_child();
    if (child == 0) {
      npu_job* job = new_job(graph);
      run_both_ways(job, 2);
      npu_job_release(job);
      npu_job_release(busy);
      npu_graph_release(graph);
      _exit(EXIT_SUCCESS);
    }
    CHECK_OK(npu_job_cancel(busy));
    CHECK_FAILS(NPU_CANCELLED, npu_job_wait(busy, NPU_NO_TIMEOUT, NULL), "");
    check_succeeds(child);
  }
  npu_job_release(busy);
  npu_graph_release(graph);
}

static void stay_until_told(npu_job* job, npu_status status, void* user_data) {
  (void)job;
  (void)status;
  increment(user_data);
  wait_for(user_data, 2);
}

static void child_does_not_wait_for_the_parents_callback(void) {
  npu_job* job = job_for(FIXTURE("slow.tflite"), 1);
  counter stage = 0;
  set_square(job, SIDE, 1);
  CHECK_OK(npu_job_submit(job, NPU_NO_TIMEOUT, 0, stay_until_told, &stage));
  wait_for(&stage, 1);
  const pid_t child = fork_child();
  if (child == 0) {
    CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_job_wait(job, NPU_NO_TIMEOUT, NULL), "forked");
    _exit(EXIT_SUCCESS);
  }
  check_succeeds(child);
  increment(&stage);
  CHECK_OK(npu_job_wait(job, NPU_NO_TIMEOUT, NULL));
  npu_job_release(job);
}

static void idle_context_uses_no_cpu(void) {
  npu_job* job = job_for(FIXTURE("slow.tflite"), 3);
  run_both_ways(job, 1);
  sleep_ms(200);
  const double start = process_cpu_seconds();
  sleep_ms(500);
  CHECK(process_cpu_seconds() - start < 0.01);
  run_both_ways(job, 2);
  npu_job_release(job);
}

int main(void) {
  RUN(exit_during_a_run);
  RUN(handles_work_in_a_forked_child);
  RUN(fork_while_the_threads_are_busy);
  RUN(child_does_not_wait_for_the_parents_callback);
  RUN(idle_context_uses_no_cpu);
}
