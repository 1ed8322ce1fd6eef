/* Frames to tensors, and outputs to labels and boxes. */
#include <sys/mman.h>
#include <unistd.h>

#include "support.h"

static npu_descriptor described(npu_type type, int32_t rank, const int64_t* shape) {
  npu_descriptor descriptor = NPU_INIT(npu_descriptor);
  descriptor.type = type;
  descriptor.rank = rank;
  descriptor.shape = shape;
  return descriptor;
}

static npu_frame frame_of(const char* format, size_t width, size_t height, const void* data,
                          size_t size) {
  npu_frame frame = NPU_INIT(npu_frame);
  frame.format = format;
  frame.width = width;
  frame.height = height;
  frame.data = data;
  frame.size = size;
  return frame;
}

enum { ROOM = 1 << 18 };

/* ROOM bytes between two pages that cannot be touched. */
static uint8_t* fenced(void) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  uint8_t* memory = mmap(NULL, ROOM + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED && mprotect(memory + page, ROOM, PROT_READ | PROT_WRITE) == 0);
  return memory + page;
}

static uint32_t below(uint32_t* state, uint32_t bound) {
  *state = *state * 1664525U + 1013904223U;
  return (*state >> 8) % bound;
}

/* The digest holds every architecture to the bytes that x86-64 gives, which the Python tests
 * compare with Pillow's. */
static void every_instruction_set_gives_the_same_bytes_within_its_buffers(void) {
  static const struct {
    const char* name;
    size_t bits;
  } formats[] = {{"rgb", 24}, {"bgr", 24},  {"rgba", 32}, {"bgra", 32},
                 {"gray", 8}, {"nv12", 12}, {"i420", 12}, {"yuyv", 16}};
  static const char* const fits[] = {"stretch", "crop", "letterbox"};
  uint8_t *pixels = fenced(), *tensors = fenced();
  uint32_t state = 1;
  for (size_t i = 0; i < ROOM; i++) pixels[i] = (uint8_t)below(&state, 256);

  for (size_t isa = 0; npu_isa_name(isa) != NULL; isa++) {
    npu_context* context = context_with(npu_isa_name(isa), 1);
    uint32_t digest = 0;
    state = 2;
    for (size_t round = 0; round < 120; round++) {
      const size_t width = 2 + 2 * below(&state, 80), height = 2 + 2 * below(&state, 80);
      const size_t size = width * height * formats[round % 8].bits / 8;
      const uint8_t* data = round / 8 % 2 ? pixels : pixels + ROOM - size;
      const npu_frame frame = frame_of(formats[round % 8].name, width, height, data, size);
      const int64_t rows = 4 + below(&state, 100), columns = 4 + below(&state, 100);
      const int64_t shapes[][3] = {{rows, columns, 3}, {3, rows, columns}, {rows, columns, 1}};
      const npu_descriptor input = described(NPU_TYPE_S8, 3, shapes[below(&state, 3)]);
      const npu_option fit = {"fit", fits[round % 3]};

      npu_vision_info info = NPU_INIT(npu_vision_info);
      CHECK_OK(npu_vision_describe(&frame, &input, &fit, 1, &info));
      uint8_t* tensor = tensors + ROOM - info.size;
      CHECK_OK(npu_vision_prepare(context, &frame, &input, &fit, 1, tensor, info.size, NULL));
      for (size_t i = 0; i < info.size; i++) digest = digest * 31 + tensor[i];
    }
    printf("%s: %u\n", npu_isa_name(isa), digest);
    CHECK(digest == 3084085288U);
    npu_context_release(context);
  }
}

/* The 75% bars of ITU-R BT.601: yellow, cyan and blue. */
static void color_bars_have_their_colors(void) {
  const uint8_t yuyv[] = {162, 44, 162, 142, 131, 156, 131, 44, 35, 212, 35, 114};
  const int expected[] = {191, 191, 0, 0, 191, 191, 0, 0, 191};
  const npu_frame frame = frame_of("yuyv", 2, 3, yuyv, sizeof yuyv);
  const npu_descriptor input = described(NPU_TYPE_U8, 4, (const int64_t[]){-1, 3, 1, 3});
  npu_context* context = context_with(NULL, 1);
  uint8_t rgb[9];
  CHECK_OK(npu_vision_prepare(context, &frame, &input, NULL, 0, rgb, sizeof rgb, NULL));
  for (size_t i = 0; i < COUNT(rgb); i++) CHECK(abs(rgb[i] - expected[i]) <= 1);

  CHECK_FAILS(NPU_INVALID_ARGUMENT,
              npu_vision_prepare(context, &frame, &input, NULL, 0, rgb, 8, NULL), "needs 9 bytes");
  CHECK_FAILS(NPU_INVALID_ARGUMENT,
              npu_vision_prepare(context, NULL, &input, NULL, 0, rgb, 9, NULL), "frame is null");
  npu_frame upside_down = frame;
  upside_down.stride = (size_t)-4;
  CHECK_FAILS(NPU_INVALID_INPUT,
              npu_vision_prepare(context, &upside_down, &input, NULL, 0, rgb, 9, NULL), "stride");
  npu_context_release(context);
}

