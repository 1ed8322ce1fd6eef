/* Graphs made from operations. */
#include "support.h"

static npu_builder* builder;

static void start_afresh(void) {
  npu_builder_release(builder);
  CHECK_OK(npu_builder_create(&builder));
}

/* Reads a tensor's line in the block's list. The shape is valid until the next call. */
static npu_descriptor listed(const char* name) {
  static int64_t shape[4];
  const bytes list = read_file(FIXTURE("block/tensors.txt"));
  char* rest = NULL;
  const char* word = strtok_r(list.data, " ", &rest);
  while (strcmp(word, name) != 0) {
    strtok_r(NULL, "\n", &rest);
    word = strtok_r(NULL, " ", &rest);
  }
  npu_descriptor descriptor = {.struct_size = sizeof descriptor, .name = name, .shape = shape};
  CHECK_OK(npu_type_from_name(strtok_r(NULL, " ", &rest), &descriptor.type));
  do shape[descriptor.rank++] = strtoll(rest, &rest, 10);
  while (*rest++ == ',');
  descriptor.scale = strtof(rest, &rest);
  descriptor.zero_point = (int32_t)strtol(rest, NULL, 10);
  free(list.data);
  return descriptor;
}

static uint32_t listed_constant(const char* layer, const char* part) {
  char name[64], path[4096];
  snprintf(name, sizeof name, "%s_%s", layer, part);
  snprintf(path, sizeof path, FIXTURE("block/%s.bin"), name);
  const npu_descriptor descriptor = listed(name);
  const bytes data = read_file(path);
  uint32_t id;
  CHECK_OK(npu_builder_constant(builder, &descriptor, data.data, data.size, &id));
  free(data.data);
  return id;
}

static uint32_t tensor(npu_descriptor descriptor) {
  uint32_t id;
  descriptor.struct_size = sizeof descriptor;
  CHECK_OK(npu_builder_tensor(builder, &descriptor, &id));
  return id;
}

static uint32_t input(npu_descriptor descriptor) {
  uint32_t id;
  descriptor.struct_size = sizeof descriptor;
  CHECK_OK(npu_builder_input(builder, &descriptor, &id));
  return id;
}

static uint32_t layer(const char* op, const char* name, uint32_t x, const char* activation) {
  const uint32_t inputs[] = {x, listed_constant(name, "weights"), listed_constant(name, "bias")};
  const uint32_t y = tensor(listed(name));
  const npu_option attributes[] = {{"padding", "same"}, {"activation", activation}};
  CHECK_OK(npu_builder_add(builder, op, inputs, 3, &y, 1, attributes, COUNT(attributes)));
  return y;
}

static npu_job* job_of_build(const char* isa, uint32_t output) {
  npu_context* context = context_with(isa, 2);
  npu_graph* graph;
  CHECK_OK(npu_builder_build(builder, context, &output, 1, NULL, 0, &graph));
  npu_job* job = new_job(graph);
  npu_graph_release(graph);
  npu_context_release(context);
  return job;
}

static void built_block_equals_the_file(void) {
  start_afresh();
  const uint32_t x = input(listed("input"));
  const uint32_t expanded = layer("conv2d", "expand", x, "relu6");
  const uint32_t filtered = layer("depthwise_conv2d", "depthwise", expanded, "relu6");
  const uint32_t terms[] = {x, layer("conv2d", "project", filtered, "none")};
  const uint32_t y = tensor(listed("output"));
  CHECK_OK(npu_builder_add(builder, "add", terms, 2, &y, 1, NULL, 0));

  npu_job* loaded = job_for(FIXTURE("block.tflite"), 1);
  check_block(loaded);
  for (size_t isa = 0; npu_isa_name(isa); isa++) {
    npu_job* built = job_of_build(npu_isa_name(isa), y);
    check_block(built);
    CHECK(output_is(built, 0, output_of(loaded, 0).data, output_of(loaded, 0).size));
    npu_job_release(built);
  }
  npu_job_release(loaded);
}

