/* Shows a NIR file, then saves and verifies a copy: nir_inspect [FILE [COPY]] */
#define _POSIX_C_SOURCE 200809L
#include <inttypes.h>
#include <npu.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef NIR_SAMPLE
#define NIR_SAMPLE "examples/nir_sample.nir"
#endif

enum { SHOWN = 8 };

static void check(npu_status status) {
  if (status != NPU_OK) {
    fprintf(stderr, "%s\n", npu_last_error());
    exit(EXIT_FAILURE);
  }
}

/* The caller frees it. */
static char* join(const char* group, const char* name) {
  const size_t size = strlen(group) + strlen(name) + 2;
  char* path = malloc(size);
  if (!path) abort();
  snprintf(path, size, "%s/%s", group, name);
  return path;
}

static npu_nir_entry entry_at(const npu_nir* document, const char* group, const char* name) {
  char* path = join(group, name);
  npu_nir_entry entry = NPU_INIT(npu_nir_entry);
  check(npu_nir_get(document, path, &entry));
  free(path);
  return entry;
}

static const char* text_at(const npu_nir* document, const char* group, const char* name,
                           size_t index) {
  char* path = join(group, name);
  const char* text;
  check(npu_nir_text(document, path, index, &text));
  free(path);
  return text;
}

static void show_parameter(npu_nir_entry entry) {
  if (entry.kind != NPU_NIR_ARRAY) {
    puts(entry.kind == NPU_NIR_ABSENT ? "absent" : "not numbers");
    return;
  }
  printf("%s[", npu_type_name(entry.type));
  for (int axis = 0; axis < entry.rank; axis++) {
    printf("%s%" PRId64, axis > 0 ? "," : "", entry.shape[axis]);
  }
  printf("]");

  /* With a scale of 1, this turns any real type into floats. */
  npu_descriptor as_stored = NPU_INIT(npu_descriptor);
  as_stored.type = entry.type;
  as_stored.scale = 1;
  float values[SHOWN];
  const size_t count = entry.count < SHOWN ? entry.count : SHOWN;
  const size_t size = count * (size_t)npu_type_bits(entry.type) / 8;
  if (npu_dequantize(&as_stored, entry.data, size, values, count) == NPU_OK) {
    for (size_t i = 0; i < count; i++) printf(" %g", values[i]);
  }
  puts(entry.count > SHOWN ? " ..." : "");
}

static void show_graph(const npu_nir* document, const char* graph, int indent) {
  static const char* const parameters[] = {"tau", "r", "v_leak", "v_threshold", "v_reset"};
  char* nodes = join(graph, "nodes");
  for (size_t i = 0; i < entry_at(document, graph, "nodes").count; i++) {
    const char* name = text_at(document, graph, "nodes", i);
    char* node = join(nodes, name);
    const char* type = text_at(document, node, "type", 0);
    printf("%*s%s: %s\n", indent, "", name, type);
    if (strcmp(type, "NIRGraph") == 0) show_graph(document, node, indent + 2);
    for (size_t p = 0; strcmp(type, "LIF") == 0 && p < sizeof parameters / sizeof *parameters;
         p++) {
      printf("%*s%s: ", indent + 2, "", parameters[p]);
      show_parameter(entry_at(document, node, parameters[p]));
    }
    free(node);
  }
  free(nodes);
  for (size_t i = 0; i < entry_at(document, graph, "edges").count; i += 2) {
    printf("%*s%s -> %s\n", indent, "", text_at(document, graph, "edges", i),
           text_at(document, graph, "edges", i + 1));
  }
}

int main(int argc, char** argv) {
  const char* path = argc > 1 ? argv[1] : NIR_SAMPLE;
  char temporary[64];
  snprintf(temporary, sizeof temporary, "/tmp/nir-copy-%ld.nir", (long)getpid());
  const char* copy = argc > 2 ? argv[2] : temporary;

  npu_nir* document;
  check(npu_nir_read(path, NULL, 0, &document));
  const int has_version = entry_at(document, "", "version").kind != NPU_NIR_ABSENT;
  printf("%s, version %s\n", path, has_version ? text_at(document, "", "version", 0) : "absent");
  show_graph(document, "node", 0);

  npu_status status = npu_nir_write(document, copy, 0);
  if (status == NPU_INVALID_MODEL) {
    printf("Validation refused it: %s\nSaving in preservation mode.\n", npu_last_error());
    status = npu_nir_write(document, copy, NPU_NIR_PRESERVE);
  }
  check(status);

  npu_nir* saved;
  int32_t equal;
  check(npu_nir_read(copy, NULL, 0, &saved));
  check(npu_nir_equal(document, saved, &equal));
  printf(equal ? "Saved and verified %s\n" : "%s differs from the original\n", copy);
  if (copy == temporary) remove(copy);
  npu_nir_release(saved);
  npu_nir_release(document);
  return equal ? EXIT_SUCCESS : EXIT_FAILURE;
}
