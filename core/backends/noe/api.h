#pragma once

// The part of libnoe's ABI that we call, which versions 0.5, 0.6 and 3.x share.

#include <array>
#include <cstdint>
#include <string>

#include "backends/noe/status.h"

namespace npu::noe {

struct Context;
// A graph with dynamic shapes has a tensor of the third kind for each output.
enum class Side : uint32_t { kInput = 0, kOutput = 1, kOutputShape = 7 };

struct TensorDescriptor {
  uint32_t id;
  uint32_t size;
  float scale;
  int32_t zero_point;
  uint32_t data_type;
};

// The config of a job or of a graph points to a struct whose layout differs between versions, and
// whose default is all zeros. These words are larger than any version's.
using ConfigWords = std::array<uint64_t, 32>;
struct Config {
  ConfigWords* npu;
};
// The word of a graph's config that points to the folder of its separate weights.
inline constexpr size_t kWeightFolderWord = 3;

struct InputShape {
  uint32_t index;
  const uint32_t* sizes;
};
struct InputShapes {
  uint32_t count;
  const InputShape* items;
};

// Members are named as the functions are, without "noe_".
struct Api {
  // `named` is $NPU_NOE_LIBRARY. It is tried first, then the loader's path, and then CIX's own
  // folder. Throws DeviceAbsent if there is no such library.
  explicit Api(const std::string& named);

  // As it was opened.
  std::string file;
  // The version is known only as far as the library's symbols tell.
  enum class Version { k05OrUnknown, k06, k31OrLater } version = Version::k05OrUnknown;

  // Before 3.x it takes no device, and does not mind being passed one.
  Status (*init_context)(Context**, uint32_t device);
  Status (*deinit_context)(Context*);
  Status (*load_graph)(Context*, const char* path, uint64_t* graph, Config*);
  Status (*unload_graph)(Context*, uint64_t graph);
  Status (*get_tensor_count)(Context*, uint64_t graph, Side, uint32_t* count);
  Status (*get_tensor_descriptor)(Context*, uint64_t graph, Side, uint32_t index,
                                  TensorDescriptor*);
  Status (*create_job)(Context*, uint64_t graph, uint64_t* job, Config*);
  Status (*load_tensor)(Context*, uint64_t job, uint32_t index, const void* data);
  Status (*job_infer_sync)(Context*, uint64_t job, int32_t timeout_ms);
  Status (*get_tensor)(Context*, uint64_t job, Side, uint32_t index, void* data);
  Status (*clean_job)(Context*, uint64_t job);

  // These may be null.
  Status (*get_job_status)(Context*, uint64_t job, uint32_t* state, int32_t timeout_ms);
  Status (*get_target)(Context*, char* name);
  Status (*get_tensor_shape)(const char* path, Side, uint32_t index, char* name,
                             uint32_t* name_size, int32_t* shape, uint32_t* rank);
};

}  // namespace npu::noe
