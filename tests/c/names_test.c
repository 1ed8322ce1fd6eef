/* Names that are not UTF-8, or that hold control characters. */
#include <iconv.h>
#include <wchar.h>

#include "support.h"

#define ONNX FIXTURE("../noe/double.onnx")

static npu_context* context;

/* By the C library's decoder. Only a table may have line ends. */
static bool is_harmless(const char* text, bool is_table) {
  size_t left = strlen(text), room = left * sizeof(wchar_t);
  wchar_t* points = zeros(room + sizeof(wchar_t));
  char *from = (char*)text, *to = (char*)points;
  iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
  bool harmless = iconv(decoder, &from, &left, &to, &room) == 0;
  iconv_close(decoder);
  for (const wchar_t* point = points; *point; point++) {
    const bool is_control = *point < 0x20 || (*point >= 0x7f && *point <= 0x9f);
    harmless &= *point <= 0x10ffff && (!is_control || (is_table && *point == '\n'));
  }
  free(points);
  return harmless;
}

/* The file, with each `name` overwritten by as many bytes of `replacement`. */
static bytes renamed(bytes file, const char* name, const char* replacement) {
  char* at = memmem(file.data, file.size, name, strlen(name));
  CHECK(at);
  for (; at; at = memmem(file.data, file.size, name, strlen(name))) {
    memcpy(at, replacement, strlen(name));
  }
  return file;
}

static npu_graph* loaded(bytes model, const npu_option* options, size_t count) {
  npu_graph* graph;
  CHECK_OK(npu_graph_load_memory(context, model.data, model.size, options, count, &graph));
  return graph;
}

/* The first input and output have these names, which find them and are all that reports show. */
static void check_names(npu_graph* graph, const char* input, const char* output) {
  npu_descriptor port = NPU_INIT(npu_descriptor);
  size_t index = 1;
  CHECK_OK(npu_graph_input(graph, 0, &port));
  CHECK_OK(npu_graph_find_input(graph, input, &index));
  CHECK(strcmp(port.name, input) == 0 && index == 0);
  index = 1;
  CHECK_OK(npu_graph_output(graph, 0, &port));
  CHECK_OK(npu_graph_find_output(graph, output, &index));
  CHECK(strcmp(port.name, output) == 0 && index == 0);
  CHECK_FAILS(NPU_INVALID_INPUT, npu_graph_find_input(graph, "\xff\n", &index), "\\xff\\x0a",
              input);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_graph_find_output(graph, "", &index), output);

  npu_graph_info info = NPU_INIT(npu_graph_info);
  npu_placement placement = NPU_INIT(npu_placement);
  CHECK_OK(npu_graph_describe(graph, &info));
  for (index = 0; index < info.placement_count; index++) {
    CHECK_OK(npu_graph_placement(graph, index, &placement));
    CHECK(is_harmless(placement.name, false));
  }

  npu_report* report;
  npu_report_info plan = NPU_INIT(npu_report_info);
  npu_step step = NPU_INIT(npu_step);
  CHECK_OK(npu_graph_plan(graph, NULL, 0, &report));
  CHECK_OK(npu_report_describe(report, &plan));
  size_t lines = 0;
  for (const char* at = plan.text; *at; at++) lines += *at == '\n';
  CHECK(is_harmless(plan.text, true) && lines == plan.step_count + 2);
  for (index = 0; index < plan.step_count; index++) {
    CHECK_OK(npu_report_step(report, index, &step));
    CHECK(is_harmless(step.name, false));
  }
  npu_report_release(report);
  npu_graph_release(graph);
}

static const char* as_named(npu_builder* builder, const char* name) {
  npu_descriptor tensor = {sizeof tensor, .name = name};
  uint32_t id;
  CHECK_OK(npu_builder_tensor(builder, &tensor, &id));
  CHECK_OK(npu_builder_describe(builder, id, &tensor));
  return tensor.name;
}

