#pragma once

// What every C function shares: catching errors, and reading and writing the caller's structs.

#include <npu.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/options.h"
#include "runtime/compute.h"
#include "runtime/graph.h"

struct npu_context {
  std::shared_ptr<npu::runtime::Context> context;
  npu::runtime::ComputeUnits compute{context};
};

struct npu_graph {
  npu_graph(const npu_context& context, const npu::runtime::Source& source,
            const npu::runtime::LoadOptions& options);

  std::shared_ptr<npu::runtime::Graph> graph;
  std::vector<const char*> signatures;
};

namespace npu::capi {

// Keeps the exception that is being handled for npu_last_error.
npu_status remember_current_error() noexcept;

template <class Body>
npu_status guard(const Body& body) {
  try {
    body();
    return NPU_OK;
  } catch (const std::exception&) {
    return remember_current_error();
  }
}

[[noreturn]] void fail_null(const char* name);

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail_null(name);
  return *pointer;
}
#define NPU_REQUIRED(pointer) ::npu::capi::required(pointer, #pointer)

template <class T>
const T& item_at(const std::vector<T>& items, size_t index, const char* noun, const char* owner) {
  if (index < items.size()) return items[index];
  fail(ErrorKind::kInvalidArgument, "there is no ", noun, " ", index, "; ", owner, " has ",
       counted(items.size(), noun));
}

// Null is fine for an array of nothing.
void check_array(const void* data, size_t count, const char* name);
// The same for an array of elements, whose count may also be too large to be true.
void check_list(const void* data, size_t count, const char* name);
// A size or capacity, which may be given as SIZE_MAX.
int64_t to_size(size_t size);

// Refuses those that this release does not know.
void check_flags(uint32_t flags, uint32_t known);

// An older struct may be less aligned than today's, so this does not go through its type.
inline bool has_size(const void* structure, size_t size) {
  return structure != nullptr && std::memcmp(structure, &size, sizeof size) == 0;
}

size_t stated_size(const void* structure, const char* name);
// `short_ends` are the sizes that are not whole words, and yet end where a member does.
void read_struct_bytes(const void* from, void* to, size_t known_size, const char* name,
                       std::span<const size_t> short_ends);
void write_struct_bytes(const void* from, void* to, size_t known_size, const char* name);

template <class Struct>
inline constexpr std::array<size_t, 0> kShortEnds{};
template <>
inline constexpr std::array kShortEnds<npu_tensor>{offsetof(npu_tensor, rank)};
template <>
inline constexpr std::array kShortEnds<npu_descriptor>{
    offsetof(npu_descriptor, type),       offsetof(npu_descriptor, real_type),
    offsetof(npu_descriptor, zero_point), offsetof(npu_descriptor, axis_count),
    offsetof(npu_descriptor, flags),      offsetof(npu_descriptor, raw_zero_point)};
template <>
inline constexpr std::array kShortEnds<npu_transform>{offsetof(npu_transform, height),
                                                      offsetof(npu_transform, tensor_height)};

// The caller's struct, which may be from an older or a newer header.
template <class Struct>
Struct read_struct(const Struct* from, const char* name) {
  if (has_size(from, sizeof(Struct))) return *from;
  Struct known{};
  read_struct_bytes(from, &known, sizeof known, name, kShortEnds<Struct>);
  return known;
}
template <class Struct>
void write_struct(const Struct& from, Struct* to, const char* name) {
  if (!has_size(to, sizeof from)) return write_struct_bytes(&from, to, sizeof from, name);
  *to = from;
  to->struct_size = sizeof from;
}

Options to_options(const npu_option* options, size_t count, const char* noun = "option");
ir::Type to_type(npu_type type);
ir::Shape to_shape(const int64_t* dimensions, int32_t rank);
runtime::HostTensor to_tensor(const npu_tensor* tensor, const char* name, bool needs_data = true);

// A null shape is left unranked, unless `null_is_scalar` and the rank is 0.
ir::Value to_value(const npu_descriptor* descriptor, bool null_is_scalar);
// It points into the value and the name.
npu_descriptor to_descriptor(const ir::Value& value, const std::string& name, uint32_t id);
npu_descriptor to_descriptor(const runtime::Port& port);

// It borrows the bytes.
runtime::Source memory_source(const void* data, size_t size);

npu_report* make_report(Schedule schedule);

}  // namespace npu::capi