static void operator_works_out_its_result(void) {
  start_afresh();
  const int64_t shape[] = {-1, 2, 3};
  const uint32_t x = input((npu_descriptor){
      .type = NPU_TYPE_S8, .rank = 3, .shape = shape, .scale = 0.5F, .zero_point = -7});
  const uint32_t y = tensor((npu_descriptor){.name = "turned"});
  const npu_option permutation = {"permutation", "0,2,1"};
  CHECK_OK(npu_builder_add(builder, "transpose", &x, 1, &y, 1, &permutation, 1));
  npu_descriptor result = NPU_INIT(npu_descriptor);
  CHECK_OK(npu_builder_describe(builder, y, &result));
  CHECK(result.type == NPU_TYPE_S8 && result.scale == 0.5F && result.zero_point == -7);
  CHECK(same_shape(result.shape, result.rank, (int64_t[]){-1, 3, 2}, 3));

  npu_job* job = job_of_build(NULL, y);
  start_afresh(); /* The graph does not need its builder. */
  CHECK_OK(set_raw(job, 0, "abcdefABCDEF", 12));
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(output_is(job, 0, "adbecfADBECF", 12));
  npu_job_release(job);
}

static void mistake_is_reported_by_the_call_that_makes_it(void) {
  start_afresh();
  const npu_descriptor two = {.type = NPU_TYPE_F32, .rank = 1, .shape = (int64_t[]){2}};
  const npu_descriptor three = {.type = NPU_TYPE_F32, .rank = 1, .shape = (int64_t[]){3}};
  const uint32_t ids[] = {input(two), input(three)};
  const uint32_t y = tensor(two), unknown = 99;
  const npu_status invalid = NPU_INVALID_ARGUMENT;
  const npu_option stray = {"stride", "2"};
  CHECK_FAILS(invalid, npu_builder_add(builder, "add", ids, 2, &y, 1, NULL, 0), "[2]", "[3]");
  CHECK_FAILS(invalid, npu_builder_add(builder, "relu", &ids[1], 1, &y, 1, NULL, 0), "[2]", "[3]");
  CHECK_FAILS(invalid, npu_builder_add(builder, "add", ids, 1, &y, 1, NULL, 0), "add");
  CHECK_FAILS(invalid, npu_builder_add(builder, "relu", &unknown, 1, &y, 1, NULL, 0), "99");
  CHECK_FAILS(invalid, npu_builder_add(builder, "relu", &y, 1, &y, 1, NULL, 0), "");
  CHECK_FAILS(invalid, npu_builder_add(builder, "relu", ids, 1, ids, 1, NULL, 0), "");
  CHECK_FAILS(invalid, npu_builder_add(builder, "relu", ids, 1, &y, 1, &stray, 1), "stride");
  CHECK_FAILS(invalid, npu_builder_add(builder, "reshape", ids, 1, &y, 1, NULL, 0), "shape");
  CHECK(npu_builder_add(builder, "fold", ids, 1, &y, 1, NULL, 0) != NPU_OK);
  CHECK(strstr(npu_last_error(), "fold"));

  const npu_descriptor bias = listed("project_bias");
  uint32_t id;
  CHECK_FAILS(invalid, npu_builder_constant(builder, &bias, "short", 5, &id), "32", "5");
  npu_context* context = context_with(NULL, 1);
  npu_graph* graph;
  CHECK_FAILS(invalid, npu_builder_build(builder, context, &y, 1, NULL, 0, &graph), "");
  npu_context_release(context);

  CHECK_OK(npu_builder_add(builder, "relu", ids, 1, &y, 1, NULL, 0));
  CHECK_FAILS(invalid, npu_builder_add(builder, "relu", ids, 1, &y, 1, NULL, 0), "");
  npu_job* job = job_of_build(NULL, y);
  const float x[] = {-1, 2, 0}, expected[] = {0, 2};
  CHECK_OK(set_raw(job, 0, x, sizeof expected));
  CHECK_OK(set_raw(job, 1, x, sizeof x));
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(output_is(job, 0, expected, sizeof expected));
  npu_job_release(job);
}

int main(void) {
  RUN(built_block_equals_the_file);
  RUN(operator_works_out_its_result);
  RUN(mistake_is_reported_by_the_call_that_makes_it);
  npu_builder_release(builder);
}
