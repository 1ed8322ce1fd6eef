/* Real models against their recordings, on every instruction set at 1, 2 and 3 threads.
 * An argument keeps only the cases whose path holds it. A second, for an emulator, names the
 * instruction set that must be this CPU's best, and runs that alone, at 2 threads.
 * NPU_TEST_DEVICE names a device for the .onnx cases, which then run alone. */
#include <glob.h>
#include <math.h>
#include <unistd.h>

#include "support.h"

enum { MOST_TENSORS = 64, MOST_DIMENSIONS = 8, PATH_SIZE = 4096 };

typedef struct array {
  bytes file;
  int64_t shape[MOST_DIMENSIONS];
  npu_tensor tensor;
} array;

typedef struct recording {
  array inputs[MOST_TENSORS], outputs[MOST_TENSORS];
  size_t input_count, output_count;
  double tolerances[MOST_TENSORS];
} recording;

static npu_type npy_type(const char* header) {
  static const char* const names[][2] = {{"'|u1'", "u8"},  {"'|i1'", "s8"},  {"'<i2'", "s16"},
                                         {"'<i4'", "s32"}, {"'<i8'", "s64"}, {"'<f4'", "f32"},
                                         {"'<f2'", "f16"}};
  npu_type type = NPU_TYPE_UNSPECIFIED;
  for (size_t i = 0; i < COUNT(names); i++) {
    if (strstr(header, names[i][0])) CHECK_OK(npu_type_from_name(names[i][1], &type));
  }
  CHECK(type != NPU_TYPE_UNSPECIFIED);
  return type;
}

/* Version 1 of the format: ten bytes, a line that holds a Python dict, and the data. */
static void read_npy(const char* path, array* out) {
  out->file = read_file(path);
  char* header = (char*)out->file.data + 10;
  char* end = strchr(header, '\n');
  *end = '\0';
  CHECK(strstr(header, "'fortran_order': False"));
  int32_t rank = 0;
  for (char* at = strchr(header, '(') + 1; *at != ')'; at += strspn(at, ", ")) {
    CHECK(rank < MOST_DIMENSIONS);
    out->shape[rank++] = strtoll(at, &at, 10);
  }
  out->tensor = typed(npy_type(header), rank, out->shape, end + 1);
}

static size_t read_arrays(const char* folder, const char* stem, array* arrays) {
  for (size_t count = 0;; count++) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/%s_%zu.npy", folder, stem, count);
    if (access(path, F_OK) != 0) return count;
    CHECK(count < MOST_TENSORS);
    read_npy(path, &arrays[count]);
  }
}

static void read_recording(const char* folder, recording* out) {
  out->input_count = read_arrays(folder, "input", out->inputs);
  out->output_count = read_arrays(folder, "output", out->outputs);
  char path[PATH_SIZE];
  snprintf(path, sizeof path, "%s/tolerance.txt", folder);
  const bytes text = read_file(path);
  char* at = text.data;
  for (size_t i = 0; i < out->output_count; i++) out->tolerances[i] = strtod(at, &at);
  free(text.data);
}

static double from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size = exponent == 31  ? NAN
                      : exponent == 0 ? ldexp(fraction, -24)
                                      : ldexp(1024 + fraction, exponent - 25);
  return bits >> 15 ? -size : size;
}

static double element(const npu_tensor* tensor, size_t index) {
  switch (tensor->type) {
    case NPU_TYPE_U8:
      return ((const uint8_t*)tensor->data)[index];
    case NPU_TYPE_S8:
      return ((const int8_t*)tensor->data)[index];
    case NPU_TYPE_S16:
      return ((const int16_t*)tensor->data)[index];
    case NPU_TYPE_S32:
      return ((const int32_t*)tensor->data)[index];
    case NPU_TYPE_S64:
      return (double)((const int64_t*)tensor->data)[index];
    case NPU_TYPE_F16:
      return from_half(((const uint16_t*)tensor->data)[index]);
    default:
      return ((const float*)tensor->data)[index];
  }
}

/* Infinite if the types or the shapes differ, and NaN if a value is. */
static double largest_error(const npu_tensor* actual, const npu_tensor* expected) {
  if (actual->type != expected->type || actual->size != expected->size ||
      !same_shape(actual->shape, actual->rank, expected->shape, expected->rank)) {
    return INFINITY;
  }
  double largest = 0;
  for (size_t i = 0; i < actual->size * 8 / npu_type_bits(actual->type); i++) {
    const double error = fabs(element(actual, i) - element(expected, i));
    if (isnan(error) || error > largest) largest = error;
  }
  return largest;
}

