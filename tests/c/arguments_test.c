/* Every function in npu.h, with each argument made bad in turn. */
#include <unistd.h>

#include "declarations.h"
#include "support.h"

/* TRY repeats a sound call, and each time one of the wrappers below gives a bad value in place of
 * its own. The last time none does, so the refusals must have left every handle usable. */
#define TRY(function, ...)                           \
  do {                                               \
    begin(#function, #__VA_ARGS__);                  \
    while (judge(__LINE__, function(__VA_ARGS__))) { \
    }                                                \
  } while (0)

/* Parameters, by what they are. */
#define PTR(x) (spoils(NPU_INVALID_ARGUMENT) ? NULL : (x))
#define MAYBE(x) (spoils(NPU_OK) ? NULL : (x))
#define SIZED(x) (spoils(NPU_INVALID_ARGUMENT) ? NULL : (__typeof__(x))with_bad_size(x))
#define MAYBE_SIZED(x) (spoils(NPU_OK) ? NULL : (__typeof__(x))with_bad_size(x))
#define INDEX(x) OR_BAD(x, NPU_INVALID_ARGUMENT, 1000, SIZE_MAX)
#define ID(x) OR_BAD(x, NPU_INVALID_ARGUMENT, 1000, UINT32_MAX)
#define LENGTH(x) OR_BAD(x, ANY_FAILURE, SIZE_MAX / 2 + 1, SIZE_MAX)
#define CAPACITY(x) (spoils(NPU_INVALID_ARGUMENT) ? 0 : AT_MOST(x))
#define AT_MOST(x) (spoils(NPU_OK) ? SIZE_MAX : (x))
#define TYPE(x) OR_BAD(x, NPU_INVALID_ARGUMENT, NPU_TYPE_TOKEN + 1, INT32_MIN)
#define RANK(x) OR_BAD(OR_BAD(x, ANY_FAILURE, 33, INT32_MAX), NPU_INVALID_ARGUMENT, -2, INT32_MIN)
#define FLAGS(x) OR_BAD(x, NPU_UNSUPPORTED, 2, UINT32_MAX)
#define REAL(x) OR_BAD(x, NPU_INVALID_ARGUMENT, -1, __builtin_nan(""))
#define ANY(x) (x)
#define OR_BAD(x, status, first, second) \
  (spoils(status) ? (first) : spoils(status) ? (second) : (x))

/* For functions that return no status. The condition opens with the call. */
#define HARMLESS(condition) (cover(strstr(#condition, "npu_")), CHECK(condition))
#define RELEASE(function, handle) (cover(#function), function(NULL), function(handle))

#define REFUSED(call) CHECK_FAILS(NPU_INVALID_ARGUMENT, call, "")
/* The call is refused while a member of one of its structs has this value. */
#define REFUSED_WITH(member, value, call)      \
  do {                                         \
    const __typeof__(member) sound = (member); \
    (member) = (value);                        \
    CHECK((call) != NPU_OK);                   \
    (member) = sound;                          \
    CHECK_OK(call);                            \
  } while (0)

enum { ANY_FAILURE = -1 };

/* All that a call may write, which a refused one must leave alone. */
static struct {
  npu_context* context;
  npu_device_list* list;
  npu_check* check;
  npu_graph* graph;
  npu_outline* outline;
  npu_job* job;
  npu_report* report;
  npu_generator* generator;
  uint64_t turn;
  int64_t token;
  const int64_t* tokens;

  npu_builder* builder;
  npu_nir* document;
  npu_metadata* metadata;
  npu_prediction* prediction;
  const char* text;
  size_t size;
  npu_type type;
  uint32_t id;
  int32_t flag;
  float reals[16];
  npu_vision_result results[8];
  npu_transform transform;
  size_t room[64];
} out, out_before;

static struct {
  const char* function;
  int chances; /* to spoil this call, so far */
  int chosen;
  npu_status expected;
  npu_status when_sound;
} trial;

static npu_context* context;
static const npu_option on_cpu = {"device", "cpu"};
static const int64_t ones[] = {1, 1, 1, 1};
static const float four[] = {1, 2, 3, 4};

/* An empty struct for a call to fill in. */
#define INFO(type) ((type*)sized_room(sizeof(type)))
static void* sized_room(size_t size) {
  CHECK(size <= sizeof out.room);
  out.room[0] = out_before.room[0] = size;
  return out.room;
}

static bool spoils(npu_status expected) {
  if (trial.chances++ != trial.chosen) return false;
  trial.expected = expected;
  return true;
}

static const void* with_bad_size(const void* sound) {
  static const size_t sizes[] = {0, 1, sizeof(size_t) - 1, 1 << 20, SIZE_MAX};
  for (size_t i = 0; i < COUNT(sizes); i++) {
    /* Being constant, it cannot be written to unnoticed. */
    if (spoils(NPU_INVALID_ARGUMENT)) return &sizes[i];
  }
  return sound;
}

static bool starts_with(const char* text, const char* start) {
  return strncmp(text, start, strlen(start)) == 0;
}

/* Each argument is one wrapper, which for a pointer is one that tries NULL. */
static void check_wrappers(const char* function, const char* argument) {
  const char* parameter = parameters_of(function);
  for (; *argument; argument += strspn(argument, ", ")) {
    char declared[128];
    const int length = (int)strcspn(parameter, ",)");
    snprintf(declared, sizeof declared, "%.*s", length, parameter);
    parameter += length + 1;
    const bool is_pointer =
        strchr(declared, '*') || strstr(declared, "callback") || strstr(declared, "poll");
    const bool tries_null = starts_with(argument, "PTR(") || starts_with(argument, "MAYBE") ||
                            starts_with(argument, "SIZED(");
    if (is_pointer && !tries_null) fail(__FILE__, __LINE__, function, declared);
    argument = strchr(argument, '(') + 1;
    for (int depth = 1; depth > 0; argument++) depth += (*argument == '(') - (*argument == ')');
  }
}

static void begin(const char* function, const char* arguments) {
  cover(function);
  check_wrappers(function, arguments);
  trial.function = function;
  trial.chances = trial.chosen = 0;
  trial.expected = trial.when_sound;
  memcpy(&out_before, &out, sizeof out);
}

/* Whether there is more to try. */
static bool judge(int line, npu_status status) {
  char what[128];
  snprintf(what, sizeof what, "%s, at chance %d, gave %s", trial.function, trial.chosen,
           npu_status_name(status));
  const bool is_right = trial.expected == ANY_FAILURE ? status != NPU_OK && status != NPU_INTERNAL
                                                      : status == trial.expected;
  if (!is_right) fail(__FILE__, line, what, npu_last_error());
  if (status != NPU_OK) {
    CHECK(starts_with(npu_last_error(), npu_status_name(status)));
    if (memcmp((const char*)&out, (const char*)&out_before, sizeof out) != 0) {
      fail(__FILE__, line, what, "and wrote a result");
    }
  }
  const bool was_spoiled = trial.chances > trial.chosen++;
  trial.chances = 0;
  trial.expected = trial.when_sound;
  memcpy(&out_before, &out, sizeof out);
  return was_spoiled;
}

static npu_descriptor described(npu_type type, int32_t rank, const int64_t* shape) {
  return (npu_descriptor){sizeof(npu_descriptor), .type = type, .rank = rank, .shape = shape};
}

static void names_and_errors(void) {
  HARMLESS(npu_version()[0] != 0);
  HARMLESS(npu_last_error()[0] == 0);
  HARMLESS(npu_last_errno() == 0);
  HARMLESS(npu_status_name(INT32_MIN) && npu_status_name(INT32_MAX));
  HARMLESS(!npu_type_name(INT32_MIN) && !npu_type_name(0) && !npu_type_name(256 + NPU_TYPE_U8));
  HARMLESS(!npu_type_bits(INT32_MIN) && !npu_type_bits(256 + NPU_TYPE_U8));
  HARMLESS(!npu_isa_name(SIZE_MAX));
  HARMLESS(!npu_builder_op_name(SIZE_MAX));
  cover("npu_thread_set_poll");
  npu_thread_set_poll(NULL, NULL);
  cover("npu_thread_set_file_reader");
  npu_thread_set_file_reader(NULL, NULL);
}

static void types_and_conversions(void) {
  TRY(npu_type_from_name, PTR("u8"), PTR(&out.type));
  TRY(npu_type_byte_size, TYPE(NPU_TYPE_U8), PTR(ones), RANK(2), PTR(&out.size));
  npu_descriptor plain = described(NPU_TYPE_F32, 1, (const int64_t[]){4});
  TRY(npu_quantize, SIZED(&plain), PTR(four), LENGTH(4), PTR(out.reals), CAPACITY(16));
  TRY(npu_dequantize, SIZED(&plain), PTR(four), LENGTH(16), PTR(out.reals), LENGTH(4));
  TRY(npu_cost_estimate, ANY(UINT64_MAX), REAL(1), REAL(1), SIZED(INFO(npu_cost)));
  npu_report_info counted = NPU_INIT(npu_report_info);
  counted.complete = 1;
  TRY(npu_report_cost, SIZED(&counted), REAL(1), SIZED(INFO(npu_cost)));

  npu_descriptor scaled = described(NPU_TYPE_S8, 1, plain.shape);
  scaled.axis_count = 4;
  scaled.axis_scales = four;
#define QUANTIZE npu_quantize(&scaled, four, 4, out.reals, 4)
  REFUSED_WITH(scaled.type, -1, QUANTIZE);
  REFUSED_WITH(scaled.type, 256 + NPU_TYPE_S8, QUANTIZE);
  REFUSED_WITH(scaled.rank, -2, QUANTIZE);
  REFUSED_WITH(scaled.rank, -1, QUANTIZE);
  REFUSED_WITH(scaled.rank, INT32_MAX, QUANTIZE);
  REFUSED_WITH(scaled.shape, NULL, QUANTIZE);
  REFUSED_WITH(scaled.axis, INT32_MIN, QUANTIZE);
  REFUSED_WITH(scaled.axis, INT32_MAX, QUANTIZE);
  REFUSED_WITH(scaled.axis_count, UINT32_MAX, QUANTIZE);
  REFUSED_WITH(scaled.axis_scales, NULL, QUANTIZE);
  REFUSED_WITH(scaled.flags, 8, QUANTIZE);
}

static void contexts_and_devices(void) {
  const npu_option threads = {"threads", "1"}, no_key = {NULL, "1"}, no_value = {"threads", NULL};
  REFUSED(npu_context_create(&no_key, 1, &out.context));
  REFUSED(npu_context_create(&no_value, 1, &out.context));
  TRY(npu_context_create, PTR(&threads), LENGTH(1), PTR(&out.context));
  TRY(npu_context_describe, PTR(out.context), SIZED(INFO(npu_context_info)));
  RELEASE(npu_context_release, out.context);

  const npu_option bare = {"environment", "NPU_THREADS=1"};
  TRY(npu_device_list_create, PTR(&bare), LENGTH(1), PTR(&out.list));
  HARMLESS(npu_device_list_count(NULL) == 0);
  TRY(npu_device_list_get, PTR(out.list), INDEX(0), SIZED(INFO(npu_device)));
  RELEASE(npu_device_list_release, out.list);

  TRY(npu_check_create, PTR(context), PTR(FIXTURE("add.tflite")), PTR(&bare), LENGTH(1),
      PTR(&out.check));
  TRY(npu_check_describe, PTR(out.check), SIZED(INFO(npu_check_info)));
  TRY(npu_check_get, PTR(out.check), INDEX(0), SIZED(INFO(npu_check_step)));
  RELEASE(npu_check_release, out.check);
}

static void graphs_and_reports(void) {
  const bytes model = read_file(FIXTURE("add.tflite"));
  TRY(npu_graph_load_memory, PTR(context), PTR(model.data), LENGTH(model.size), PTR(&on_cpu),
      LENGTH(1), PTR(&out.graph));
  free(model.data);
  npu_graph_release(out.graph);
  TRY(npu_graph_load, PTR(context), PTR(FIXTURE("add.tflite")), PTR(&on_cpu), LENGTH(1),
      PTR(&out.graph));
  TRY(npu_graph_describe, PTR(out.graph), SIZED(INFO(npu_graph_info)));
  TRY(npu_graph_placement, PTR(out.graph), INDEX(0), SIZED(INFO(npu_placement)));
  TRY(npu_graph_input, PTR(out.graph), INDEX(0), SIZED(INFO(npu_descriptor)));
  TRY(npu_graph_output, PTR(out.graph), INDEX(0), SIZED(INFO(npu_descriptor)));
  TRY(npu_graph_find_input, PTR(out.graph), PTR("b"), PTR(&out.size));
  TRY(npu_graph_find_output, PTR(out.graph), PTR("sum"), PTR(&out.size));
  TRY(npu_graph_check_input_count, PTR(out.graph), LENGTH(2));
  size_t both[] = {1, 0};
  TRY(npu_graph_check_input_indices, PTR(out.graph), PTR(both), LENGTH(2));
  TRY(npu_graph_memory, PTR(out.graph), SIZED(INFO(npu_memory)));
  TRY(npu_graph_trim, PTR(out.graph));

  const npu_option shape = {"shapes", "a=4"};
  TRY(npu_graph_plan, PTR(out.graph), PTR(&shape), LENGTH(1), PTR(&out.report));
  RELEASE(npu_graph_release, out.graph);
  TRY(npu_report_describe, PTR(out.report), SIZED(INFO(npu_report_info)));
  TRY(npu_report_step, PTR(out.report), INDEX(0), SIZED(INFO(npu_step)));
  RELEASE(npu_report_release, out.report);
}

static void outlines(void) {
  const bytes model = read_file(FIXTURE("add.tflite"));
  TRY(npu_outline_read, PTR(context), PTR(FIXTURE("add.tflite")), PTR(&on_cpu), LENGTH(1),
      PTR(&out.outline));
  npu_outline_release(out.outline);
  TRY(npu_outline_read_memory, PTR(context), PTR(model.data), LENGTH(model.size), PTR(&on_cpu),
      LENGTH(1), PTR(&out.outline));
  free(model.data);
  TRY(npu_outline_describe, PTR(out.outline), SIZED(INFO(npu_outline_info)));
  TRY(npu_outline_input, PTR(out.outline), INDEX(0), SIZED(INFO(npu_descriptor)));
  TRY(npu_outline_output, PTR(out.outline), INDEX(0), SIZED(INFO(npu_descriptor)));
  TRY(npu_outline_operator, PTR(out.outline), INDEX(0), SIZED(INFO(npu_operator)));
  RELEASE(npu_outline_release, out.outline);
}

static int32_t go_on(void* user_data) {
  (void)user_data;
  return 0;
}

static void ignore_end(npu_job* job, npu_status status, void* user_data) {
  (void)job, (void)status, (void)user_data;
}

static npu_job* once_idle(npu_job* job) {
  CHECK_OK(npu_job_wait(job, NPU_NO_TIMEOUT, NULL));
  return job;
}

static void jobs(void) {
  npu_graph* graph = load_with(FIXTURE("add.tflite"), 1, NULL, NULL);
  TRY(npu_job_create, PTR(graph), PTR(&out.job));
  npu_graph_release(graph);
  npu_job* job = out.job;
  npu_tensor tensor = typed(NPU_TYPE_F32, 1, (const int64_t[]){4}, four);
  TRY(npu_job_set_option, PTR(job), PTR("profile"), PTR("true"));
  TRY(npu_job_set_input, PTR(job), INDEX(0), SIZED(&tensor));
  TRY(npu_job_bind_input, PTR(job), INDEX(1), SIZED(&tensor));
#define SET_INPUT npu_job_set_input(job, 0, &tensor)
  REFUSED_WITH(tensor.data, NULL, SET_INPUT);
  REFUSED_WITH(tensor.size, SIZE_MAX, SET_INPUT);
  REFUSED_WITH(tensor.type, INT32_MAX, SET_INPUT);
  REFUSED_WITH(tensor.rank, -2, SET_INPUT);
  REFUSED_WITH(tensor.rank, -1, SET_INPUT);
  REFUSED_WITH(tensor.rank, INT32_MAX, SET_INPUT);
  REFUSED_WITH(tensor.shape, NULL, SET_INPUT);
  REFUSED_WITH(tensor.shape, (const int64_t[]){INT64_MIN}, SET_INPUT);

  float sums[4];
  TRY(npu_job_bind_output, PTR(job), INDEX(0), MAYBE(sums), CAPACITY(sizeof sums));
  TRY(npu_job_set_poll, PTR(job), MAYBE(go_on), MAYBE(sums));
  TRY(npu_job_run, PTR(job), ANY(INT64_MAX));
  TRY(npu_job_get_output, PTR(job), INDEX(0), SIZED(INFO(npu_tensor)));
  TRY(npu_job_profile, PTR(job), PTR(&out.report));
  npu_report_release(out.report);
  TRY(npu_job_reset, PTR(job));

  CHECK_OK(npu_job_submit(job, INT64_MAX, 0, NULL, NULL));
  TRY(npu_job_submit, PTR(once_idle(job)), ANY(INT64_MIN), FLAGS(0), MAYBE(ignore_end),
      MAYBE(sums));
  TRY(npu_job_wait, PTR(job), ANY(INT64_MAX), MAYBE(&out.flag));
  TRY(npu_job_cancel, PTR(job));
  HARMLESS(starts_with(npu_job_error(NULL), "invalid argument"));
  CHECK(sums[0] == 2 && sums[3] == 8);
  RELEASE(npu_job_release, job);
}

static void states(void) {
  npu_graph* graph = load_with(FIXTURE("decoder.onnx"), 1, "state", "past_key_values=present");
  npu_job* job = new_job(graph);
  const npu_tensor cache = typed(NPU_TYPE_F32, 4, ones, four);
  TRY(npu_graph_state, PTR(graph), INDEX(0), SIZED(INFO(npu_descriptor)));
  const npu_tensor* caches[] = {&cache};
  TRY(npu_job_set_state, PTR(job), PTR(caches), LENGTH(1));
  REFUSED_WITH(caches[0], NULL, npu_job_set_state(job, caches, 1));
  TRY(npu_job_get_state, PTR(job), INDEX(0), SIZED(INFO(npu_tensor)));
  TRY(npu_job_rewind, PTR(job), OR_BAD(0, NPU_INVALID_ARGUMENT, -1, INT64_MAX));
  npu_job_release(job);
  npu_graph_release(graph);
}

static void generators(void) {
  npu_graph* graph = load_with(FIXTURE("decoder_with_encoder.onnx"), 1, NULL, NULL);
  const npu_option roomy = {"context_length", "9"}, few = {"max_tokens", "2"};
  TRY(npu_generator_create, PTR(graph), PTR(&roomy), LENGTH(1), PTR(&out.generator));
  npu_generator* generator = out.generator;
  const npu_tensor encoded = typed(NPU_TYPE_F32, 3, ones, four);
  TRY(npu_generator_set_input, PTR(generator), PTR("encoder_hidden_states"), SIZED(&encoded));
  TRY(npu_generator_start, PTR(generator), PTR(ones), LENGTH(3), MAYBE(&encoded), PTR(&few),
      LENGTH(1), ANY(INT64_MAX), PTR(&out.turn));
  TRY(npu_generator_next, PTR(generator), OR_BAD(out.turn, NPU_INVALID_ARGUMENT, 0, UINT64_MAX),
      PTR(&out.token));
  TRY(npu_generator_tokens, PTR(generator), PTR(&out.tokens), PTR(&out.size));
  CHECK(out.token == 4 && out.size == 4 && out.tokens[3] == 4);
  TRY(npu_generator_rewind, PTR(generator), OR_BAD(1, NPU_INVALID_ARGUMENT, -1, INT64_MAX));
  TRY(npu_generator_cancel, PTR(generator));
  RELEASE(npu_generator_release, generator);
  npu_graph_release(graph);
}

static void builders(void) {
  const npu_descriptor scalar = described(NPU_TYPE_F32, 0, NULL);
  const npu_option relu = {"activation", "relu"};
  TRY(npu_builder_create, PTR(&out.builder));
  npu_builder* builder = out.builder;
  uint32_t inputs[2], sum;
  TRY(npu_builder_input, PTR(builder), SIZED(&scalar), PTR(&out.id));
  inputs[0] = out.id;
  TRY(npu_builder_constant, PTR(builder), SIZED(&scalar), PTR(four), LENGTH(4), PTR(&out.id));
  inputs[1] = out.id;
  TRY(npu_builder_tensor, PTR(builder), SIZED(&scalar), PTR(&out.id));
  sum = out.id;
  const uint32_t wild[] = {UINT32_MAX, UINT32_MAX};
  REFUSED(npu_builder_add(builder, "add", wild, 2, &sum, 1, NULL, 0));
  REFUSED(npu_builder_add(builder, "add", inputs, 2, wild, 1, NULL, 0));
  TRY(npu_builder_add, PTR(builder), PTR("add"), PTR(inputs), LENGTH(2), PTR(&sum), LENGTH(1),
      PTR(&relu), LENGTH(1));
  TRY(npu_builder_describe, PTR(builder), ID(sum), SIZED(INFO(npu_descriptor)));
  REFUSED(npu_builder_build(builder, context, wild, 1, NULL, 0, &out.graph));
  TRY(npu_builder_build, PTR(builder), PTR(context), PTR(&sum), LENGTH(1), PTR(&on_cpu), LENGTH(1),
      PTR(&out.graph));
  npu_graph_release(out.graph);
  RELEASE(npu_builder_release, builder);
}

static void nir_documents(void) {
  npu_nir* document = counting_network("Input", "IF", "Output");
  TRY(npu_nir_build, PTR(document), PTR(context), PTR(&on_cpu), LENGTH(1), PTR(&out.graph));
  npu_graph_release(out.graph);

#ifndef NPU_HAS_HDF5
  trial.when_sound = NPU_UNSUPPORTED;
#endif
  const npu_option few = {"node_limit", "100"};
  const bytes file = read_file(NPU_SAMPLE_NIR);
  TRY(npu_nir_read, PTR(NPU_SAMPLE_NIR), PTR(&few), LENGTH(1), PTR(&out.document));
  npu_nir_release(out.document);
  TRY(npu_nir_read_memory, PTR(file.data), LENGTH(file.size), PTR(&few), LENGTH(1),
      PTR(&out.document));
  npu_nir_release(out.document);
  free(file.data);
  TRY(npu_nir_write, PTR(document), PTR("arguments_test.nir"), FLAGS(0));
  unlink("arguments_test.nir");
  trial.when_sound = NPU_OK;
  npu_nir_release(document);

  TRY(npu_nir_create, PTR(&out.document));
  document = out.document;
  npu_tensor array = typed(NPU_TYPE_F32, 1, ones, four);
  const char* strings[] = {"text"};
  TRY(npu_nir_set_group, PTR(document), PTR(""), PTR("group"));
  TRY(npu_nir_set_array, PTR(document), PTR("group"), PTR("array"), SIZED(&array));
  TRY(npu_nir_set_strings, PTR(document), PTR("group"), PTR("strings"), PTR(strings), PTR(ones),
      RANK(1));
#define SET_ARRAY npu_nir_set_array(document, "", "array", &array)
  REFUSED_WITH(array.data, NULL, SET_ARRAY);
  REFUSED_WITH(array.size, SIZE_MAX, SET_ARRAY);
  REFUSED_WITH(array.type, -1, SET_ARRAY);
  REFUSED_WITH(array.rank, -1, SET_ARRAY);
  REFUSED_WITH(array.rank, INT32_MAX, SET_ARRAY);
  REFUSED_WITH(array.shape, NULL, SET_ARRAY);
  REFUSED_WITH(strings[0], NULL, npu_nir_set_strings(document, "", "s", strings, NULL, 0));
  REFUSED(npu_nir_set_strings(document, "", "s", strings, (const int64_t[]){INT64_MAX}, 1));
  REFUSED(npu_nir_set_strings(document, "", "s", strings, (const int64_t[]){1LL << 32}, 1));
  TRY(npu_nir_get, PTR(document), PTR("group/array"), SIZED(INFO(npu_nir_entry)));
  TRY(npu_nir_text, PTR(document), PTR("group/strings"), INDEX(0), PTR(&out.text));
  TRY(npu_nir_equal, PTR(document), PTR(document), PTR(&out.flag));
  TRY(npu_nir_remove, PTR(document), PTR(""), PTR("group"));
  RELEASE(npu_nir_release, document);
}

static void compute_units(void) {
  npu_tensor matrix = typed(NPU_TYPE_F32, 2, ones, four);
  const npu_tensor batch = typed(NPU_TYPE_F32, 3, ones, four);
  const npu_tensor image = typed(NPU_TYPE_F32, 4, ones, four);
  TRY(npu_compute_gemm, PTR(context), SIZED(&matrix), SIZED(&matrix), PTR(out.reals), CAPACITY(4));
  TRY(npu_compute_batched_gemm, PTR(context), SIZED(&batch), SIZED(&batch), PTR(out.reals),
      CAPACITY(4));
  TRY(npu_compute_conv1x1, PTR(context), SIZED(&image), SIZED(&image), PTR(out.reals), CAPACITY(4));
  TRY(npu_compute_describe, PTR("gemm"), SIZED(&matrix), SIZED(&matrix),
      SIZED(INFO(npu_compute_info)));
#define GEMM npu_compute_gemm(context, &matrix, &matrix, out.reals, 4)
  REFUSED_WITH(matrix.data, NULL, GEMM);
  REFUSED_WITH(matrix.size, SIZE_MAX, GEMM);
  REFUSED_WITH(matrix.rank, -1, GEMM);
  REFUSED_WITH(matrix.shape, ((const int64_t[]){INT64_MAX, INT64_MAX}), GEMM);
}

static void frames(void) {
  const uint8_t pixel[3] = {0};
  npu_frame frame = {sizeof frame, pixel, sizeof pixel, .width = 1, .height = 1};
  const npu_descriptor input = described(NPU_TYPE_U8, 4, (const int64_t[]){1, 1, 1, 3});
  const npu_option crop = {"fit", "crop"};
  out.transform.struct_size = sizeof out.transform;
  TRY(npu_vision_describe, SIZED(&frame), SIZED(&input), PTR(&crop), LENGTH(1),
      SIZED(INFO(npu_vision_info)));
  TRY(npu_vision_prepare, PTR(context), SIZED(&frame), SIZED(&input), PTR(&crop), LENGTH(1),
      PTR(out.reals), CAPACITY(3), MAYBE_SIZED(&out.transform));
  const npu_frame* const batch[] = {&frame};
  npu_transform* const transforms[] = {&out.transform};
  TRY(npu_vision_describe_batch, PTR(batch), LENGTH(1), SIZED(&input), PTR(&crop), LENGTH(1),
      SIZED(INFO(npu_vision_info)));
  TRY(npu_vision_prepare_batch, PTR(context), PTR(batch), LENGTH(1), SIZED(&input), PTR(&crop),
      LENGTH(1), PTR(out.reals), CAPACITY(3), MAYBE(transforms));
#define PREPARE npu_vision_prepare(context, &frame, &input, NULL, 0, out.reals, 3, NULL)
  REFUSED_WITH(frame.data, NULL, PREPARE);
  REFUSED_WITH(frame.size, SIZE_MAX, PREPARE);
  REFUSED_WITH(frame.width, SIZE_MAX, PREPARE);
  REFUSED_WITH(frame.height, SIZE_MAX, PREPARE);
  REFUSED_WITH(frame.stride, SIZE_MAX, PREPARE);
}

static void classes_and_boxes(void) {
  const float grid[6][38] = {{10}, {20}, {8}, {4}, {0.9F}};
  npu_descriptor output = described(NPU_TYPE_F32, 3, (const int64_t[]){1, 6, 38});
  npu_tensor tensor = raw(grid, sizeof grid);
  const npu_descriptor* descriptors[] = {&output};
  const npu_tensor* tensors[] = {&tensor};
  const char* labels[] = {"cat", "dog"};
  npu_vision_outputs outputs = {sizeof outputs, 1, descriptors, tensors, labels, 2, NULL, 0};
  npu_transform transform = {sizeof transform, 40, 40, 40, 40, 1, 1, 0, 0, .angle = 0};
  const npu_option loose = {"iou", "0.9"}, plain = {"activation", "none"};
  TRY(npu_vision_detect, SIZED(&outputs), SIZED(&transform), PTR(&loose), LENGTH(1),
      PTR(out.results), AT_MOST(8), PTR(&out.size));
  TRY(npu_vision_decode, SIZED(&outputs), SIZED(&transform), PTR(&loose), LENGTH(1),
      PTR(&out.prediction));
  npu_prediction_release(out.prediction);
#define DETECT npu_vision_detect(&outputs, &transform, NULL, 0, out.results, 8, &out.size)
  REFUSED_WITH(outputs.count, SIZE_MAX, DETECT);
  REFUSED_WITH(outputs.descriptors, NULL, DETECT);
  REFUSED_WITH(outputs.tensors, NULL, DETECT);
  REFUSED_WITH(outputs.labels, NULL, DETECT);
  REFUSED_WITH(outputs.label_count, SIZE_MAX, DETECT);
  REFUSED_WITH(outputs.anchor_count, 1, DETECT);
  REFUSED_WITH(descriptors[0], NULL, DETECT);
  REFUSED_WITH(tensors[0], NULL, DETECT);
  REFUSED_WITH(labels[1], NULL, DETECT);
  REFUSED_WITH(transform.width, -1, DETECT);
  REFUSED_WITH(transform.scale_x, 0, DETECT);
  REFUSED_WITH(transform.bars[2], 40, DETECT);
  REFUSED_WITH(output.vision_size, 1, DETECT);

  output = described(NPU_TYPE_F32, 2, (const int64_t[]){1, 2});
  tensor = raw(four, 2 * sizeof(float));
  TRY(npu_vision_top_k, SIZED(&outputs), PTR(&plain), LENGTH(1), PTR(out.results), AT_MOST(8),
      PTR(&out.size));
}

static void predictions(void) {
  npu_graph* graph;
  CHECK_OK(npu_graph_load(context, FIXTURE("segmenter.onnx"), NULL, 0, &graph));
  const uint8_t red[3] = {255};
  const npu_frame frame = {sizeof frame, red, sizeof red, .width = 1, .height = 1};
  const npu_option quick = {"masks", "false"};
  TRY(npu_vision_predict, PTR(graph), SIZED(&frame), PTR(&quick), LENGTH(1), ANY(NPU_NO_TIMEOUT),
      PTR(&out.prediction));
  TRY(npu_prediction_describe, PTR(out.prediction), SIZED(INFO(npu_prediction_info)));
  TRY(npu_prediction_result, PTR(out.prediction), INDEX(0), SIZED(INFO(npu_result)));
  RELEASE(npu_prediction_release, out.prediction);

  npu_descriptor input = NPU_INIT(npu_descriptor);
  CHECK_OK(npu_graph_input(graph, 0, &input));
  TRY(npu_metadata_from_descriptor, SIZED(&input), PTR(&out.metadata));
  TRY(npu_metadata_fact, PTR(out.metadata), INDEX(0), SIZED(INFO(npu_fact)));
  npu_metadata_release(out.metadata);
  npu_graph_release(graph);
}

static void metadata(void) {
  const npu_option all = {"labels_only", "false"}, labels_only = {"labels_only", "true"};
  TRY(npu_metadata_read, PTR(FIXTURE("add.tflite")), PTR(&all), LENGTH(1), PTR(&out.metadata));
  npu_metadata_release(out.metadata);
  TRY(npu_metadata_read_memory, PTR("cat"), LENGTH(3), PTR(&labels_only), LENGTH(1),
      PTR(&out.metadata));
  TRY(npu_metadata_describe, PTR(out.metadata), SIZED(INFO(npu_metadata_info)));
  RELEASE(npu_metadata_release, out.metadata);
}

int main(void) {
  context = context_with(NULL, 1);
  RUN(names_and_errors);
  RUN(types_and_conversions);
  RUN(contexts_and_devices);
  RUN(graphs_and_reports);
  RUN(outlines);
  RUN(jobs);
  RUN(states);
  RUN(generators);

  RUN(builders);
  RUN(nir_documents);
  RUN(compute_units);
  RUN(frames);
  RUN(classes_and_boxes);
  RUN(predictions);
  RUN(metadata);
  RUN(check_functions_are_covered);
  npu_context_release(context);
}