static void outputs_become_labels_and_boxes(void) {
  const char text[] =
      "\xef\xbb\xbf"
      "background\r\ncat\r\ndog\r\n";
  npu_metadata* metadata = NULL;
  const npu_option labels_only = {"labels_only", "true"};
  CHECK_OK(npu_metadata_read_memory(text, sizeof text - 1, &labels_only, 1, &metadata));
  npu_metadata_info info = NPU_INIT(npu_metadata_info);
  CHECK_OK(npu_metadata_describe(metadata, &info));
  CHECK(info.label_count == 3 && info.mean_count == 0);

  const int8_t scores[] = {-128, 64};
  npu_descriptor output = described(NPU_TYPE_S8, 2, (const int64_t[]){1, 2});
  output.scale = 1.0F / 256;
  output.zero_point = -128;
  npu_tensor tensor = raw(scores, sizeof scores);
  npu_vision_outputs outputs = NPU_INIT(npu_vision_outputs);
  outputs.count = 1;
  outputs.descriptors = (const npu_descriptor*[]){&output};
  outputs.tensors = (const npu_tensor*[]){&tensor};
  outputs.labels = info.labels;
  outputs.label_count = info.label_count;
  npu_vision_result results[5];
  size_t count = 0;
  CHECK_OK(npu_vision_top_k(&outputs, NULL, 0, results, COUNT(results), &count));
  CHECK(count == 2 && results[0].score == 0.75F && strcmp(results[0].label, "dog") == 0);

  /* The second box is suppressed by the first; the third is of another class. */
  const float grid[6][38] = {{10, 11, 10}, {20, 20, 20}, {8, 8, 8},
                             {4, 4, 4},    {0.9F, 0.8F}, {0, 0, 0.7F}};
  output = described(NPU_TYPE_F32, 3, (const int64_t[]){1, 6, 38});
  tensor = raw(grid, sizeof grid);
  const npu_transform transform = {sizeof transform, 80, 40, 40, 40, 0.5, 0.5, 0, 10, .angle = 0};
  CHECK_OK(npu_vision_detect(&outputs, &transform, NULL, 0, results, COUNT(results), &count));
  CHECK(count == 2 && strcmp(results[0].label, "cat") == 0 && results[1].index == 1);
  const float box[] = {12, 16, 28, 24};
  for (size_t i = 0; i < COUNT(box); i++) CHECK(results[0].box[i] == box[i]);

  CHECK_FAILS(NPU_INVALID_ARGUMENT,
              npu_vision_detect(&outputs, &transform, NULL, 0, NULL, 5, &count),
              "out_results is null");
  tensor.size--;
  CHECK_FAILS(NPU_INVALID_INPUT,
              npu_vision_detect(&outputs, &transform, NULL, 0, results, 5, &count), "f32[1,6,38]",
              "911 bytes");
  npu_metadata_release(metadata);
}

/* A red patch in the top left quarter, which segmenter.onnx finds. */
static void a_frame_becomes_labelled_masks(void) {
  static uint8_t pixels[128][128][3];
  for (size_t y = 0; y < 48; y++) {
    for (size_t x = 0; x < 64; x++) pixels[y][x][0] = 255;
  }
  const npu_frame frame = frame_of("rgb", 128, 128, pixels, sizeof pixels);
  npu_context* context = context_with(NULL, 1);
  npu_graph* graph = NULL;
  CHECK_OK(npu_graph_load(context, FIXTURE("segmenter.onnx"), NULL, 0, &graph));
  npu_prediction* prediction = NULL;
  const npu_option zoom = {"fit", "zoom"};
  CHECK_FAILS(NPU_INVALID_ARGUMENT,
              npu_vision_predict(graph, &frame, &zoom, 1, NPU_NO_TIMEOUT, &prediction),
              "letterbox");
  CHECK_FAILS(NPU_TIMEOUT, npu_vision_predict(graph, &frame, NULL, 0, 0, &prediction), "");
  CHECK_OK(npu_vision_predict(graph, &frame, NULL, 0, NPU_NO_TIMEOUT, &prediction));

  npu_descriptor input = NPU_INIT(npu_descriptor);
  npu_metadata* metadata = NULL;
  CHECK_OK(npu_graph_input(graph, 0, &input));
  CHECK_OK(npu_metadata_from_descriptor(&input, &metadata));
  npu_graph_release(graph);
  npu_context_release(context);
  npu_fact fact = NPU_INIT(npu_fact);
  CHECK_OK(npu_metadata_fact(metadata, 0, &fact));
  CHECK(strcmp(fact.name, "task") == 0 && strcmp(fact.value, "segment") == 0);
  CHECK(strcmp(fact.source, "Ultralytics' metadata") == 0);
  npu_metadata_release(metadata);

  npu_prediction_info info = NPU_INIT(npu_prediction_info);
  npu_result result = NPU_INIT(npu_result);
  CHECK_OK(npu_prediction_describe(prediction, &info));
  CHECK(strcmp(info.task, "segment") == 0 && info.result_count == 1 && info.class_map == NULL);
  CHECK_OK(npu_prediction_result(prediction, 0, &result));
  CHECK(strcmp(result.label, "red") == 0 && result.box[2] == 64 && result.box[3] == 64);
  CHECK(result.mask_box[2] == 64 && result.mask_box[3] == 64);
  CHECK(result.mask[47 * 64] == 1 && result.mask[48 * 64] == 0);
  size_t area = 0;
  for (size_t i = 0; i < 64 * 64; i++) area += result.mask[i];
  CHECK(area == result.area && area > 47 * 64 && area <= 48 * 64);
  npu_prediction_release(prediction);
}

int main(void) {
  RUN(a_frame_becomes_labelled_masks);
  RUN(color_bars_have_their_colors);
  RUN(outputs_become_labels_and_boxes);
  RUN(every_instruction_set_gives_the_same_bytes_within_its_buffers);
  return 0;
}
