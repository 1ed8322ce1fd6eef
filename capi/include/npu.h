/* npu: an inference runtime for edge boards. This header is the whole C ABI, in C99 and C++11.
 * These rules hold for every call. Each section adds who owns its results and which threads may
 * call it.
 *
 * Errors     A fallible call returns npu_status. On failure it writes no result, leaves every
 *            handle usable, and npu_last_error() says why. Nothing aborts, and nothing prints
 *            unless $NPU_LOG asks.
 * Pointers   NULL is NPU_INVALID_ARGUMENT, except for an empty array and where a call allows it.
 *            The library keeps no pointer of the caller's past a call, except in npu_job_bind_*
 *            and callbacks. Strings and arrays that it gives out stay its own: do not free them.
 * Handles    The caller owns each handle that a call gives out, and releases it once, on any
 *            thread, when no other call is using it. A child keeps its parent alive, so the order
 *            does not matter. Releasing NULL does nothing.
 * Threads    Any thread may make any call, though not from a signal handler. Several calls read
 *            the environment, so setenv must not run beside any.
 * Structs    Set struct_size to sizeof the struct and zero the rest, as NPU_INIT does. The library
 *            reads and writes no further than struct_size, and zero means the default. A later
 *            release may append members, or give a meaning to one named `reserved`.
 * Text       Names, labels, reasons and messages from the library are UTF-8 with no control
 *            characters. Any other byte of a model's name is spelt \xNN, and calls and options take
 *            the name as so spelt. Only npu_nir_text gives text as a file has it.
 */
#ifndef NPU_H
#define NPU_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define NPU_API __attribute__((visibility("default")))
#else
#define NPU_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define NPU_VERSION_MAJOR 0
#define NPU_VERSION_MINOR 2
#define NPU_VERSION_PATCH 0

/* npu_descriptor input = NPU_INIT(npu_descriptor); */
#ifdef __cplusplus
#define NPU_INIT(type)                    \
  ([] {                                   \
    type npu_value{};                     \
    npu_value.struct_size = sizeof(type); \
    return npu_value;                     \
  }())
#else
#define NPU_INIT(type) \
  { .struct_size = sizeof(type) }
#endif

/* The version of the library that is loaded, as "major.minor.patch". It is static. */
NPU_API const char* npu_version(void);

/* ---- Errors ---- */

/* Each thread has a last error of its own, which a call that succeeds leaves as it is. */

typedef int32_t npu_status;
enum {
  NPU_OK = 0,
  NPU_INVALID_ARGUMENT = 1, /* a null pointer, a bad index or option, a call out of order */
  NPU_INVALID_INPUT = 2,    /* tensors that the graph does not take */
  NPU_INVALID_MODEL = 3,    /* a damaged or foreign file, or a graph that contradicts itself */
  NPU_UNSUPPORTED = 4,      /* well formed, but beyond this library or this CPU */
  NPU_IO = 5,
  NPU_DEVICE = 6,
  NPU_TIMEOUT = 7,
  NPU_CANCELLED = 8,
  NPU_LIMIT = 9, /* out of memory, a full queue, or past a stated limit */
  NPU_INTERNAL = 10
};

/* The words that open a message of this kind, such as "invalid input". Static, never NULL. */
NPU_API const char* npu_status_name(npu_status status);

/* The message of this thread's last failed call, or "". Valid until its next failed call. */
NPU_API const char* npu_last_error(void);

/* The errno behind this thread's last failed call, or 0 if the system was not the cause. */
NPU_API int32_t npu_last_errno(void);

/* ---- Tensors ---- */

/* These calls keep no state, so any number of threads may make them at once. */

typedef int32_t npu_type;
enum {
  NPU_TYPE_UNSPECIFIED = 0,
  NPU_TYPE_PRED = 1, /* one byte, 0 or 1 */
  NPU_TYPE_S2 = 2,   /* types narrower than a byte are packed, the first element lowest */
  NPU_TYPE_S4 = 3,
  NPU_TYPE_S8 = 4,
  NPU_TYPE_S16 = 5,
  NPU_TYPE_S32 = 6,
  NPU_TYPE_S64 = 7,
  NPU_TYPE_U2 = 8,
  NPU_TYPE_U4 = 9,
  NPU_TYPE_U8 = 10,
  NPU_TYPE_U16 = 11,
  NPU_TYPE_U32 = 12,
  NPU_TYPE_U64 = 13,
  NPU_TYPE_F8E5M2 = 14,
  NPU_TYPE_F8E4M3FN = 15,
  NPU_TYPE_F16 = 16,
  NPU_TYPE_BF16 = 17,
  NPU_TYPE_F32 = 18,
  NPU_TYPE_F64 = 19,
  NPU_TYPE_C64 = 20,
  NPU_TYPE_C128 = 21,
  NPU_TYPE_TOKEN = 22 /* has no data */
};

/* The short name, such as "u8"; static. Types are numbered from 1 without gaps; past them, NULL. */
NPU_API const char* npu_type_name(npu_type type);
NPU_API npu_status npu_type_from_name(const char* name, npu_type* out_type);
/* The bits in one element; 0 for a token or an unknown type. */
NPU_API int32_t npu_type_bits(npu_type type);
/* The bytes in a tensor of this type and shape; 0 if a dimension is dynamic. */
NPU_API npu_status npu_type_byte_size(npu_type type, const int64_t* shape, int32_t rank,
                                      size_t* out_size);

/* Row-major data in the machine's byte order. With no type it is raw bytes, and has no shape. */
typedef struct npu_tensor {
  size_t struct_size;
  const void* data;
  size_t size; /* in bytes */
  npu_type type;
  int32_t rank;
  const int64_t* shape;
} npu_tensor;

enum {
  /* Of a .cix: the raw pair is libnoe's, and means real = (q + raw_zero_point) / raw_scale. */
  NPU_DESCRIPTOR_HAS_RAW = 1,
  /* Of a NIR graph: an input also takes pred, integers, or no batch. */
  NPU_DESCRIPTOR_SPIKE_TRAIN = 2,
  /* Some of an output's sizes are only what the file declares, and a run may give others. */
  NPU_DESCRIPTOR_UNPROVEN_SHAPE = 4
};

/* What a tensor holds: real = (q - zero_point) * scale. One that is not quantized has scale 1 and
 * zero point 0. One quantized along an axis has scale 0, and axis_count pairs instead.
 * Its pointers belong to the graph, outline or builder that filled it in. */
