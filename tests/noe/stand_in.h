#ifndef NPU_TESTS_NOE_STAND_IN_H
#define NPU_TESTS_NOE_STAND_IN_H

#include <stdbool.h>
#include <stdint.h>

enum { MOST_TENSORS = 4, MOST_DIMENSIONS = 8, INPUT = 0, OUTPUT = 1, OUTPUT_SHAPE = 7 };

typedef struct descriptor {
  uint32_t id;
  uint32_t size;
  float scale;
  int32_t zero_point;
  uint32_t data_type;
} descriptor;

typedef struct tensor {
  descriptor described;
  char name[64];
  int32_t shape[MOST_DIMENSIONS];
  uint32_t rank;
} tensor;

typedef struct graph {
  uint32_t count[2];
  tensor tensors[2][MOST_TENSORS];
  bool is_dynamic;
  char weights[64];
} graph;

void read_graph(const char* path, graph* out);
uint32_t element_size(const descriptor* tensor);
void compute(const graph* graph, void* const* inputs, void* const* outputs);

__attribute__((format(printf, 1, 2))) void note(const char* format, ...);
void expect(bool holds, const char* rule);
bool has_file(const char* name);
/* Removes the file, and says whether it was there. */
bool take_file(const char* name);
/* 0 if there is no such file. */
uint32_t number_in(const char* name);

#endif
