/* The folder through which a test steers the stand-in, and sees how it was called. */
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "stand_in.h"

static const char* in_folder(const char* name, char* path) {
  const char* folder = getenv("NOE_STAND_IN_FOLDER");
  if (!folder) abort();
  snprintf(path, PATH_MAX, "%s/%s", folder, name);
  return path;
}

void note(const char* format, ...) {
  char path[PATH_MAX];
  const int log = open(in_folder("calls", path), O_WRONLY | O_APPEND);
  if (log < 0) return;
  FILE* calls = fdopen(log, "a");
  va_list values;
  va_start(values, format);
  vfprintf(calls, format, values);
  va_end(values);
  fputc('\n', calls);
  fclose(calls);
}

void expect(bool holds, const char* rule) {
  if (holds) return;
  note("misuse: %s", rule);
  abort();
}

bool has_file(const char* name) {
  char path[PATH_MAX];
  return access(in_folder(name, path), F_OK) == 0;
}

bool take_file(const char* name) {
  char path[PATH_MAX];
  return unlink(in_folder(name, path)) == 0;
}

uint32_t number_in(const char* name) {
  char path[PATH_MAX], text[16] = "";
  FILE* file = fopen(in_folder(name, path), "r");
  if (!file) return 0;
  if (!fgets(text, sizeof text, file)) text[0] = 0;
  fclose(file);
  return (uint32_t)strtoul(text, NULL, 16);
}
