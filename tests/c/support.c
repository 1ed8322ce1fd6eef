#include "support.h"

#include <time.h>

void fail(const char* file, int line, const char* what, const char* why) {
  fprintf(stderr, "%s:%d: %s: %s\n", file, line, what, why);
  _Exit(EXIT_FAILURE);
}

void check_failure(const char* file, int line, const char* call, npu_status actual,
                   npu_status expected, const char* const* words) {
  if (actual == NPU_OK) fail(file, line, call, "succeeded");
  const char* message = npu_last_error();
  const char* missing = NULL;
  const char* kind = npu_status_name(expected);
  if (actual != expected || strncmp(message, kind, strlen(kind)) != 0) missing = kind;
  for (; !missing && *words; words++) {
    if (!strstr(message, *words)) missing = *words;
  }
  if (missing) {
    fprintf(stderr, "expected \"%s\", with status %d and not %d\n", missing, expected, actual);
    fail(file, line, call, message);
  }
}

void increment(counter* value) { __atomic_add_fetch(value, 1, __ATOMIC_SEQ_CST); }

int current(const counter* value) { return __atomic_load_n(value, __ATOMIC_SEQ_CST); }

void wait_for(const counter* value, int at_least) {
  while (current(value) < at_least) sleep_ms(1);
}

void sleep_ms(int count) {
  const struct timespec pause = {count / 1000, (long)MILLISECONDS(count % 1000)};
  nanosleep(&pause, NULL);
}

double process_cpu_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

void* zeros(size_t size) {
  void* data = calloc(size + 1, 1);
  CHECK(data);
  return data;
}

bytes read_file(const char* path) {
  FILE* file = fopen(path, "rb");
  if (!file) fail(__FILE__, __LINE__, path, "cannot be opened");
  CHECK(fseek(file, 0, SEEK_END) == 0);
  const size_t size = (size_t)ftell(file);
  const bytes content = {zeros(size), size};
  rewind(file);
  CHECK(fread(content.data, 1, size, file) == size);
  fclose(file);
  return content;
}

npu_context* context_with(const char* isa, int threads) {
  char count[16];
  snprintf(count, sizeof count, "%d", threads);
  const npu_option options[] = {{"threads", count}, {"isa", isa}};
  npu_context* context;
  CHECK_OK(npu_context_create(options, isa ? 2 : 1, &context));
  return context;
}

npu_graph* load_with(const char* path, int threads, const char* key, const char* value) {
  npu_context* context = context_with(NULL, threads);
  const npu_option option = {key, value};
  npu_graph* graph;
  CHECK_OK(npu_graph_load(context, path, &option, key ? 1 : 0, &graph));
  npu_context_release(context);
  return graph;
}

npu_job* new_job(npu_graph* graph) {
  npu_job* job;
  CHECK_OK(npu_job_create(graph, &job));
  return job;
}

npu_job* job_for(const char* path, int threads) {
  npu_graph* graph = load_with(path, threads, NULL, NULL);
  npu_job* job = new_job(graph);
  npu_graph_release(graph);
  return job;
}

npu_tensor raw(const void* data, size_t size) {
  return (npu_tensor){.struct_size = sizeof(npu_tensor), .data = data, .size = size};
}

npu_tensor typed(npu_type type, int32_t rank, const int64_t* shape, const void* data) {
  npu_tensor tensor = {sizeof(npu_tensor), data, 0, type, rank, shape};
  CHECK_OK(npu_type_byte_size(type, shape, rank, &tensor.size));
  return tensor;
}

npu_status set_raw(npu_job* job, size_t index, const void* data, size_t size) {
  const npu_tensor tensor = raw(data, size);
  return npu_job_set_input(job, index, &tensor);
}

npu_tensor output_of(npu_job* job, size_t index) {
  npu_tensor tensor = NPU_INIT(npu_tensor);
  CHECK_OK(npu_job_get_output(job, index, &tensor));
  return tensor;
}

bool output_is(npu_job* job, size_t index, const void* expected, size_t size) {
  const npu_tensor output = output_of(job, index);
  return output.size == size && memcmp(output.data, expected, size) == 0;
}

bool same_shape(const int64_t* shape, int32_t rank, const int64_t* expected,
                int32_t expected_rank) {
  return rank == expected_rank && (rank == 0 || !memcmp(shape, expected, rank * sizeof *shape));
}

void check_block(npu_job* job) {
  const bytes input = read_file(FIXTURE("block/input.bin"));
  const bytes expected = read_file(FIXTURE("block/output.bin"));
  CHECK_OK(set_raw(job, 0, input.data, input.size));
  free(input.data);
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(output_is(job, 0, expected.data, expected.size));
  free(expected.data);
}

void set_endless(npu_job* job, bool endless) {
  const float x = endless ? 1 : -1;
  CHECK_OK(set_raw(job, 0, &x, sizeof x));
}

void set_square(npu_job* job, int side, float value) {
  float* image = zeros(sizeof(float) * side * side);
  for (int i = 0; i < side * side; i++) image[i] = value;
  const int64_t shape[] = {1, side, side, 1};
  const npu_tensor tensor = typed(NPU_TYPE_F32, 4, shape, image);
  CHECK_OK(npu_job_set_input(job, 0, &tensor));
  free(image);
}

bool square_is(npu_job* job, int side, float value) {
  const npu_tensor output = output_of(job, 0);
  const float* sums = output.data;
  bool right = output.size == sizeof(float) * side * side;
  for (int i = 0; right && i < side * side; i++) right = sums[i] == value * (float)(side * side);
  return right;
}

void set_text(npu_nir* document, const char* group, const char* name, const char* text) {
  CHECK_OK(npu_nir_set_strings(document, group, name, &text, NULL, 0));
}

void set_float(npu_nir* document, const char* group, const char* name, float value) {
  const npu_tensor scalar = typed(NPU_TYPE_F32, 0, NULL, &value);
  CHECK_OK(npu_nir_set_array(document, group, name, &scalar));
}

npu_nir* counting_network(const char* input, const char* neurons, const char* output) {
  npu_nir* document;
  CHECK_OK(npu_nir_create(&document));
  CHECK_OK(npu_nir_set_group(document, "", "node"));
  CHECK_OK(npu_nir_set_group(document, "node", "nodes"));
  set_text(document, "node", "type", "NIRGraph");
  const char* const types[] = {"Output", "IF", "Input"};
  const char* const names[] = {output, neurons, input};
  const int64_t one = 1, two = 2;
  const npu_tensor shape = typed(NPU_TYPE_S64, 1, &one, &two);
  for (size_t i = 0; i < COUNT(types); i++) {
    char path[32];
    snprintf(path, sizeof path, "/node/nodes/%s", names[i]);
    CHECK_OK(npu_nir_set_group(document, "node/nodes", names[i]));
    set_text(document, path, "type", types[i]);
    if (i == 1) {
      set_float(document, path, "r", 1);
      set_float(document, path, "v_threshold", 2.5F);
    } else {
      CHECK_OK(npu_nir_set_array(document, path, "shape", &shape));
    }
  }
  const char* const edges[] = {input, neurons, neurons, output};
  CHECK_OK(npu_nir_set_strings(document, "node", "edges", edges, (int64_t[]){2, 2}, 2));
  return document;
}