static bool matches(npu_graph* graph, const recording* recorded) {
  npu_graph_info info = NPU_INIT(npu_graph_info);
  CHECK_OK(npu_graph_describe(graph, &info));
  CHECK(info.input_count == recorded->input_count && info.output_count == recorded->output_count);
  npu_job* job = new_job(graph);
  for (size_t i = 0; i < info.input_count; i++) {
    CHECK_OK(npu_job_set_input(job, i, &recorded->inputs[i].tensor));
  }
  bool right = npu_job_run(job, NPU_NO_TIMEOUT) == NPU_OK;
  if (!right) printf("  %s\n", npu_last_error());
  for (size_t i = 0; right && i < info.output_count; i++) {
    const npu_tensor output = output_of(job, i);
    const double error = largest_error(&output, &recorded->outputs[i].tensor);
    right = error <= recorded->tolerances[i];
    if (!right) printf("  output %zu is off by %g, past %g\n", i, error, recorded->tolerances[i]);
  }
  npu_job_release(job);
  return right;
}

static bool matches_on(const char* isa, int threads, const char* path, const recording* recorded) {
  npu_context* context = context_with(isa, threads);
  npu_graph* graph = NULL;
  const npu_option device = {"device", getenv("NPU_TEST_DEVICE")};
  if (npu_graph_load(context, path, &device, device.value != NULL, &graph))
    printf("  %s\n", npu_last_error());
  const bool right = graph && matches(graph, recorded);
  npu_graph_release(graph);
  npu_context_release(context);
  if (!right) printf("  FAILED on %s with %d threads\n", isa, threads);
  return right;
}

static bool matches_everywhere(const char* path, const recording* recorded) {
  for (size_t isa = 0; npu_isa_name(isa); isa++) {
    for (int threads = 1; threads <= 3; threads++) {
      if (!matches_on(npu_isa_name(isa), threads, path, recorded)) return false;
    }
  }
  return true;
}

static const char* best_isa(void) {
  size_t last = 0;
  while (npu_isa_name(last + 1)) last++;
  return npu_isa_name(last);
}

static bool check_case(const char* path, const char* only_isa) {
  char folder[PATH_SIZE / 2];
  snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(path, '/') - path), path);
  puts(strrchr(folder, '/') + 1);
  fflush(stdout);
  recording recorded;
  read_recording(folder, &recorded);
  const bool right =
      only_isa ? matches_on(only_isa, 2, path, &recorded) : matches_everywhere(path, &recorded);
  for (size_t i = 0; i < recorded.input_count; i++) free(recorded.inputs[i].file.data);
  for (size_t i = 0; i < recorded.output_count; i++) free(recorded.outputs[i].file.data);
  return right;
}

static void check_edge_tpu_model_is_refused(const char* data) {
  char path[PATH_SIZE];
  snprintf(path, sizeof path, "%s/refused/edgetpu_compiled.tflite", data);
  npu_context* context = context_with(NULL, 1);
  npu_graph* graph;
  CHECK_FAILS(NPU_UNSUPPORTED, npu_graph_load(context, path, NULL, 0, &graph), "Edge TPU");
  npu_context_release(context);
}

int main(int argc, char** argv) {
  const bool has_device = getenv("NPU_TEST_DEVICE") != NULL;
  const char* only_isa = argc > 2 ? argv[2] : has_device ? best_isa() : NULL;
  if (only_isa && strcmp(only_isa, best_isa()) != 0) {
    fail(__FILE__, __LINE__, "this CPU's best instruction set is not the one expected", best_isa());
  }
  const char* data = getenv("NPU_TEST_DATA");
  if (!data || !*data) {
    puts("NPU_TEST_DATA is not set");
    return SKIPPED;
  }
  char pattern[PATH_SIZE];
  snprintf(pattern, sizeof pattern, "%s/models/*%s*/model.%s", data, argc > 1 ? argv[1] : "",
           has_device ? "onnx" : "*");
  glob_t found;
  CHECK(glob(pattern, 0, NULL, &found) == 0);
  int failures = 0;
  for (size_t i = 0; i < found.gl_pathc; i++) failures += !check_case(found.gl_pathv[i], only_isa);
  globfree(&found);
  if (!only_isa) check_edge_tpu_model_is_refused(data);
  return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