typedef struct npu_descriptor {
  size_t struct_size;
  const char* name; /* as the model spells it */
  uint32_t id;      /* the tensor's number in its graph */
  npu_type type;
  int32_t rank;         /* -1 if unknown */
  npu_type real_type;   /* the type that a job with the option "quantize" takes or gives instead */
  const int64_t* shape; /* -1 where dynamic */
  size_t size;          /* in bytes; 0 if the shape is dynamic */
  float scale;
  int32_t zero_point;
  int32_t axis;
  uint32_t axis_count;
  const float* axis_scales;
  const int32_t* axis_zero_points;
  /* A device's own code for a type that has no npu_type; otherwise 0. Such a tensor's type is
   * NPU_TYPE_UNSPECIFIED, and it crosses as a flat run of bytes. */
  uint32_t vendor_type;
  uint32_t flags; /* NPU_DESCRIPTOR_* */
  float raw_scale;
  int32_t raw_zero_point;
  /* What is known of the model for the vision calls, or NULL. The bytes are opaque, and may be
   * copied with the descriptor; npu_metadata_from_descriptor reads them. */
  const void* vision;
  size_t vision_size;
} npu_descriptor;

/* Convert `count` elements between float and any real or integer type, by a descriptor's type,
 * scale and zero point (and its shape, if it is quantized along an axis). Integers round to
 * nearest with ties away from zero and saturate; NaN becomes the zero point. */
NPU_API npu_status npu_quantize(const npu_descriptor* descriptor, const float* real, size_t count,
                                void* out_data, size_t capacity);
NPU_API npu_status npu_dequantize(const npu_descriptor* descriptor, const void* data, size_t size,
                                  float* out_real, size_t count);

/* ---- Options ---- */

/* Numbers are decimal, booleans are "true" and "false", and lists of numbers are joined by commas.
 * A list of names repeats its key. An unknown key is an error. This struct never grows. */
typedef struct npu_option {
  const char* key;
  const char* value;
} npu_option;

/* ---- Contexts ---- */

/* Owns the threads that its graphs run on. They start on first use, and again after fork.
 * Any number of threads may use one context at once. */
typedef struct npu_context npu_context;

/* threads  Threads that one run may use, the caller's included. Default: $NPU_THREADS, or else
 *          the cores that the process may use.
 * isa      The kernels' instruction set. Default: $NPU_ISA, or else the best that the CPU has.
 * queue    How many submitted jobs may wait for their turn. Default: 1024. */
NPU_API npu_status npu_context_create(const npu_option* options, size_t option_count,
                                      npu_context** out_context);
/* Its threads end once its graphs and jobs are released too. */
NPU_API void npu_context_release(npu_context* context);

typedef struct npu_context_info {
  size_t struct_size;
  const char* isa; /* static */
  uint32_t threads;
  uint32_t queue;
} npu_context_info;
NPU_API npu_status npu_context_describe(const npu_context* context, npu_context_info* out_info);

/* The instruction sets that this build and this CPU both have, slowest first; past them, NULL.
 * The names are static. */
NPU_API const char* npu_isa_name(size_t index);

/* ---- Devices ---- */

/* The CPU, and then each way to an NPU. A list is immutable: any number of threads may read it. */
typedef struct npu_device_list npu_device_list;

/* Tries each NPU in a worker process, which takes a moment. One that fails is listed with the
 * reason. It takes the option "environment" of npu_graph_load. */
NPU_API npu_status npu_device_list_create(const npu_option* options, size_t option_count,
                                          npu_device_list** out_list);
NPU_API void npu_device_list_release(npu_device_list* list);
/* 0 for NULL. */
NPU_API size_t npu_device_list_count(const npu_device_list* list);

/* The strings live as long as the list. */
typedef struct npu_device {
  size_t struct_size;
  const char* name;   /* as the option "device" takes it */
  const char* reason; /* why it is, or is not, usable */
  const char* isa;    /* the CPU's instruction set; "" for an NPU */
  int32_t usable;
  uint32_t cores; /* those of the CPU that the process may use; 0 for an NPU */
} npu_device;
NPU_API npu_status npu_device_list_get(const npu_device_list* list, size_t index,
                                       npu_device* out_device);

/* What a model did on a device: it is loaded, run repeatedly, compared with the CPU or its
 * fallback, given a deadline that it misses, and has its worker killed. A check is immutable. */
typedef struct npu_check npu_check;

/* It takes the options of npu_graph_load. A step that fails is no failure of this call. */
NPU_API npu_status npu_check_create(npu_context* context, const char* path,
                                    const npu_option* options, size_t option_count,
                                    npu_check** out_check);
NPU_API void npu_check_release(npu_check* check);

/* The strings of these two live as long as the check. */
typedef struct npu_check_info {
  size_t struct_size;
  const char* text; /* the whole report, in lines, to paste into a bug */
  size_t step_count;
  int32_t passed; /* no step failed */
  uint32_t reserved;
} npu_check_info;
NPU_API npu_status npu_check_describe(const npu_check* check, npu_check_info* out_info);

typedef struct npu_check_step {
  size_t struct_size;
  const char* name;
  const char* outcome; /* "passed", "failed" or "skipped" */
  const char* detail;
  const char* cause; /* the likely one of a failure, or "" */
} npu_check_step;
NPU_API npu_status npu_check_get(const npu_check* check, size_t index, npu_check_step* out_step);

/* ---- Graphs ---- */

/* A model, compiled and immutable. It no longer needs the file or the memory that it came from.
 * It keeps its context alive. Any number of threads may make these calls on one graph at once, even
 * while its jobs run. Pointers in what they fill in live until the graph is released. */
typedef struct npu_graph npu_graph;