static void only_what_is_unsafe_is_spelt_out(void) {
  const char* const same[] = {"größe", "入力/0:1", "\xf0\x9f\x91\x8d", "a\\x41 \"b\"", "\xc2\xa0"};
  const char* const spelt[][2] = {
      {"a\x1b[2J\r\n\t\x7f", "a\\x1b[2J\\x0d\\x0a\\x09\\x7f"},
      {"gr\xf6\xdf", "gr\\xf6\\xdf"},                                   /* Latin-1 */
      {"\xc2\x9b", "\\xc2\\x9b"},                                       /* a control beyond ASCII */
      {"\xe2\x80\xa8", "\\xe2\\x80\\xa8"},                              /* a line separator */
      {"\xe2\x80\xae-\xe2\x80\xac", "\\xe2\\x80\\xae-\\xe2\\x80\\xac"}, /* reversed text */
      {"\xc0\xaf", "\\xc0\\xaf"},                                       /* overlong */
      {"\xed\xa0\x80", "\\xed\\xa0\\x80"},                              /* a surrogate */
      {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},                     /* past Unicode */
      {"\xe5\x85ö\xe5\x85", "\\xe5\\x85ö\\xe5\\x85"},                   /* cut short */
  };
  npu_builder* builder;
  CHECK_OK(npu_builder_create(&builder));
  for (size_t i = 0; i < COUNT(same); i++) CHECK(strcmp(as_named(builder, same[i]), same[i]) == 0);
  for (size_t i = 0; i < COUNT(spelt); i++) {
    CHECK(strcmp(as_named(builder, spelt[i][0]), spelt[i][1]) == 0);
  }
  npu_builder_release(builder);
}

static void any_bytes_become_harmless_and_lose_nothing(void) {
  npu_builder* builder;
  CHECK_OK(npu_builder_create(&builder));
  unsigned seed = 1;
  for (int round = 0; round < 2000; round++) {
    /* Mostly continuation bytes, so that many sequences are whole. */
    char name[7] = {0}, restored[7] = {0};
    for (size_t i = 0; i + 1 < sizeof name; i++) {
      name[i] = (char)(rand_r(&seed) % 2 ? 0x80 + rand_r(&seed) % 64 : 1 + rand_r(&seed) % 255);
      if (name[i] == '\\') name[i] = '/';
    }
    const char* spelt = as_named(builder, name);
    CHECK(is_harmless(spelt, false));
    for (size_t i = 0; *spelt; i++, spelt += *spelt == '\\' ? 4 : 1) {
      CHECK(i + 1 < sizeof restored);
      restored[i] = *spelt;
      if (*spelt == '\\') restored[i] = (char)strtol((char[]){spelt[2], spelt[3], 0}, NULL, 16);
    }
    CHECK(strcmp(restored, name) == 0);
  }
  npu_builder_release(builder);
}

static void onnx_tensors_are_chosen_as_spelt(void) {
  const bytes model =
      renamed(renamed(read_file(ONNX), "image", "i\0\xff\n="), "scores", "\x1b[2Jö");
  const char *input = "i\\x00\\xff\\x0a=", *output = "\\x1b[2Jö";
  check_names(loaded(model, NULL, 0), input, output);

  const npu_option options[] = {{"shapes", "i\\x00\\xff\\x0a==5,3,2,2"}, {"outputs", output}};
  npu_graph* graph = loaded(model, options, COUNT(options));
  npu_descriptor scores = NPU_INIT(npu_descriptor);
  CHECK_OK(npu_graph_output(graph, 0, &scores));
  CHECK(same_shape(scores.shape, scores.rank, (const int64_t[]){5, 12}, 2));
  check_names(graph, input, output);
  free(model.data);
}

