#pragma once

// The structs that TFLite and a classic delegate share. They have only grown at their ends from
// TensorFlow 2.9 to LiteRT 2.2, so a delegate's own Registration and Delegate may be shorter.

#include <cstddef>
#include <cstdint>

namespace npu::delegate::tfl {

enum class Status : int32_t { kOk, kError, kDelegateError };
enum class Allocation : int32_t { kNone, kConstant, kArena, kPersistent, kDynamic, kReadOnly };
enum class Scheme : int32_t { kNone, kAffine };

inline constexpr int32_t kNoType = 0;
inline constexpr int32_t kNoHandle = -1;
inline constexpr int kExternalContexts = 5;

// The elements follow the size. Delegates free and replace some of these, so they come from malloc.
template <class T>
struct Array {
  int32_t size;

  T* begin() { return reinterpret_cast<T*>(this + 1); }
  const T* begin() const { return reinterpret_cast<const T*>(this + 1); }
  const T* end() const { return begin() + size; }
};
using IntArray = Array<int32_t>;
using FloatArray = Array<float>;

struct Context;
struct Delegate;

struct AffineQuantization {
  FloatArray* scales;
  IntArray* zero_points;
  int32_t axis;
};

struct Tensor {
  int32_t type;
  void* data;
  IntArray* dims;
  float scale;
  int32_t zero_point;
  Allocation allocation_type;
  size_t bytes;
  const void* allocation;
  const char* name;
  Delegate* delegate;
  int32_t buffer_handle;
  bool data_is_stale;
  bool is_variable;
  alignas(void*) Scheme scheme;
  AffineQuantization* quantization;
  void* sparsity;
  const IntArray* dims_signature;
};

struct Node {
  IntArray* inputs;
  IntArray* outputs;
  IntArray* intermediates;
  IntArray* temporaries;
  void* user_data;
  void* builtin_data;
  const void* custom_initial_data;
  int32_t custom_initial_data_size;
  Delegate* delegate;
  bool might_have_side_effect;
};

struct Registration {
  void* (*init)(Context*, const char* buffer, size_t length);
  void (*free)(Context*, void* user_data);
  Status (*prepare)(Context*, Node*);
  Status (*invoke)(Context*, Node*);
  const char* (*profiling_string)(const Context*, const Node*);
  int32_t builtin_code;
  const char* custom_name;
  int32_t version;
  void* registration_external;
  void* async_kernel;
  uint64_t inplace_operator;
};
// What follows is missing or uninitialized in some delegates.
inline constexpr size_t kTrustedRegistrationBytes = offsetof(Registration, version) + 4;

struct Delegate {
  void* data;
  Status (*prepare)(Context*, Delegate*);
  Status (*copy_from_handle)(Context*, Delegate*, int32_t handle, Tensor*);
  Status (*copy_to_handle)(Context*, Delegate*, int32_t handle, Tensor*);
  void (*free_handle)(Context*, Delegate*, int32_t* handle);
  int64_t flags;
  void* opaque_builder;
};

struct DelegateParams {
  Delegate* delegate;
  IntArray* nodes;
  IntArray* inputs;
  IntArray* outputs;
};

struct Context {
  size_t tensors_size;
  Status (*get_execution_plan)(Context*, IntArray** plan);
  Tensor* tensors;
  void* impl;
  Status (*resize_tensor)(Context*, Tensor*, IntArray* dims);
  void (*report_error)(Context*, const char* format, ...);
  Status (*add_tensors)(Context*, int count, int* first);
  Status (*get_node)(Context*, int index, Node**, Registration**);
  Status (*replace_nodes)(Context*, Registration, const IntArray* nodes, Delegate*);
  int32_t recommended_threads;
  void* (*get_external_context)(Context*, int32_t slot);
  void (*set_external_context)(Context*, int32_t slot, void*);
  bool allow_f16;
  void* profiler;
  void* (*allocate_persistent)(Context*, size_t bytes);
  Status (*allocate_for_eval)(Context*, size_t bytes, void** memory);
  Status (*request_scratch)(Context*, size_t bytes, int* index);
  void* (*get_scratch)(Context*, int index);
  Status (*resize_tensor_explicit)(Context*, Tensor*, int rank, const int* dims);
  Status (*preview_partitions)(Context*, const IntArray* nodes, DelegateParams**, int* count);
  Tensor* (*get_tensor)(const Context*, int index);
  void* (*get_eval_tensor)(const Context*, int index);
  Status (*get_metadata)(const Context*, const char* name, const char** data, size_t* bytes);
  Status (*acquire_subgraph)(Context*, int index, Context**);
  Status (*release_subgraph)(Context*, int index);
};

using CreateDelegate = Delegate* (*)(char** keys, char** values, size_t count,
                                     void (*report_error)(const char*));
using DestroyDelegate = void (*)(Delegate*);

// With 32-bit pointers, the length of a delegate's Registration moves the arguments after it.
inline constexpr bool kCanHost = sizeof(void*) == 8;

#define NPU_AT(Struct, field, offset) \
  static_assert(!kCanHost || offsetof(Struct, field) == (offset))
static_assert(sizeof(IntArray) == 4 && sizeof(FloatArray) == 4);
static_assert(!kCanHost || (sizeof(AffineQuantization) == 24 && sizeof(Tensor) == 112 &&
                            sizeof(Node) == 80 && sizeof(Registration) == 88 &&
                            sizeof(Delegate) == 56 && sizeof(DelegateParams) == 32 &&
                            sizeof(Context) == 200 && kTrustedRegistrationBytes == 60));
NPU_AT(AffineQuantization, axis, 16);
NPU_AT(Tensor, data, 8);
NPU_AT(Tensor, scale, 24);
NPU_AT(Tensor, allocation_type, 32);
NPU_AT(Tensor, bytes, 40);
NPU_AT(Tensor, name, 56);
NPU_AT(Tensor, buffer_handle, 72);
NPU_AT(Tensor, is_variable, 77);
NPU_AT(Tensor, scheme, 80);
NPU_AT(Tensor, quantization, 88);
NPU_AT(Node, user_data, 32);
NPU_AT(Node, builtin_data, 40);
NPU_AT(Node, custom_initial_data_size, 56);
NPU_AT(Node, delegate, 64);
NPU_AT(Registration, builtin_code, 40);
NPU_AT(Registration, custom_name, 48);
NPU_AT(Delegate, prepare, 8);
NPU_AT(Delegate, flags, 40);
NPU_AT(Context, tensors, 16);
NPU_AT(Context, report_error, 40);
NPU_AT(Context, get_node, 56);
NPU_AT(Context, replace_nodes, 64);
NPU_AT(Context, get_external_context, 80);
NPU_AT(Context, allocate_persistent, 112);
NPU_AT(Context, preview_partitions, 152);
NPU_AT(Context, get_metadata, 176);
#undef NPU_AT

}  // namespace npu::delegate::tfl