/* outputs    The name of a tensor to return instead of the model's outputs; repeat for each.
 * shapes     "NAME=1,224,224,3" fixes the dynamic dimensions of an input; repeat for each.
 * signature  Which of the model's signatures to run. Default: the first.
 * member            Which model of a MediaPipe .task bundle to load, if it has several.
 * state      "INPUT=OUTPUT" has each job feed that output back to that input, starting from real
 *            zeros, and hides both; repeat for each pair. An axis that grows starts empty, and an
 *            dynamic batch axis follows the inputs.
 * dt         For NIR: the length of a step, in the unit of its time constants. Default: 1e-4, for a
 *            graph whose time constants and delays fit that; any other must be given one. A step
 *            with which a neuron would diverge is refused.
 * reset      For NIR: "value" (the default), "subtract", "snntorch" or "snntorch_immediate".
 * seed       For operators that draw random numbers: a new job then draws the same ones on every
 *            machine. Default: the model's own seeds, if it has them; else each run draws afresh.
 *
 * memory_limit      The most bytes that the graph and its jobs may hold at once, and past which a
 *                   call is NPU_LIMIT. Default: it shares the process's, as docs/limits.md says.
 * device            "cpu", "noe", "delegate:PATH" or "ort:PROVIDER". Default: "noe" for a .cix, or
 *                   else "cpu".
 * fallback          A model to run on the CPU instead, if the device or its library is absent.
 *                   A .cix presents its inputs and outputs in this model's order.
 * input_order       For a .cix whose tensors cannot be matched to the fallback's by name or size:
 * output_order      the fallback's names, in the order of the .cix; repeat for each.
 * reuse_jobs        Whether libnoe runs one job many times. Default: true, but on libnoe 0.6.
 * allow_cpu         A delegate or a provider that is absent, or a provider that takes nothing,
 *                   leaves the model to the CPU. Default: false.
 * delegate_options  "KEY=VALUE", for the delegate; repeat for each.
 * delegate_check    Compares what the delegate computes with the CPU's result. Default: false.
 * provider_options  "KEY=VALUE", for ONNX Runtime's provider; repeat for each.
 * cache             The folder for what providers compile, or "" for none. Default: npu/models in
 *                   the user's cache.
 *
 * isolated          Runs the graph in a worker process, whose crash is NPU_DEVICE, and which is
 *                   then started again. Default: true for an NPU, false for the CPU.
 * grace_ms          How long a worker may go on after a timeout or a cancel. Default: 2000.
 * load_timeout_ms   How long a worker may take to load, or to load again. Default: 60000.
 * environment       "NAME=VALUE"; repeat for each. If given, these take the place of the process's
 *                   variables, for the worker and for finding a device's library. */
NPU_API npu_status npu_graph_load(npu_context* context, const char* path, const npu_option* options,
                                  size_t option_count, npu_graph** out_graph);
NPU_API npu_status npu_graph_load_memory(npu_context* context, const void* data, size_t size,
                                         const npu_option* options, size_t option_count,
                                         npu_graph** out_graph);

/* Sees, or stands in for, each file of a model just before it is read: the model's own, its
 * fallback, and their external data, whose path is the model's folder joined with the name that the
 * model gives. It is asked on the caller's thread, perhaps often for one file, and must not call
 * the library. It returns 0, or an errno that fails the read. If it leaves *out_data NULL, the
 * library reads the file. Otherwise those bytes are the whole file, and must last until the load
 * returns. */
typedef int32_t (*npu_file_reader)(const char* path, const void** out_data, size_t* out_size,
                                   void* user_data);
/* For this thread's loads, builds and outlines. It and its user_data are kept until they are
 * replaced; NULL removes them. */
NPU_API void npu_thread_set_file_reader(npu_file_reader reader, void* user_data);

/* Its jobs go on working. */
NPU_API void npu_graph_release(npu_graph* graph);

typedef struct npu_graph_info {
  size_t struct_size;
  size_t input_count;
  size_t output_count;
  const char* device;            /* where it runs: "cpu", "noe" or "delegate" */
  const char* signature;         /* the one that was loaded; "" if the model has none */
  const char* const* signatures; /* all that the model has */
  size_t signature_count;
  const char* fallback_reason; /* why it runs on the CPU and not on its device; otherwise "" */
  size_t placement_count;
  int32_t isolated;
  int32_t worker_pid; /* at this moment; 0 if there is no worker, as between two */
  size_t state_count;
} npu_graph_info;
NPU_API npu_status npu_graph_describe(const npu_graph* graph, npu_graph_info* out_info);

/* Where an operator of the model runs, and why. */
typedef struct npu_placement {
  size_t struct_size;
  size_t index;     /* the operator's, in the model */
  const char* op;   /* the model's own name for it */
  const char* name; /* of its first output */
  const char* device;
  const char* reason;
} npu_placement;
NPU_API npu_status npu_graph_placement(const npu_graph* graph, size_t index,
                                       npu_placement* out_placement);

NPU_API npu_status npu_graph_input(const npu_graph* graph, size_t index,
                                   npu_descriptor* out_descriptor);
NPU_API npu_status npu_graph_output(const npu_graph* graph, size_t index,
                                    npu_descriptor* out_descriptor);
/* A recurrent state, which has the name of its input. */
NPU_API npu_status npu_graph_state(const npu_graph* graph, size_t index,
                                   npu_descriptor* out_descriptor);
/* Each finds the first with this name in the signature, or else with this tensor's name. An unknown
 * input is NPU_INVALID_INPUT, and an unknown output NPU_INVALID_ARGUMENT. */
NPU_API npu_status npu_graph_find_input(const npu_graph* graph, const char* name,
                                        size_t* out_index);
NPU_API npu_status npu_graph_find_output(const npu_graph* graph, const char* name,
                                         size_t* out_index);
/* Fails with NPU_INVALID_INPUT, listing the inputs, unless the graph takes this many. */
NPU_API npu_status npu_graph_check_input_count(const npu_graph* graph, size_t count);
/* For inputs that come by name. Fails with NPU_INVALID_INPUT, naming the input, unless each of the
 * graph's is among these indices once. */
NPU_API npu_status npu_graph_check_input_indices(const npu_graph* graph, const size_t* indices,
                                                 size_t count);

typedef struct npu_memory {
  size_t struct_size;
  size_t weights; /* bytes of constants and packed weights */
  size_t arenas;  /* bytes that live jobs work in */
  size_t pooled;  /* bytes that released jobs left for the next ones */
} npu_memory;
NPU_API npu_status npu_graph_memory(const npu_graph* graph, npu_memory* out_memory);
/* Gives the pooled memory back to the system. */
NPU_API npu_status npu_graph_trim(npu_graph* graph);

/* ---- Outlines ---- */

/* What a model's file declares. Nothing is compiled, so it describes a model that cannot run.
 * It is immutable: any number of threads may read it. It needs neither its file nor the context,
 * and pointers in what it fills in live until it is released. */