static void tflite_signatures_and_states_are_chosen_as_spelt(void) {
  bytes model = renamed(read_file(FIXTURE("signatures.tflite")), "combine", "comb\xff\r\n");
  model = renamed(model, "difference", "differen\x9b\a");
  const npu_option signature = {"signature", "comb\\xff\\x0d\\x0a"};
  npu_graph* graph = loaded(model, &signature, 1);
  npu_graph_info info = NPU_INIT(npu_graph_info);
  CHECK_OK(npu_graph_describe(graph, &info));
  CHECK(strcmp(info.signature, signature.value) == 0);
  CHECK(strcmp(info.signatures[1], signature.value) == 0);
  check_names(graph, "a", "differen\\x9b\\x07");
  free(model.data);

  model = renamed(read_file(FIXTURE("state_pair.tflite")), "state_", "stat\xfe\b");
  const npu_option state = {"state", "stat\\xfe\\x08in=stat\\xfe\\x08out"};
  graph = loaded(model, &state, 1);
  CHECK_OK(npu_graph_check_input_count(graph, 1));
  check_names(graph, "x", "y");
  free(model.data);
}

static void operators_are_spelt_in_refusals_and_outlines(void) {
  const bytes model =
      renamed(read_file(FIXTURE("unsupported.tflite")), "MysteryOp", "Myst\xff\x1b[0m");
  const char* spelt = "Myst\\xff\\x1b[0m";
  npu_graph* graph;
  CHECK_FAILS(NPU_UNSUPPORTED,
              npu_graph_load_memory(context, model.data, model.size, NULL, 0, &graph), spelt);
  CHECK(is_harmless(npu_last_error(), false));

  npu_outline* outline;
  npu_operator row = NPU_INIT(npu_operator);
  CHECK_OK(npu_outline_read_memory(context, model.data, model.size, NULL, 0, &outline));
  int matches = 0;
  for (size_t i = 0; npu_outline_operator(outline, i, &row) == NPU_OK; i++) {
    matches += strcmp(row.op, spelt) == 0;
  }
  CHECK(matches == 1);
  npu_outline_release(outline);
  free(model.data);

  const bytes onnx = renamed(read_file(ONNX), "Relu", "R\xff\n\0");
  CHECK_FAILS(NPU_UNSUPPORTED,
              npu_graph_load_memory(context, onnx.data, onnx.size, NULL, 0, &graph),
              "R\\xff\\x0a\\x00");
  free(onnx.data);
}

static void a_nir_document_keeps_its_bytes_and_its_graph_does_not(void) {
  npu_nir* document = counting_network("in\xff", "cell\n", "out\x1b");
  const char* name;
  CHECK_OK(npu_nir_text(document, "node/nodes", 0, &name));
  CHECK(strcmp(name, "cell\n") == 0);

  npu_graph* graph;
  CHECK_OK(npu_nir_build(document, context, NULL, 0, &graph));
  check_names(graph, "in\\xff", "out\\x1b");
  const npu_option voltage = {"outputs", "cell\\x0a:v"};
  CHECK_OK(npu_nir_build(document, context, &voltage, 1, &graph));
  check_names(graph, "in\\xff", voltage.value);
  npu_nir_release(document);
}

static void labels_and_the_callers_own_text_are_spelt_too(void) {
  const char text[] = "c\x1b[1mat\nBär\n";
  const npu_option labels_only = {"labels_only", "true"};
  npu_metadata* metadata;
  npu_metadata_info info = NPU_INIT(npu_metadata_info);
  CHECK_OK(npu_metadata_read_memory(text, strlen(text), &labels_only, 1, &metadata));
  CHECK_OK(npu_metadata_describe(metadata, &info));
  CHECK(strcmp(info.labels[0], "c\\x1b[1mat") == 0 && strcmp(info.labels[1], "Bär") == 0);
  npu_metadata_release(metadata);

  npu_graph* graph;
  CHECK_FAILS(NPU_IO, npu_graph_load(context, "no\xff\nfile", NULL, 0, &graph), "no\\xff\\x0afile");
}

int main(void) {
  context = context_with(NULL, 1);
  RUN(only_what_is_unsafe_is_spelt_out);
  RUN(any_bytes_become_harmless_and_lose_nothing);
  RUN(onnx_tensors_are_chosen_as_spelt);
  RUN(tflite_signatures_and_states_are_chosen_as_spelt);
  RUN(operators_are_spelt_in_refusals_and_outlines);
  RUN(labels_and_the_callers_own_text_are_spelt_too);
  RUN(a_nir_document_keeps_its_bytes_and_its_graph_does_not);
  npu_context_release(context);
}
