/* Classifies 8x8 images of digits: classify digits.tflite digits/3.pgm ... */
#include <npu.h>
#include <stdio.h>
#include <stdlib.h>

enum { PIXELS = 8 * 8, DIGITS = 10 };

static void check(npu_status status) {
  if (status != NPU_OK) {
    fprintf(stderr, "%s\n", npu_last_error());
    exit(EXIT_FAILURE);
  }
}

/* A binary PGM file ends with its pixels. */
static void read_image(const char* path, float image[PIXELS]) {
  unsigned char pixels[PIXELS];
  FILE* file = fopen(path, "rb");
  if (!file || fseek(file, -PIXELS, SEEK_END) != 0 || fread(pixels, PIXELS, 1, file) != 1) {
    perror(path);
    exit(EXIT_FAILURE);
  }
  fclose(file);
  for (int i = 0; i < PIXELS; i++) image[i] = (float)pixels[i] / 255;
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: classify MODEL IMAGE...\n");
    return EXIT_FAILURE;
  }
  npu_context* context;
  npu_graph* graph;
  npu_job* job;
  check(npu_context_create(NULL, 0, &context));
  check(npu_graph_load(context, argv[1], NULL, 0, &graph));
  check(npu_job_create(graph, &job));
  /* The model is int8. With this option the job takes and gives real values. */
  check(npu_job_set_option(job, "quantize", "true"));

  for (int i = 2; i < argc; i++) {
    float image[PIXELS];
    read_image(argv[i], image);
    npu_tensor input = NPU_INIT(npu_tensor);
    input.data = image;
    input.size = sizeof image;
    npu_tensor output = NPU_INIT(npu_tensor);
    check(npu_job_set_input(job, 0, &input));
    check(npu_job_run(job, NPU_NO_TIMEOUT));
    check(npu_job_get_output(job, 0, &output));

    const float* scores = output.data;
    int best = 0;
    for (int digit = 1; digit < DIGITS; digit++) {
      if (scores[digit] > scores[best]) best = digit;
    }
    printf("%s: %d (%.1f%%)\n", argv[i], best, 100 * scores[best]);
  }

  npu_job_release(job);
  npu_graph_release(graph);
  npu_context_release(context);
  return EXIT_SUCCESS;
}
