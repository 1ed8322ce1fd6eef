#include "declarations.h"

#include "support.h"

enum { LONGEST_NAME = 64 };

static char covered[512][LONGEST_NAME];
static size_t covered_count;

static const char* header(void) {
  static const char* text;
  if (!text) text = read_file(NPU_HEADER).data;
  return text;
}

static int name_length(const char* name) {
  return (int)strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
}

void cover(const char* name) {
  CHECK(covered_count < COUNT(covered));
  snprintf(covered[covered_count++], LONGEST_NAME, "%.*s", name_length(name), name);
}

/* The name that ends at `end`. */
static const char* name_before(const char* end) {
  while (name_length(end - 1) > 0) end--;
  return end;
}

static void check_covered(const char* start) {
  char name[LONGEST_NAME];
  snprintf(name, sizeof name, "%.*s", name_length(start), start);
  for (size_t i = 0; i < covered_count; i++) {
    if (strcmp(covered[i], name) == 0) return;
  }
  fail(__FILE__, __LINE__, name, "is in npu.h, and not in this test");
}

void check_functions_are_covered(void) {
  const char* at = strstr(header(), "\nNPU_API ");
  CHECK(at);
  for (; at; at = strstr(at + 1, "\nNPU_API ")) check_covered(name_before(strchr(at, '(')));
}

void check_sized_structs_are_covered(void) {
  const char* const opening = " {\n  size_t struct_size;";
  const char* at = strstr(header(), opening);
  CHECK(at);
  for (; at; at = strstr(at + 1, opening)) check_covered(name_before(at));
}

const char* parameters_of(const char* function) {
  char opening[LONGEST_NAME];
  const int length = snprintf(opening, sizeof opening, " %s(", function);
  const char* at = strstr(header(), opening);
  CHECK(at);
  return at + length;
}
