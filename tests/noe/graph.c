/* The stand-in's file format and arithmetic. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

enum { S8 = 3, S16 = 5, S32 = 7, F32 = 11 };

static void read_tensor(char* line, graph* out) {
  const int side = strncmp(line, "input ", 6) == 0 ? INPUT : OUTPUT;
  expect(out->count[side] < MOST_TENSORS, "the file has too many tensors");
  tensor* next = &out->tensors[side][out->count[side]++];
  char* rest = strchr(line, ' ');
  next->described.id = strtoul(rest, &rest, 0);
  next->described.data_type = strtoul(rest, &rest, 0);
  next->described.size = strtoul(rest, &rest, 0);
  next->described.scale = strtof(rest, &rest);
  next->described.zero_point = (int32_t)strtol(rest, &rest, 0);
  const char* word = strtok_r(rest, " ", &rest);
  if (!word) return;
  snprintf(next->name, sizeof next->name, "%s", word);
  while (next->rank < MOST_DIMENSIONS && (word = strtok_r(NULL, " ", &rest))) {
    next->shape[next->rank++] = (int32_t)strtol(word, NULL, 10);
  }
}

void read_graph(const char* path, graph* out) {
  char bytes[4096] = "";
  FILE* file = fopen(path, "rb");
  expect(file != NULL, "the file must be there");
  const size_t size = fread(bytes, 1, sizeof bytes - 1, file);
  fclose(file);
  char* start = memmem(bytes, size, "\177ELF", 4);
  expect(start != NULL && start - bytes >= 4, "the file must hold a graph");
  uint32_t length;
  memcpy(&length, start - 4, sizeof length);
  expect(length <= size - (start - bytes), "the file must be whole");
  start[length] = 0;
  memset(out, 0, sizeof *out);
  char* rest = NULL;
  for (char* line = strtok_r(start + 4, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
    if (strcmp(line, "dynamic") == 0) {
      out->is_dynamic = true;
    } else if (sscanf(line, "weights %63s", out->weights) != 1) {
      read_tensor(line, out);
    }
  }
}

uint32_t element_size(const descriptor* tensor) {
  const uint32_t type = tensor->data_type;
  return type == S32 || type == F32 ? 4 : type == S16 ? 2 : 1;
}

static uint32_t element_count(const descriptor* tensor) {
  return tensor->size / element_size(tensor);
}

static double real_at(const descriptor* tensor, const void* data, uint32_t index) {
  const uint32_t type = tensor->data_type;
  if (type == F32) return ((const float*)data)[index];
  const double stored = type == S8    ? ((const int8_t*)data)[index]
                        : type == S16 ? ((const int16_t*)data)[index]
                        : type == S32 ? ((const int32_t*)data)[index]
                                      : ((const uint8_t*)data)[index];
  return (stored + tensor->zero_point) / tensor->scale;
}

static double within(double value, double low, double high) { return fmin(fmax(value, low), high); }

static void store_real(const descriptor* tensor, void* data, uint32_t index, double real) {
  const double steps = nearbyint(real * tensor->scale - tensor->zero_point);
  switch (tensor->data_type) {
    case F32:
      ((float*)data)[index] = (float)real;
      break;
    case S8:
      ((int8_t*)data)[index] = (int8_t)within(steps, INT8_MIN, INT8_MAX);
      break;
    case S16:
      ((int16_t*)data)[index] = (int16_t)within(steps, INT16_MIN, INT16_MAX);
      break;
    case S32:
      ((int32_t*)data)[index] = (int32_t)within(steps, INT32_MIN, INT32_MAX);
      break;
    default:
      ((uint8_t*)data)[index] = (uint8_t)within(steps, 0, UINT8_MAX);
  }
}

void compute(const graph* graph, void* const* inputs, void* const* outputs) {
  for (uint32_t k = 0; k < graph->count[OUTPUT]; k++) {
    const descriptor* output = &graph->tensors[OUTPUT][k].described;
    for (uint32_t i = 0; i < element_count(output); i++) {
      double sum = 0;
      for (uint32_t j = 0; j < graph->count[INPUT]; j++) {
        const descriptor* input = &graph->tensors[INPUT][j].described;
        sum += real_at(input, inputs[j], i % element_count(input));
      }
      store_real(output, outputs[k], i, fmax(0, (k + 2) * sum));
    }
  }
}
