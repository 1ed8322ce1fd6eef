/* Default threads and their cores, on made-up machines. The program replaces the calls through
 * which the library reads /sys and /proc, and reads and sets affinity masks. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include "support.h"

enum { MOST_CORES = 12, MOST_FILES = 3, MOST_THREADS = 32, UNPLACED = 0 };

typedef struct machine {
  int capacities[MOST_CORES]; /* 0 where the file is missing */
  unsigned allowed;           /* a bit for each core */
  const char* files[MOST_FILES][2];
} machine;

static machine pretended;
static pthread_t host_thread;
static counter placed;
static unsigned placements[MOST_THREADS];

static FILE* file_holding(const char* text) {
  FILE* file = fdopen(memfd_create("made-up", 0), "w+");
  CHECK(file && fputs(text, file) >= 0);
  rewind(file);
  return file;
}

/* std::ifstream opens with this or with fopen64, as the C++ library was built. */
FILE* fopen(const char* path, const char* mode) {
  if (strncmp(path, "/sys/", 5) != 0 && strncmp(path, "/proc/", 6) != 0) {
    return fdopen(open(path, O_RDONLY), mode);
  }
  for (int i = 0; i < MOST_FILES && pretended.files[i][0]; i++) {
    if (strcmp(path, pretended.files[i][0]) == 0) return file_holding(pretended.files[i][1]);
  }
  for (int core = 0; core < MOST_CORES; core++) {
    char text[64];
    snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu%d/cpu_capacity", core);
    if (strcmp(path, text) != 0 || pretended.capacities[core] == 0) continue;
    snprintf(text, sizeof text, "%d\n", pretended.capacities[core]);
    return file_holding(text);
  }
  return NULL;
}

FILE* fopen64(const char* path, const char* mode) { return fopen(path, mode); }

int sched_getaffinity(pid_t thread, size_t size, cpu_set_t* mask) {
  CHECK(thread == 0);
  CPU_ZERO_S(size, mask);
  for (int core = 0; core < MOST_CORES; core++) {
    if (pretended.allowed >> core & 1) CPU_SET_S(core, size, mask);
  }
  return 0;
}

int pthread_setaffinity_np(pthread_t thread, size_t size, const cpu_set_t* mask) {
  CHECK(!pthread_equal(thread, host_thread));
  unsigned cores = 0;
  for (int core = 0; core < MOST_CORES; core++) cores |= !!CPU_ISSET_S(core, size, mask) << core;
  placements[__atomic_fetch_add(&placed, 1, __ATOMIC_SEQ_CST) % MOST_THREADS] = cores;
  return 0;
}

static int default_threads(machine board) {
  pretended = board;
  npu_context* context;
  CHECK_OK(npu_context_create(NULL, 0, &context));
  npu_context_info info = NPU_INIT(npu_context_info);
  CHECK_OK(npu_context_describe(context, &info));
  npu_context_release(context);
  return (int)info.threads;
}

/* The cores that a context's workers and its thread for submitted jobs are all kept to. */
static unsigned cores_of_team(machine board, int threads) {
  pretended = board;
  placed = 0;
  npu_job* job = job_for(FIXTURE("slow.tflite"), threads);
  set_square(job, 32, 1);
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK_OK(npu_job_submit(job, NPU_NO_TIMEOUT, 0, NULL, NULL));
  CHECK_OK(npu_job_wait(job, NPU_NO_TIMEOUT, NULL));
  CHECK(square_is(job, 32, 1));
  npu_job_release(job);
  if (current(&placed) == 0) return UNPLACED;
  CHECK(current(&placed) == threads);
  for (int i = 1; i < threads; i++) CHECK(placements[i] == placements[0]);
  return placements[0];
}

/* Its firmware may number the four A520s between the big A720s and the middle ones. */
static const machine cix_p1 = {
    .capacities = {1024, 1024, 279, 279, 279, 279, 905, 905, 866, 866, 984, 984}, .allowed = 0xfff};
static const machine rk3588 = {.capacities = {397, 397, 397, 397, 1024, 1024, 1002, 1002},
                               .allowed = 0xff};

static machine confined(machine board, unsigned allowed) {
  board.allowed = allowed;
  return board;
}

static void slow_cores_are_left_out(void) {
  CHECK(default_threads(cix_p1) == 8 && cores_of_team(cix_p1, 8) == 0xfc3);
  CHECK(default_threads(rk3588) == 4 && cores_of_team(rk3588, 4) == 0xf0);
  /* Without a cpufreq driver, capacities are for equal clocks. */
  const machine unscaled = {.capacities = {530, 530, 530, 530, 1024, 1024}, .allowed = 0x3f};
  CHECK(default_threads(unscaled) == 2 && cores_of_team(unscaled, 2) == 0x30);
}

static void equal_cores_are_left_to_the_kernel(void) {
  const machine pi = {.capacities = {1024, 1024, 1024, 1024}, .allowed = 0xf};
  CHECK(default_threads(pi) == 4 && cores_of_team(pi, 4) == UNPLACED);
}