typedef struct npu_outline npu_outline;

/* Takes the options of npu_graph_load. A .cix is NPU_UNSUPPORTED, since only libnoe reads one. */
NPU_API npu_status npu_outline_read(npu_context* context, const char* path,
                                    const npu_option* options, size_t option_count,
                                    npu_outline** out_outline);
NPU_API npu_status npu_outline_read_memory(npu_context* context, const void* data, size_t size,
                                           const npu_option* options, size_t option_count,
                                           npu_outline** out_outline);
NPU_API void npu_outline_release(npu_outline* outline);

typedef struct npu_outline_info {
  size_t struct_size;
  size_t input_count;
  size_t output_count;
  size_t operator_count;
  size_t constant_size;          /* bytes of weights and other constants, before any packing */
  const char* signature;         /* the one that is described; "" if the model has none */
  const char* const* signatures; /* all that the model has */
  size_t signature_count;
} npu_outline_info;
NPU_API npu_status npu_outline_describe(const npu_outline* outline, npu_outline_info* out_info);

/* A string, a resource or the like has the type NPU_TYPE_UNSPECIFIED. */
NPU_API npu_status npu_outline_input(const npu_outline* outline, size_t index,
                                     npu_descriptor* out_descriptor);
NPU_API npu_status npu_outline_output(const npu_outline* outline, size_t index,
                                      npu_descriptor* out_descriptor);

typedef struct npu_operator {
  size_t struct_size;
  size_t index;     /* in its graph; those of loops and branches come last, and count afresh */
  const char* op;   /* the model's own name for it */
  const char* name; /* of its first output */
} npu_operator;
NPU_API npu_status npu_outline_operator(const npu_outline* outline, size_t index,
                                        npu_operator* out_operator);

/* ---- Jobs ---- */

/* All that changes in a run: inputs, working memory, outputs and recurrent state. A graph pools
 * the memory of released jobs, so a job for each request is cheap. A job keeps its graph alive.
 *
 * It serves one thread at a time, which need not be the same one. A call that overlaps another, or
 * a submitted run, is NPU_INVALID_ARGUMENT. The exceptions are cancel, wait, error and release. */
typedef struct npu_job npu_job;

NPU_API npu_status npu_job_create(npu_graph* graph, npu_job** out_job);
/* Safe during a run or a wait, and in the callback. The run goes on to its end and its callback is
 * still called, so bound buffers must last until then. */
NPU_API void npu_job_release(npu_job* job);

/* quantize  Quantized inputs and outputs cross as real values (see real_type). Default: false.
 * profile   Runs time their steps, for npu_job_profile. Default: false. */
NPU_API npu_status npu_job_set_option(npu_job* job, const char* key, const char* value);

/* An input stays until it is replaced. Raw bytes take the input's own type and shape, and their
 * size settles one dynamic dimension. set copies the data. bind borrows it: each run reads it
 * afresh, so it must be there, and stay unchanged, whenever the job runs. */
NPU_API npu_status npu_job_set_input(npu_job* job, size_t index, const npu_tensor* tensor);
NPU_API npu_status npu_job_bind_input(npu_job* job, size_t index, const npu_tensor* tensor);

/* Runs write this output to the caller's buffer, which overlaps no other; NULL undoes that. The
 * job borrows it until then. A buffer that is too small is NPU_INVALID_ARGUMENT with the size
 * needed: here if the output's shape is fixed, and otherwise from the run. */
NPU_API npu_status npu_job_bind_output(npu_job* job, size_t index, void* data, size_t capacity);

/* Timeouts are in nanoseconds from the call. Zero has already passed; less is no limit. */
#define NPU_NO_TIMEOUT (-1)

/* Runs on the caller's thread, helped by the context's. With fixed shapes, one thread and no
 * worker, it neither allocates nor blocks. A run that fails leaves recurrent state as it was; after
 * a timeout or a cancel, a job with such state refuses to run until that is reset, set or rewound.
 */
NPU_API npu_status npu_job_run(npu_job* job, int64_t timeout_ns);

/* An output of the last run, with its shape. The data is the job's, or the bound buffer. The
 * pointers last until the job is next run, submitted or released. */
NPU_API npu_status npu_job_get_output(npu_job* job, size_t index, npu_tensor* out_tensor);

/* Returns recurrent state to its initial value. */
NPU_API npu_status npu_job_reset(npu_job* job);
/* A state as the next run will read it. The pointers last until the job's next call. */
NPU_API npu_status npu_job_get_state(npu_job* job, size_t index, npu_tensor* out_tensor);
/* Copies a tensor to each state. If it fails, none has changed. */
NPU_API npu_status npu_job_set_state(npu_job* job, const npu_tensor* const* tensors, size_t count);
/* Keeps the first `length` entries of each state, along the axis that grows. It copies nothing, and
 * is NPU_INVALID_ARGUMENT if a state is shorter, or does not grow. */
NPU_API npu_status npu_job_rewind(npu_job* job, int64_t length);

/* Runs exactly once for each accepted submit, on a library thread, with the job idle again. It may
 * read the outputs or npu_job_error, submit the job again, or release it. It should not block. */
typedef void (*npu_job_callback)(npu_job* job, npu_status status, void* user_data);

enum {
  /* For building a blocking call on submit: a job that finds the queue full waits for room, within
   * its timeout, instead of being refused. The submit itself still returns at once. */
  NPU_SUBMIT_WAIT_FOR_ROOM = 1
};

/* Queues a run; NPU_LIMIT if the queue is full. The timeout includes the time spent in the queue.
 * The callback may be NULL, and is not called if the submit fails. */
NPU_API npu_status npu_job_submit(npu_job* job, int64_t timeout_ns, uint32_t flags,
                                  npu_job_callback callback, void* user_data);
/* Waits until the submitted run and its callback have ended, and returns the run's status. Its own
 * timeout gives NPU_TIMEOUT, sets *out_finished (which may be NULL) to 0, and stops nothing.
 * Any number of threads may wait, but not the job's own callback. */
NPU_API npu_status npu_job_wait(npu_job* job, int64_t timeout_ns, int32_t* out_finished);
/* Ends the job's queued or running run, if any, with NPU_CANCELLED. Any thread may call it, and it
 * does not wait. */
NPU_API npu_status npu_job_cancel(npu_job* job);
/* The message of the last submitted run that has ended; "" if it succeeded. It is the job's, and
 * valid until the next submit or the release. For NULL, it is npu_last_error()'s refusal. */
