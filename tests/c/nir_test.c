/* NIR documents, and running them. Only the last test needs a build with HDF5. */
#include <math.h>
#include <unistd.h>

#include "support.h"

static npu_nir* counters(void) { return counting_network("Input", "IF", "Output"); }

static npu_nir_entry entry_at(const npu_nir* document, const char* path) {
  npu_nir_entry entry = NPU_INIT(npu_nir_entry);
  CHECK_OK(npu_nir_get(document, path, &entry));
  return entry;
}

static bool text_is(const npu_nir* document, const char* path, size_t index, const char* expected) {
  const char* text;
  CHECK_OK(npu_nir_text(document, path, index, &text));
  return strcmp(text, expected) == 0;
}

static bool are_equal(const npu_nir* a, const npu_nir* b) {
  int32_t equal;
  CHECK_OK(npu_nir_equal(a, b, &equal));
  return equal != 0;
}

static void a_tree_is_built_inspected_and_compared(void) {
  npu_nir* document = counters();
  const npu_nir_entry nodes = entry_at(document, "node/nodes");
  CHECK(nodes.kind == NPU_NIR_GROUP && nodes.count == 3);
  CHECK(text_is(document, "node/nodes", 0, "IF") && text_is(document, "node/nodes", 2, "Output"));
  const npu_nir_entry edges = entry_at(document, "node/edges");
  CHECK(edges.kind == NPU_NIR_STRINGS && edges.count == 4 && edges.rank == 2);
  CHECK(text_is(document, "node/edges", 3, "Output"));
  const npu_nir_entry threshold = entry_at(document, "node/nodes/IF/v_threshold");
  CHECK(threshold.type == NPU_TYPE_F32 && threshold.rank == 0 && threshold.size == 4);
  CHECK(*(const float*)threshold.data == 2.5F);
  CHECK(entry_at(document, "node/nodes/IF/v_reset").kind == NPU_NIR_ABSENT);
  CHECK(entry_at(document, "node/type/deeper").kind == NPU_NIR_ABSENT);

  npu_nir* other = counters();
  set_float(document, "node", "extra", NAN);
  CHECK(!are_equal(document, other));
  set_float(other, "node", "extra", NAN);
  CHECK(are_equal(document, other));
  CHECK_OK(npu_nir_remove(other, "node", "extra"));
  CHECK(entry_at(other, "node/extra").kind == NPU_NIR_ABSENT);
  npu_nir_release(other);
  npu_nir_release(document);
}

static void a_bad_call_changes_nothing(void) {
  npu_nir* document = counters();
  const char* text = NULL;
  const int64_t ones[33] = {1};
  npu_tensor array = typed(NPU_TYPE_BF16, 0, NULL, ones);
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_nir_set_array(document, "node", "type", &array), "bf16");
  array.type = NPU_TYPE_F32;
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_nir_set_array(document, "node", "x", &array), "2 bytes");
  array.rank = COUNT(ones);
  array.shape = ones;
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_nir_set_array(document, "node", "x", &array), "32");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_nir_set_group(document, "node", "a/b"), "\"a/b\"");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_nir_set_group(document, "node/type", "a"), "no group");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_nir_set_group(document, NULL, "a"), "null");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_nir_set_group(NULL, "", "a"), "null");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_nir_set_strings(document, "", "a", &text, NULL, 0), "null");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_nir_text(document, "node/edges", 4, &text), "no text 4");
  CHECK_FAILS(NPU_INVALID_ARGUMENT, npu_nir_remove(document, "node", "x"), "no member");
  CHECK_FAILS(NPU_UNSUPPORTED, npu_nir_write(document, "", 2), "flags");
  npu_nir* fresh = counters();
  CHECK(are_equal(document, fresh));
  npu_nir_release(fresh);
  npu_nir_release(document);
  npu_nir_release(NULL);
}

static void check_counts(npu_graph* graph) {
  npu_job* job = new_job(graph);
  npu_graph_release(graph);
  const uint8_t spikes[] = {1, 0, 1, 1};
  const int64_t unbatched[] = {2, 2}, batched[] = {2, 1, 2};
  const npu_tensor first = typed(NPU_TYPE_PRED, 2, unbatched, spikes);
  CHECK_OK(npu_job_set_input(job, 0, &first));
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(output_is(job, 0, (float[]){0, 0, 0, 0}, 16));
  CHECK(same_shape(output_of(job, 0).shape, output_of(job, 0).rank, unbatched, 2));

  const npu_tensor second = typed(NPU_TYPE_U8, 3, batched, spikes);
  CHECK_OK(npu_job_bind_input(job, 0, &second));
  CHECK_OK(npu_job_run(job, NPU_NO_TIMEOUT));
  CHECK(output_is(job, 0, (float[]){1, 0, 0, 0}, 16));
  CHECK(same_shape(output_of(job, 0).shape, output_of(job, 0).rank, batched, 3));
  CHECK_FAILS(NPU_INVALID_INPUT, set_raw(job, 0, spikes, sizeof spikes), "no shape");
  npu_job_release(job);
}

static void a_document_runs_and_a_job_carries_its_state(void) {
  npu_nir* document = counters();
  npu_context* context = context_with(NULL, 1);
  npu_graph* graph;
  CHECK_OK(npu_nir_build(document, context, NULL, 0, &graph));
  npu_nir_release(document);
  npu_context_release(context);
  check_counts(graph);
}

static void files_round_trip_or_the_build_says_that_it_lacks_hdf5(void) {
  char path[64];
  snprintf(path, sizeof path, "nir_test_%ld.nir", (long)getpid());
  npu_nir* document = counters();
  npu_nir* copy;
#ifdef NPU_HAS_HDF5
  CHECK_OK(npu_nir_write(document, path, 0));
  check_counts(load_with(path, 1, "dt", "0.001"));

  CHECK_OK(npu_nir_remove(document, "node/nodes", "IF"));
  CHECK_FAILS(NPU_INVALID_MODEL, npu_nir_write(document, path, 0), "\"IF\" is missing");
  CHECK_OK(npu_nir_write(document, path, NPU_NIR_PRESERVE));
  const npu_option few = {"node_limit", "2"};
  CHECK_FAILS(NPU_LIMIT, npu_nir_read(path, &few, 1, &copy), path, "node_limit");
  const bytes file = read_file(path);
  CHECK_OK(npu_nir_read_memory(file.data, file.size, NULL, 0, &copy));
  free(file.data);
  CHECK(are_equal(document, copy));
  npu_nir_release(copy);
  CHECK(remove(path) == 0);
#else
  CHECK_FAILS(NPU_UNSUPPORTED, npu_nir_write(document, path, 0), "HDF5");
  CHECK_FAILS(NPU_UNSUPPORTED, npu_nir_read_memory("\x89HDF\r\n\x1a\n", 8, NULL, 0, &copy), "HDF5");
#endif
  npu_nir_release(document);
}

int main(void) {
  RUN(a_tree_is_built_inspected_and_compared);
  RUN(a_bad_call_changes_nothing);
  RUN(a_document_runs_and_a_job_carries_its_state);
  RUN(files_round_trip_or_the_build_says_that_it_lacks_hdf5);
  return EXIT_SUCCESS;
}