static void only_allowed_cores_count(void) {
  const machine slow = confined(rk3588, 0x07);
  CHECK(default_threads(slow) == 3 && cores_of_team(slow, 3) == UNPLACED);
  const machine mixed = confined(rk3588, 0x6f);
  CHECK(default_threads(mixed) == 2 && cores_of_team(mixed, 2) == 0x60);
  CHECK(default_threads(confined(cix_p1, 0x3fc)) == 4);
}

static void a_chosen_count_gets_the_cores_that_it_needs(void) {
  CHECK(cores_of_team(cix_p1, 1) == UNPLACED);
  CHECK(cores_of_team(cix_p1, 3) == 0xfc3);
  CHECK(cores_of_team(cix_p1, 9) == UNPLACED);
}

static void unrated_cores_make_all_equal(void) {
  const machine unrated = {.allowed = 0x3f};
  CHECK(default_threads(unrated) == 6 && cores_of_team(unrated, 2) == UNPLACED);
  machine board = rk3588;
  board.capacities[5] = 0;
  CHECK(default_threads(board) == 8);
  CHECK(default_threads(confined(board, 0xdf)) == 3);
  board.files[0][0] = "/sys/devices/system/cpu/cpu5/cpu_capacity";
  board.files[0][1] = "fast\n";
  CHECK(default_threads(board) == 8);
}

static machine in_cgroup(const char* parent_limit, const char* own_limit) {
  machine board = cix_p1;
  const char* files[MOST_FILES][2] = {{"/proc/self/cgroup", "1:name=other:/\n0::/app/vision\n"},
                                      {"/sys/fs/cgroup/app/cpu.max", parent_limit},
                                      {"/sys/fs/cgroup/app/vision/cpu.max", own_limit}};
  memcpy(board.files, files, sizeof files);
  return board;
}

static void a_quota_caps_the_count(void) {
  CHECK(default_threads(in_cgroup("max 100000\n", "max 100000\n")) == 8);
  CHECK(default_threads(in_cgroup("max 100000\n", "1000000 100000\n")) == 8);
  CHECK(default_threads(in_cgroup("250000 100000\n", "600000 100000\n")) == 3);
  CHECK(default_threads(in_cgroup("max 100000\n", "5000 100000\n")) == 1);
}

/* The process is in /app/vision, and the quota is on `group`. */
static int threads_with_version_1_quota(const char* group, const char* quota) {
  static char quota_path[64], period_path[64];
  snprintf(quota_path, sizeof quota_path, "/sys/fs/cgroup/cpu%s/cpu.cfs_quota_us", group);
  snprintf(period_path, sizeof period_path, "/sys/fs/cgroup/cpu%s/cpu.cfs_period_us", group);
  const char* groups = "3:cpuset:/other\n2:cpu,cpuacct:/app/vision\n0::/other\n";
  return default_threads((machine){
      .allowed = 0xff,
      .files = {{"/proc/self/cgroup", groups}, {quota_path, quota}, {period_path, "100000\n"}}});
}

static void a_version_1_quota_counts_along_the_path(void) {
  CHECK(threads_with_version_1_quota("/app/vision", "200000\n") == 2);
  CHECK(threads_with_version_1_quota("/app", "300000\n") == 3);
  /* A container has its own group mounted as the root. */
  CHECK(threads_with_version_1_quota("", "200000\n") == 2);
  CHECK(threads_with_version_1_quota("/other", "200000\n") == 8);
  CHECK(threads_with_version_1_quota("/app/vision", "-1\n") == 8);
}

/* The limit is read once, so this comes before any other load. */
static void a_version_1_memory_limit_counts_along_the_path(void) {
  pretended = (machine){
      .allowed = 1,
      .files = {{"/proc/self/cgroup", "4:memory:/app/vision\n"},
                {"/sys/fs/cgroup/memory/app/vision/memory.limit_in_bytes", "9223372036854771712\n"},
                {"/sys/fs/cgroup/memory/app/memory.limit_in_bytes", "8000000\n"}}};
  npu_job* job = job_for(FIXTURE("slow.tflite"), 1);
  void* image = zeros(sizeof(float) * 2048 * 2048);
  const npu_tensor tensor = typed(NPU_TYPE_F32, 4, (int64_t[]){1, 2048, 2048, 1}, image);
  CHECK_FAILS(NPU_LIMIT, npu_job_set_input(job, 0, &tensor), "allows 6000000");
  free(image);
  npu_job_release(job);
}

int main(void) {
  host_thread = pthread_self();
  unsetenv("NPU_THREADS");
  RUN(a_version_1_memory_limit_counts_along_the_path);
  RUN(slow_cores_are_left_out);
  RUN(equal_cores_are_left_to_the_kernel);
  RUN(only_allowed_cores_count);
  RUN(a_chosen_count_gets_the_cores_that_it_needs);
  RUN(unrated_cores_make_all_equal);
  RUN(a_quota_caps_the_count);
  RUN(a_version_1_quota_counts_along_the_path);
  return 0;
}