NPU_API const char* npu_job_error(const npu_job* job);

/* ---- Generation ---- */

/* A conversation with a decoder: its tokens so far, and their cache. It pairs the cache's inputs
 * and outputs by the exporters' names, and supplies masks and positions. It keeps its graph alive.
 * It serves one thread at a time. A call that overlaps another is NPU_INVALID_ARGUMENT, except for
 * npu_generator_cancel. */
typedef struct npu_generator npu_generator;

/* context_length  The most tokens that the model takes; more are NPU_LIMIT. Default: what
 *                 genai_config.json or config.json says beside its file, or else all that it runs.
 */
NPU_API npu_status npu_generator_create(npu_graph* graph, const npu_option* options,
                                        size_t option_count, npu_generator** out_generator);
NPU_API void npu_generator_release(npu_generator* generator);

/* Copies a tensor to an input that the generator cannot supply. That starts a new conversation. */
NPU_API npu_status npu_generator_set_input(npu_generator* generator, const char* name,
                                           const npu_tensor* tensor);

/* Adds tokens to the conversation, and starts a turn in place of the last. Nothing runs yet. The
 * timeout is for the whole turn. An encoder's output, unless NULL, starts a new conversation. A
 * call that fails changes nothing.
 *
 * max_tokens   Default: 64.
 * stop         Tokens that end the turn. Such a one joins the conversation, but is not given out.
 * temperature  0 takes the likeliest token. Default: 0, or 1 with top_k or top_p.
 * top_k        Draws among so many of the likeliest tokens.
 * top_p        Draws among the fewest that have this share of the probability.
 * seed         Makes the draws repeatable. */
NPU_API npu_status npu_generator_start(npu_generator* generator, const int64_t* tokens,
                                       size_t token_count, const npu_tensor* encoder_output,
                                       const npu_option* options, size_t option_count,
                                       int64_t timeout_ns, uint64_t* out_turn);
/* Computes the turn's next token on the caller's thread, and adds it to the conversation. It gives
 * -1 once the turn is over. A failure ends the turn: the tokens that were given out stay, and if
 * there were none, its prompt is taken back. */
NPU_API npu_status npu_generator_next(npu_generator* generator, uint64_t turn, int64_t* out_token);
/* Makes the turn's running or next npu_generator_next NPU_CANCELLED. Any thread may call it. */
NPU_API npu_status npu_generator_cancel(npu_generator* generator);

/* The conversation so far. The pointer lasts until the generator's next call. */
NPU_API npu_status npu_generator_tokens(npu_generator* generator, const int64_t** out_tokens,
                                        size_t* out_count);
/* Keeps its first `length` tokens and their cache, so that a system prompt is computed once. */
NPU_API npu_status npu_generator_rewind(npu_generator* generator, int64_t length);

/* ---- Polls ---- */

/* Lets an interpreter look for signals. A blocking call asks it on the caller's thread about every
 * 20 ms, and a result other than 0 ends that call with NPU_CANCELLED. A poll and its user_data are
 * kept until they are replaced; NULL removes them. */
typedef int32_t (*npu_poll)(void* user_data);

/* For npu_job_run. The job must be idle. */
NPU_API npu_status npu_job_set_poll(npu_job* job, npu_poll poll, void* user_data);
/* For this thread's npu_generator_next and npu_vision_predict. Also for its calls that have no job,
 * while they wait for a helper process, which is then killed: loads and builds in a worker, NIR
 * files and device lists. */
NPU_API void npu_thread_set_poll(npu_poll poll, void* user_data);

/* ---- Plans, profiles and costs ---- */

/* A list of the steps that a graph was lowered to. What it holds may change between releases.
 * It is an immutable copy, which needs neither graph nor job: any number of threads may read it. */
typedef struct npu_report npu_report;

/* The steps for the graph's input shapes. Dynamic dimensions take the sizes that the model stores
 * for them, or those of the option "shapes". Any number of threads may plan one graph at once. */
NPU_API npu_status npu_graph_plan(const npu_graph* graph, const npu_option* options,
                                  size_t option_count, npu_report** out_report);
/* The steps of the last run, with their times. The job needs the option "profile", and must be
 * idle. */
NPU_API npu_status npu_job_profile(npu_job* job, npu_report** out_report);
NPU_API void npu_report_release(npu_report* report);

/* Pointers in these two structs live as long as the report. */
typedef struct npu_report_info {
  size_t struct_size;
  size_t step_count;
  size_t arena_size;
  const char* text;    /* the steps as a table, a line each */
  uint64_t macs;       /* multiply-accumulates of convolutions and matrix products */
  uint64_t operations; /* 2 * macs */
  double seconds;      /* measured; 0 in a plan */
  double gops;         /* operations / seconds / 1e9; 0 in a plan */
  int32_t complete;    /* 0 if only a run can tell the remaining steps, as with a loop */
  uint32_t reserved;
} npu_report_info;
NPU_API npu_status npu_report_describe(const npu_report* report, npu_report_info* out_info);

typedef struct npu_step {
  size_t struct_size;
  const char* op;   /* the model's own name for the operator */
  const char* name; /* of its first output */
  const char* kind; /* "compute" or "move" */
  const char* kernel;
  const char* device;
  const char* const* fused; /* the operators that were folded into it */
  size_t fused_count;
  const int64_t* input_offsets; /* in the arena; -1 for a tensor that lies outside it */
  size_t input_count;
  const int64_t* output_offsets;
  size_t output_count;
  uint64_t macs;
  uint64_t bytes; /* read and written, weights included */
  double seconds;
  double gops;
} npu_step;
NPU_API npu_status npu_report_step(const npu_report* report, size_t index, npu_step* out_step);

typedef struct npu_cost {
  size_t struct_size;
  uint64_t operations;
  double peak_tops;
  double estimated_seconds; /* if the device ran at its peak throughout: a lower bound */
  double measured_seconds;  /* as given; 0 if nothing was measured */
  double measured_gops;
} npu_cost;
/* Keeps no state. */
NPU_API npu_status npu_cost_estimate(uint64_t operations, double peak_tops, double measured_seconds,
                                     npu_cost* out_cost);
/* The same for a report's operations and seconds. One that is not complete is NPU_UNSUPPORTED. */
NPU_API npu_status npu_report_cost(const npu_report_info* info, double peak_tops,
                                   npu_cost* out_cost);

