/* Callers that were built against an older npu.h, whose structs are shorter, or a newer one. */
#include <sys/mman.h>
#include <unistd.h>

#include "declarations.h"
#include "support.h"

/* Members are whole multiples of this, so every older struct's size is one. */
enum { STEP = 4, ADDED = 16, UNTOUCHED = 0xAB };

static char* unreadable;
static npu_context* context;

/* A struct whose last byte is the last that may be touched. */
static void* at_the_edge(size_t size, int fill) {
  char* start = unreadable - size;
  memset(start, fill, size);
  memcpy(start, &size, sizeof size);
  return start;
}

/* ---- Structs that the library fills in ---- */

static void check_filled(const char* name, const void* shorter, size_t size, const void* whole,
                         size_t whole_size) {
  char expected[256] = {0};
  CHECK(size <= sizeof expected);
  memcpy(expected, whole, whole_size);
  memcpy(expected, &size, sizeof size);
  if (memcmp(shorter, expected, size) != 0) fail(__FILE__, (int)size, name, "differs at this size");
}

/* The call fills `out` in. An older caller gets the start of it, and a newer one zeros after it. */
#define CHECK_FILLS(type, call) CHECK_FILLS_BUT(type, call, 0, 0)
/* The same, but for the padding that some 32-bit targets put between these offsets. */
#define CHECK_FILLS_BUT(type, call, padding_start, padding_end)                      \
  do {                                                                               \
    cover(#type);                                                                    \
    type whole = NPU_INIT(type), *out = &whole;                                      \
    CHECK_OK(call);                                                                  \
    for (size_t size = sizeof(size_t); size <= sizeof whole + ADDED; size += STEP) { \
      out = at_the_edge(size, UNTOUCHED);                                            \
      CHECK_OK(call);                                                                \
      for (size_t at = (padding_start); at != (padding_end) && at < size; at++) {    \
        ((char*)&whole)[at] = ((char*)out)[at];                                      \
      }                                                                              \
      check_filled(#type, out, size, &whole, sizeof whole);                          \
    }                                                                                \
  } while (0)

static void contexts_and_devices_are_described(void) {
  CHECK_FILLS(npu_context_info, npu_context_describe(context, out));
  npu_device_list* list;
  CHECK_OK(npu_device_list_create(NULL, 0, &list));
  CHECK_FILLS(npu_device, npu_device_list_get(list, 0, out));
  npu_device_list_release(list);
  npu_check* check;
  CHECK_OK(npu_check_create(context, FIXTURE("add.tflite"), NULL, 0, &check));
  CHECK_FILLS(npu_check_info, npu_check_describe(check, out));
  CHECK_FILLS(npu_check_step, npu_check_get(check, 0, out));
  npu_check_release(check);
  CHECK_FILLS_BUT(npu_cost, npu_cost_estimate(1000, 2, 3, out), sizeof(size_t),
                  offsetof(npu_cost, operations));
}

static void graphs_are_described(void) {
  npu_graph* graph = load_with(FIXTURE("block.tflite"), 1, NULL, NULL);
  CHECK_FILLS(npu_graph_info, npu_graph_describe(graph, out));
  CHECK_FILLS(npu_descriptor, npu_graph_input(graph, 0, out));
  CHECK_FILLS(npu_placement, npu_graph_placement(graph, 1, out));
  CHECK_FILLS(npu_memory, npu_graph_memory(graph, out));

  npu_job* job = new_job(graph);
  npu_report* report;
  CHECK_OK(npu_job_set_option(job, "profile", "true"));
  check_block(job);
  CHECK_FILLS(npu_tensor, npu_job_get_output(job, 0, out));
  CHECK_OK(npu_job_profile(job, &report));
  CHECK_FILLS(npu_report_info, npu_report_describe(report, out));
  CHECK_FILLS(npu_step, npu_report_step(report, 0, out));
  npu_report_release(report);
  npu_job_release(job);
  npu_graph_release(graph);
}

static void files_are_described(void) {
  npu_outline* outline;
  CHECK_OK(npu_outline_read(context, FIXTURE("block.tflite"), NULL, 0, &outline));
  CHECK_FILLS(npu_outline_info, npu_outline_describe(outline, out));
  CHECK_FILLS(npu_operator, npu_outline_operator(outline, 1, out));
  npu_outline_release(outline);

  npu_nir* document = counting_network("Input", "IF", "Output");
  CHECK_FILLS(npu_nir_entry, npu_nir_get(document, "node/nodes/Input/shape", out));
  npu_nir_release(document);

  npu_metadata* metadata;
  const npu_option labels_only = {"labels_only", "true"};
  CHECK_OK(npu_metadata_read_memory("cat", 3, &labels_only, 1, &metadata));
  CHECK_FILLS(npu_metadata_info, npu_metadata_describe(metadata, out));
  npu_metadata_release(metadata);
}

static const uint8_t pixels[] = {90, 200, 60, 99, 140, 30};
static const int64_t picture_shape[] = {1, 1, 2, 3};
static const npu_frame frame = {sizeof frame, pixels, sizeof pixels, "nv12", "bt709", 2, 2, 2, 4};
static const npu_descriptor picture = {sizeof picture, .type = NPU_TYPE_U8, .rank = 4,
                                       .shape = picture_shape};

static void work_is_described(void) {
  const npu_tensor matrix = typed(NPU_TYPE_F32, 2, (const int64_t[]){3, 3}, NULL);
  CHECK_FILLS(npu_compute_info, npu_compute_describe("gemm", &matrix, &matrix, out));
  CHECK_FILLS(npu_vision_info, npu_vision_describe(&frame, &picture, NULL, 0, out));
  uint8_t tensor[6];
  CHECK_FILLS_BUT(
      npu_transform, npu_vision_prepare(context, &frame, &picture, NULL, 0, tensor, 6, out),
      offsetof(npu_transform, tensor_height) + sizeof(int32_t), offsetof(npu_transform, scale_x));
}

static void predictions_are_described(void) {
  npu_graph* graph;
  CHECK_OK(npu_graph_load(context, FIXTURE("segmenter.onnx"), NULL, 0, &graph));
  const uint8_t red[] = {255, 0, 0, 255, 0, 0, 255, 0, 0, 255, 0, 0};
  const npu_frame square = {sizeof square, red, sizeof red, .width = 2, .height = 2};
  npu_prediction* prediction;
  CHECK_OK(npu_vision_predict(graph, &square, NULL, 0, NPU_NO_TIMEOUT, &prediction));
  CHECK_FILLS(npu_prediction_info, npu_prediction_describe(prediction, out));
  CHECK_FILLS(npu_result, npu_prediction_result(prediction, 0, out));
  npu_prediction_release(prediction);

  npu_descriptor input = NPU_INIT(npu_descriptor);
  npu_metadata* metadata;
  CHECK_OK(npu_graph_input(graph, 0, &input));
  CHECK_OK(npu_metadata_from_descriptor(&input, &metadata));
  CHECK_FILLS(npu_fact, npu_metadata_fact(metadata, 0, out));
  npu_metadata_release(metadata);
  npu_graph_release(graph);
}

/* ---- Structs that the library reads ---- */

typedef union result {
  uint8_t bytes[64];
  npu_vision_result found;
} result;
/* Passes the struct to a call, and keeps what that gives. */
typedef npu_status (*user)(const void* given, result* out);

typedef struct outcome {
  npu_status status;
  char message[256];
  result gave;
} outcome;

static outcome outcome_of(user use, const void* given) {
  outcome made;
  memset(&made, 0, sizeof made);
  made.status = use(given, &made.gave);
  if (made.status != NPU_OK) snprintf(made.message, sizeof made.message, "%s", npu_last_error());
  return made;
}

static bool are_alike(outcome a, outcome b) {
  return a.status == b.status && strcmp(a.message, b.message) == 0 &&
         memcmp(a.gave.bytes, b.gave.bytes, sizeof a.gave.bytes) == 0;
}

/* `members` are the offsets of all but the first. */
static void check_reads(const char* name, user use, const size_t* whole, const size_t* members,
                        size_t member_count) {
  cover(name);
  const size_t whole_size = *whole;
  const outcome usual = outcome_of(use, whole);
  if (usual.status != NPU_OK) fail(__FILE__, __LINE__, name, usual.message);

  /* An older struct means what today's does with its newer members at zero. */
  for (size_t i = 0; i < member_count; i++) {
    void* zeroed = memcpy(zeros(whole_size), whole, members[i]);
    char* older = at_the_edge(members[i], 0);
    memcpy(older + sizeof *whole, whole + 1, members[i] - sizeof *whole);
    if (!are_alike(outcome_of(use, older), outcome_of(use, zeroed))) {
      fail(__FILE__, (int)members[i], name, "differs at this size");
    }
    free(zeroed);
  }

  /* Whatever the size, nothing past it is read, and no part of a pointer is followed. */
  for (size_t size = sizeof *whole; size < whole_size; size++) {
    char* cut = at_the_edge(size, 0);
    memcpy(cut + sizeof *whole, whole + 1, size - sizeof *whole);
    const npu_status status = outcome_of(use, cut).status;
    CHECK(size % STEP == 0 ? status != NPU_INTERNAL : status == NPU_INVALID_ARGUMENT);
  }

  /* A newer struct serves until it asks for something new. */
  char* newer = at_the_edge(whole_size + ADDED, 0);
  memcpy(newer + sizeof *whole, whole + 1, whole_size - sizeof *whole);
  CHECK(are_alike(outcome_of(use, newer), usual));
  for (size_t at = whole_size; at < whole_size + ADDED; at++) {
    newer[at] = 1;
    CHECK(outcome_of(use, newer).status == NPU_UNSUPPORTED);
    newer[at] = 0;
  }
}

#define AT(member) offsetof(subject, member)
#define CHECK_READS(type, use, whole, ...)                                  \
  do {                                                                      \
    typedef type subject;                                                   \
    const size_t members[] = {__VA_ARGS__};                                 \
    check_reads(#type, use, &(whole).struct_size, members, COUNT(members)); \
  } while (0)

static npu_job* adder;

static npu_status add_to_itself(const void* tensor, result* out) {
  npu_status status = npu_job_set_input(adder, 0, tensor);
  if (status == NPU_OK) status = npu_job_set_input(adder, 1, tensor);
  if (status == NPU_OK) status = npu_job_run(adder, NPU_NO_TIMEOUT);
  if (status == NPU_OK) memcpy(out->bytes, output_of(adder, 0).data, 4 * sizeof(float));
  return status;
}

static npu_status quantize_pair(const void* descriptor, result* out) {
  return npu_quantize(descriptor, (const float[]){8, 8}, 2, out->bytes, sizeof out->bytes);
}

static npu_status prepare_picture(const void* given, result* out) {
  return npu_vision_prepare(context, given, &picture, NULL, 0, out->bytes, 6, NULL);
}

static void tensors_and_frames_are_read(void) {
  adder = job_for(FIXTURE("add.tflite"), 1);
  const npu_tensor tensor =
      typed(NPU_TYPE_F32, 1, (const int64_t[]){4}, (const float[]){1, 2, 3, 4});
  CHECK_READS(npu_tensor, add_to_itself, tensor, AT(data), AT(size), AT(type), AT(rank), AT(shape));
  npu_job_release(adder);

  const npu_descriptor scaled = {sizeof scaled,
                                 .name = "x",
                                 .type = NPU_TYPE_S8,
                                 .rank = 2,
                                 .shape = (const int64_t[]){1, 2},
                                 .scale = 0.5F,
                                 .zero_point = 3,
                                 .axis = 1,
                                 .axis_count = 2,
                                 .axis_scales = (const float[]){1, 2},
                                 .axis_zero_points = (const int32_t[]){5, 6}};
  CHECK_READS(npu_descriptor, quantize_pair, scaled, AT(name), AT(id), AT(type), AT(rank),
              AT(real_type), AT(shape), AT(size), AT(scale), AT(zero_point), AT(axis),
              AT(axis_count), AT(axis_scales), AT(axis_zero_points), AT(vendor_type), AT(flags),
              AT(raw_scale), AT(raw_zero_point), AT(vision), AT(vision_size));
  CHECK_READS(npu_frame, prepare_picture, frame, AT(data), AT(size), AT(format), AT(color),
              AT(width), AT(height), AT(stride), AT(chroma_offset));
}

static const npu_transform transform = {sizeof transform, 80, 40, 40, 40, 0.5, 0.5, 1, 10,
                                        .angle = 0};
static npu_vision_outputs outputs;

static npu_status detect_in(const void* given, result* out) {
  size_t count;
  return npu_vision_detect(given, &transform, NULL, 0, &out->found, 1, &count);
}

static npu_status detect_through(const void* given, result* out) {
  size_t count;
  return npu_vision_detect(&outputs, given, NULL, 0, &out->found, 1, &count);
}

static void outputs_and_transforms_are_read(void) {
  const float grid[6][38] = {{10}, {20}, {8}, {4}, {0.9F}};
  const npu_descriptor output = {sizeof output, .type = NPU_TYPE_F32, .rank = 3,
                                 .shape = (const int64_t[]){1, 6, 38}};
  const npu_tensor tensor = raw(grid, sizeof grid);
  outputs = (npu_vision_outputs){sizeof outputs,
                                 .count = 1,
                                 .descriptors = (const npu_descriptor*[]){&output},
                                 .tensors = (const npu_tensor*[]){&tensor},
                                 .labels = (const char*[]){"cat", "dog"},
                                 .label_count = 2};
  CHECK_READS(npu_vision_outputs, detect_in, outputs, AT(count), AT(descriptors), AT(tensors),
              AT(labels), AT(label_count), AT(anchors), AT(anchor_count));
  CHECK_READS(npu_transform, detect_through, transform, AT(width), AT(height), AT(tensor_width),
              AT(tensor_height), AT(scale_x), AT(scale_y), AT(offset_x), AT(offset_y), AT(angle),
              AT(bars));
}

int main(void) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
  unreadable = pages + page;
  context = context_with(NULL, 1);
  RUN(contexts_and_devices_are_described);
  RUN(graphs_are_described);
  RUN(files_are_described);
  RUN(work_is_described);
  RUN(predictions_are_described);
  RUN(tensors_and_frames_are_read);
  RUN(outputs_and_transforms_are_read);
  RUN(check_sized_structs_are_covered);
  npu_context_release(context);
}
