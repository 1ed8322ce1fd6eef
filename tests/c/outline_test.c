/* Describing a model without compiling it. */
#include "support.h"

static npu_outline* outline_of(const char* path, const npu_option* option) {
  npu_context* context = context_with(NULL, 1);
  npu_outline* outline = NULL;
  CHECK_OK(npu_outline_read(context, path, option, option ? 1 : 0, &outline));
  npu_context_release(context);
  return outline;
}

static void a_model_that_cannot_run(void) {
  npu_outline* outline = outline_of(FIXTURE("unsupported.tflite"), NULL);
  npu_outline_info info = NPU_INIT(npu_outline_info);
  CHECK_OK(npu_outline_describe(outline, &info));
  CHECK(info.input_count == 1 && info.output_count == 1);

  npu_descriptor port = NPU_INIT(npu_descriptor);
  CHECK_OK(npu_outline_input(outline, 0, &port));
  CHECK(strcmp(port.name, "x") == 0 && port.type == NPU_TYPE_F32 && port.size == 16);
  CHECK_OK(npu_outline_output(outline, 0, &port));
  CHECK(strcmp(port.name, "y") == 0 && port.type == NPU_TYPE_F32 && port.size == 16);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_outline_input(outline, 1, &port), "no input 1");

  int mysteries = 0;
  npu_operator row = NPU_INIT(npu_operator);
  for (size_t index = 0; index < info.operator_count; ++index) {
    CHECK_OK(npu_outline_operator(outline, index, &row));
    mysteries += strcmp(row.op, "MysteryOp") == 0;
  }
  CHECK(mysteries == 1);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_outline_operator(outline, info.operator_count, &row),
              "no operator");
  npu_outline_release(outline);
}

static void signatures(void) {
  const npu_option combine = {"signature", "combine"};
  npu_outline* outline = outline_of(FIXTURE("signatures.tflite"), &combine);
  npu_outline_info info = NPU_INIT(npu_outline_info);
  CHECK_OK(npu_outline_describe(outline, &info));
  CHECK(strcmp(info.signature, "combine") == 0 && info.input_count == 2);
  CHECK(info.signature_count == 2 && strcmp(info.signatures[0], "affine") == 0);
  npu_outline_release(outline);
}

static void refusals(void) {
  npu_context* context = context_with(NULL, 1);
  npu_outline* outline = NULL;
  CHECK_FAILS(NPU_IO, npu_outline_read(context, FIXTURE("absent"), NULL, 0, &outline), "absent");
  CHECK_FAILS(NPU_INVALID_MODEL, npu_outline_read(context, FIXTURE("README.md"), NULL, 0, &outline),
              "README.md");
  CHECK_FAILS(NPU_UNSUPPORTED,
              npu_outline_read(context, FIXTURE("../noe/double.cix"), NULL, 0, &outline), "libnoe");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_outline_read(context, NULL, NULL, 0, &outline), "path");
  CHECK(outline == NULL);
  npu_outline_release(NULL);
  npu_context_release(context);
}

int main(void) {
  RUN(a_model_that_cannot_run);
  RUN(signatures);
  RUN(refusals);
  return 0;
}