/* ---- Graphs from operations ---- */

/* Tensors are numbered as they are declared. A declaration reads a descriptor's name (optional),
 * type, rank, shape and quantization; scale 0 means not quantized. A failed call changes nothing.
 * docs/builder.md lists the operators. A builder copies all that it is given. It serves one thread
 * at a time, and does not detect a second. */
typedef struct npu_builder npu_builder;

NPU_API npu_status npu_builder_create(npu_builder** out_builder);
NPU_API void npu_builder_release(npu_builder* builder);

/* The graph's inputs, in the order that they are declared. Dimensions may be dynamic. */
NPU_API npu_status npu_builder_input(npu_builder* builder, const npu_descriptor* descriptor,
                                     uint32_t* out_id);
NPU_API npu_status npu_builder_constant(npu_builder* builder, const npu_descriptor* descriptor,
                                        const void* data, size_t size, uint32_t* out_id);
/* A tensor that an operator will write. The operator works out a type or a shape (NULL) that is
 * left out, and checks one that is given. One that only moves data passes its input's scale on. */
NPU_API npu_status npu_builder_tensor(npu_builder* builder, const npu_descriptor* descriptor,
                                      uint32_t* out_id);
/* Adds an operator; types or shapes that do not fit are NPU_INVALID_ARGUMENT. */
NPU_API npu_status npu_builder_add(npu_builder* builder, const char* op, const uint32_t* inputs,
                                   size_t input_count, const uint32_t* outputs, size_t output_count,
                                   const npu_option* attributes, size_t attribute_count);
/* The pointers are valid until the builder next changes or is released. */
NPU_API npu_status npu_builder_describe(const npu_builder* builder, uint32_t id,
                                        npu_descriptor* out_descriptor);
/* The operators' names, which are static; past them, NULL. */
NPU_API const char* npu_builder_op_name(size_t index);
/* Takes the options of npu_graph_load. The builder stays usable, and the graph does not need it. */
NPU_API npu_status npu_builder_build(const npu_builder* builder, npu_context* context,
                                     const uint32_t* outputs, size_t output_count,
                                     const npu_option* options, size_t option_count,
                                     npu_graph** out_graph);

/* ---- NIR documents ---- */

/* A spiking network's file as a tree of groups, arrays and strings; docs/nir.md shows the layout.
 * A path joins names with "/", and "" is the root. Any number of threads may read a document while
 * none changes it. Files need a build with HDF5, and are otherwise NPU_UNSUPPORTED. */
typedef struct npu_nir npu_nir;

NPU_API npu_status npu_nir_create(npu_nir** out_document);
/* Reads a graph as it is stored: edges, shapes and fields are not checked.
 * memory_limit  The most bytes that its arrays and strings may take. Default: 256 MiB.
 * node_limit    The most nodes and other groups that it may have. Default: 20000. */
NPU_API npu_status npu_nir_read(const char* path, const npu_option* options, size_t option_count,
                                npu_nir** out_document);
NPU_API npu_status npu_nir_read_memory(const void* data, size_t size, const npu_option* options,
                                       size_t option_count, npu_nir** out_document);
NPU_API void npu_nir_release(npu_nir* document);

typedef int32_t npu_nir_kind;
enum { NPU_NIR_ABSENT = 0, NPU_NIR_GROUP = 1, NPU_NIR_ARRAY = 2, NPU_NIR_STRINGS = 3 };

typedef struct npu_nir_entry {
  size_t struct_size;
  npu_nir_kind kind;
  npu_type type;    /* of an array */
  size_t count;     /* a group's members, or the elements of an array or of strings */
  const void* data; /* of an array */
  size_t size;      /* in bytes */
  const int64_t* shape;
  int32_t rank;
  uint32_t reserved;
} npu_nir_entry;
/* The pointers from these two are valid until the document next changes or is released. */
NPU_API npu_status npu_nir_get(const npu_nir* document, const char* path, npu_nir_entry* out_entry);
/* One of the strings at the path, or the name of a group's member, in bytewise order. It is
 * as the file has it, so it need not be UTF-8: escape it before printing it. */
NPU_API npu_status npu_nir_text(const npu_nir* document, const char* path, size_t index,
                                const char** out_text);

/* Each puts a copy in the group at the path `group`, in place of any member of that name. What a
 * file cannot hold is NPU_INVALID_ARGUMENT. A new group is empty. */
NPU_API npu_status npu_nir_set_group(npu_nir* document, const char* group, const char* name);
NPU_API npu_status npu_nir_set_array(npu_nir* document, const char* group, const char* name,
                                     const npu_tensor* array);
NPU_API npu_status npu_nir_set_strings(npu_nir* document, const char* group, const char* name,
                                       const char* const* strings, const int64_t* shape,
                                       int32_t rank);
NPU_API npu_status npu_nir_remove(npu_nir* document, const char* group, const char* name);

/* Compares names, types, shapes and bits, so NaN equals itself. */
NPU_API npu_status npu_nir_equal(const npu_nir* a, const npu_nir* b, int32_t* out_equal);

enum {
  /* Writes what validation refuses as NPU_INVALID_MODEL: an edge to a missing node, a duplicate
   * edge, an unknown type, a missing field. */
  NPU_NIR_PRESERVE = 1
};
/* Validates and saves. If that fails, a file that was at the path stays as it was. */
NPU_API npu_status npu_nir_write(const npu_nir* document, const char* path, uint32_t flags);

/* Takes the options of npu_graph_load, which itself loads a NIR file. The graph does not need the
 * document. */
NPU_API npu_status npu_nir_build(const npu_nir* document, npu_context* context,
                                 const npu_option* options, size_t option_count,
                                 npu_graph** out_graph);

/* ---- Compute units ---- */

/* One-call matrix products: f32 by f32 gives f32, and s8 by s8 gives s32.
 *   gemm          (M,K) by (K,N) gives (M,N)
 *   batched_gemm  (B,M,K) by (B,K,N) gives (B,M,N)
 *   conv1x1       (N,H,W,Cin) by (1,1,Cin,Cout) gives (N,H,W,Cout)
 * Each runs on the caller's thread, helped by the context's, and any number may run at once. The
 * caller's output overlaps neither operand. */
NPU_API npu_status npu_compute_gemm(npu_context* context, const npu_tensor* a, const npu_tensor* b,
                                    void* out_data, size_t capacity);
NPU_API npu_status npu_compute_batched_gemm(npu_context* context, const npu_tensor* a,
                                            const npu_tensor* b, void* out_data, size_t capacity);
NPU_API npu_status npu_compute_conv1x1(npu_context* context, const npu_tensor* input,
                                       const npu_tensor* weights, void* out_data, size_t capacity);

typedef struct npu_compute_info {
  size_t struct_size;
  size_t size; /* in bytes */
  npu_type type;
  int32_t rank;
  int64_t shape[4];
  uint64_t operations; /* 2*M*K*N */
} npu_compute_info;
/* The result and cost of the unit of this name. Reads the operands' types and shapes only, so
 * their data may be NULL. */
NPU_API npu_status npu_compute_describe(const char* unit, const npu_tensor* a, const npu_tensor* b,
                                        npu_compute_info* out_info);

/* ---- Vision ---- */

/* From a camera's frame to a model's input, and from its outputs to answers in the frame's pixels.
 * An option that is left out takes what is known of the model, which its descriptors carry. What is
 * neither given nor known is an error that names the option. These calls keep no state, so any
 * number of threads may make them at once. Preparing is helped by the context's threads. Angles are
 * in radians, clockwise on a screen. docs/vision.md has the rules. */

typedef struct npu_frame {
  size_t struct_size;
  const void* data;
  size_t size; /* in bytes; with no stride, exactly those of the frame */
  /* "rgb" (the default), "bgr", "rgba", "bgra", "gray", "nv12", "nv21", "i420", "yuyv" or "uyvy" */
  const char* format;
  /* Of YUV: "bt601" (the default), "bt709", "bt601_full" or "bt709_full" */
  const char* color;
  size_t width;
  size_t height;
  size_t stride;        /* bytes from one row to the next. Default: the rows are dense */
  size_t chroma_offset; /* where the second plane starts. Default: height * stride */
} npu_frame;

/* A place in the picture is at x * scale_x + offset_x in the tensor, and likewise for y.
 * With an angle, the picture is first turned back by it, about its top left corner. */
typedef struct npu_transform {
  size_t struct_size;
  int32_t width; /* of the picture */
  int32_t height;
  int32_t tensor_width;
  int32_t tensor_height;
  double scale_x;
  double scale_y;
  double offset_x;
  double offset_y;
  double angle;
  int32_t bars[4]; /* the tensor's pixels left of a region, above, right of it and below */
} npu_transform;

/* Resizes a frame, and writes it as the tensor that `input` describes: [N,H,W,C] or [N,C,H,W], with
 * 1 or 3 channels. The bytes are the same on every instruction set. out_transform may be NULL.
 * fit        "stretch", "crop" for the middle, "letterbox" or "letterbox_top_left". Default:
 *            "stretch".
 * pad        The level of a letterbox's bars, and of what lies outside the frame. Default: 114.
 * scaling    "0..1", "-1..1", "0..255", "imagenet" or "caffe". A float input needs this or the
 *            next two, unless its scaling is known. An 8-bit one takes the levels as they are.
 * mean       An element's real value is (level - mean) / std, for levels from 0 to 255. Each takes
 * std        one number, or one for each of the tensor's channels.
 * order      Of the tensor's channels: "rgb" or "bgr". Default: "rgb", or "bgr" for "caffe".
 * layout     "nhwc" or "nchw". Default: whichever the shape has.
 * size       "WIDTH,HEIGHT", for an input that leaves them dynamic. Default: the model's usual size
 *            or the frame's, with the frame's aspect, rounded to the model's stride.
 * antialias  Whether shrinking averages all the pixels. If not, the resize is OpenCV's
 *            INTER_LINEAR. Default: true, unless the model's makers use that.
 * region     "LEFT,TOP,RIGHT,BOTTOM" in the frame, which it may overhang, and perhaps ",ANGLE" by
 *            which it is turned about its centre. Default: the whole frame.
 * angle      Turns the region, or the view of the whole frame.
 * padding    Adds this share of the region's size on each side.
 * head       Prepares as for this family of models; see npu_vision_decode. */
NPU_API npu_status npu_vision_prepare(npu_context* context, const npu_frame* frame,
                                      const npu_descriptor* input, const npu_option* options,
                                      size_t option_count, void* out_data, size_t capacity,
                                      npu_transform* out_transform);

typedef struct npu_vision_info {
  size_t struct_size;
  size_t size; /* in bytes */
  npu_type type;
  int32_t rank;
  int64_t shape[4];
} npu_vision_info;
/* The tensor that npu_vision_prepare would write. Reads no pixels. */
NPU_API npu_status npu_vision_describe(const npu_frame* frame, const npu_descriptor* input,
                                       const npu_option* options, size_t option_count,
                                       npu_vision_info* out_info);

/* The same two for a sample from each frame. The option "region" is given once, or once for each.
 * Samples that a fixed batch has left over are padding. out_transforms may be NULL. */
NPU_API npu_status npu_vision_prepare_batch(npu_context* context, const npu_frame* const* frames,
                                            size_t frame_count, const npu_descriptor* input,
                                            const npu_option* options, size_t option_count,
                                            void* out_data, size_t capacity,
                                            npu_transform* const* out_transforms);
NPU_API npu_status npu_vision_describe_batch(const npu_frame* const* frames, size_t frame_count,
                                             const npu_descriptor* input, const npu_option* options,
                                             size_t option_count, npu_vision_info* out_info);

/* A run's outputs, each with its descriptor. Raw bytes take the descriptor's type and shape. */
typedef struct npu_vision_outputs {
  size_t struct_size;
  size_t count;
  const npu_descriptor* const* descriptors;
  const npu_tensor* const* tensors;
  /* Default: the model's own. A background that the list has and the model lacks is passed over. */
  const char* const* labels;
  size_t label_count;
  /* Only for an SSD with no post-processing: each anchor's y, x, height and width, from 0 to 1. */
  const float* anchors;
  size_t anchor_count;
} npu_vision_outputs;

/* An element of the caller's array, so it never grows. */
typedef struct npu_vision_result {
  const char* label; /* one of those given, the descriptor's, or static; NULL if there are none */
  int32_t index;     /* the class */
  float score;
  float box[4]; /* left, top, right and bottom in the picture's pixels; zeros from top-k */
} npu_vision_result;

/* The best `capacity` classes in one output, best first.
 * activation  "none", "softmax" or "sigmoid". Default: "auto", which is what the model's last layer
 *             calls for. If neither that nor a quantized range tells, several values get a softmax
 *             unless they lie from 0 to 1, and a lone value is refused.
 * sample      Which of a batch to read. */
NPU_API npu_status npu_vision_top_k(const npu_vision_outputs* outputs, const npu_option* options,
                                    size_t option_count, npu_vision_result* out_results,
                                    size_t capacity, size_t* out_count);

/* The best `capacity` boxes, with none of their masks or keypoints. It takes the options of
 * npu_vision_decode, but for "limit" and "masks". Any answer but upright boxes is NPU_UNSUPPORTED.
 */
NPU_API npu_status npu_vision_detect(const npu_vision_outputs* outputs,
                                     const npu_transform* transform, const npu_option* options,
                                     size_t option_count, npu_vision_result* out_results,
                                     size_t capacity, size_t* out_count);

/* A model's answer for one picture. It is an immutable copy: any number of threads may read it, and
 * pointers in what it fills in live until it is released. */
typedef struct npu_prediction npu_prediction;

/* Reads a run's outputs, whatever the model's task. One that is not recognized is NPU_UNSUPPORTED.
 * head        "classes", "embedding", "yolov5", "yolov8", "yolox", "finished", "ssd",
 *             "ssd_anchors", "torchvision", "yunet", "blazeface", "movenet", "deeplab" or "detr".
 * task        As in npu_prediction_info.
 * sample      Which of a batch to read.
 * k           How many classes. Default: 5.
 * activation  As for npu_vision_top_k, but classes are refused if it is not known.
 * threshold   The lowest score of an object. Default: that of the head's makers.
 * iou         An object is dropped if it overlaps a better one by more than this. Default: theirs.
 * agnostic    Objects of different classes suppress each other too. Default: for YOLOX.
 * blend       An object is the weighted mean of those that it suppresses. Default: for BlazeFace.
 * limit       The most objects. Default: 300.
 * masks       Whether to work out the masks of objects. Default: true.
 * docs/vision.md lists those that describe a head that is not recognized. */
NPU_API npu_status npu_vision_decode(const npu_vision_outputs* outputs,
                                     const npu_transform* transform, const npu_option* options,
                                     size_t option_count, npu_prediction** out_prediction);

/* Prepares the frame, runs the graph on a job of its own, and decodes. It takes the options of
 * npu_vision_prepare and npu_vision_decode, and "label", repeated for each class. The timeout is
 * that of the run, which also obeys npu_thread_set_poll. */
NPU_API npu_status npu_vision_predict(npu_graph* graph, const npu_frame* frame,
                                      const npu_option* options, size_t option_count,
                                      int64_t timeout_ns, npu_prediction** out_prediction);
NPU_API void npu_prediction_release(npu_prediction* prediction);

typedef struct npu_prediction_info {
  size_t struct_size;
  /* "classify", "embed", "detect", "segment", "pose", "oriented" or "semantic"; static */
  const char* task;
  size_t result_count;
  const float* embedding;
  size_t embedding_count;
  /* For "semantic": a class for each of the picture's pixels, or -1 where the model saw none. */
  const int16_t* class_map;
  int32_t width; /* of the picture */
  int32_t height;
} npu_prediction_info;
NPU_API npu_status npu_prediction_describe(const npu_prediction* prediction,
                                           npu_prediction_info* out_info);

/* A class or an object, best first. For "semantic", a class that the map has, largest first, with
 * its share of the picture for a score. */
typedef struct npu_result {
  size_t struct_size;
  const char* label; /* NULL if there are no labels */
  int32_t index;     /* the class */
  float score;
  float box[4]; /* left, top, right and bottom; clipped to the picture unless it has an angle */
  int32_t has_angle;
  float angle;            /* by which the box is turned about its centre */
  const float* keypoints; /* an x, a y and a score for each */
  size_t keypoint_count;
  const uint8_t* mask; /* 1 or 0 for each pixel of mask_box, by rows; NULL if there is none */
  int32_t mask_box[4]; /* left, top, right and bottom */
  size_t area;         /* the pixels of its mask, or of its class in the map */
} npu_result;
NPU_API npu_status npu_prediction_result(const npu_prediction* prediction, size_t index,
                                         npu_result* out_result);

/* Labels, and facts about a model's use. It is an immutable copy: any number of threads may read
 * it. */
typedef struct npu_metadata npu_metadata;

/* From a TFLite or ONNX model. What a file does not state is empty.
 * member       Which model of a .task bundle, as for npu_graph_load.
 * labels_only  Reads just the labels, from a model or from UTF-8 text. A file with none is then
 *              NPU_INVALID_INPUT. Default: false. */
NPU_API npu_status npu_metadata_read(const char* path, const npu_option* options,
                                     size_t option_count, npu_metadata** out_metadata);
NPU_API npu_status npu_metadata_read_memory(const void* data, size_t size,
                                            const npu_option* options, size_t option_count,
                                            npu_metadata** out_metadata);
/* All that was worked out at load, from the metadata and from the graph's structure. The input
 * that takes the picture has all of it; the descriptor may be a graph's or an outline's. */
NPU_API npu_status npu_metadata_from_descriptor(const npu_descriptor* descriptor,
                                                npu_metadata** out_metadata);
NPU_API void npu_metadata_release(npu_metadata* metadata);

/* The pointers live as long as the metadata. */
typedef struct npu_metadata_info {
  size_t struct_size;
  const char* const* labels;
  size_t label_count;
  const float* mean;
  size_t mean_count;
  const float* std;
  size_t std_count;
  size_t fact_count;
} npu_metadata_info;
NPU_API npu_status npu_metadata_describe(const npu_metadata* metadata, npu_metadata_info* out_info);

/* Most facts are named after the option whose default they are. "reason" says why there is no
 * "task", and "problem" what was wrong with metadata that was passed over. */
typedef struct npu_fact {
  size_t struct_size;
  const char* name;
  const char* value;
  const char* source; /* where it was found, in words */
} npu_fact;
NPU_API npu_status npu_metadata_fact(const npu_metadata* metadata, size_t index,
                                     npu_fact* out_fact);

#ifdef __cplusplus
}
#endif

#endif /* NPU_H */
