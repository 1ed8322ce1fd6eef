#pragma once

// The part of ONNX Runtime's C API that we call. That is a table of functions which only grows, so
// each is known by its place.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backends/device.h"
#include "process/library.h"

namespace npu::ort {

// Every kind of handle is opaque.
using Handle = void*;

enum class Call : uint16_t {
  kErrorCode = 1,
  kErrorMessage = 2,
  kCreateEnvWithLogger = 4,
  kDisableTelemetry = 6,
  kCreateSession = 7,
  kCreateSessionFromArray = 8,
  kRun = 9,
  kCreateSessionOptions = 10,
  kSetSessionLogLevel = 22,
  kSetThreads = 24,
  kInputCount = 30,
  kOutputCount = 31,
  kInputTypeInfo = 33,
  kOutputTypeInfo = 34,
  kInputName = 36,
  kOutputName = 37,
  kCreateRunOptions = 39,
  kSetRunLogLevel = 41,
  kTerminate = 46,
  kWrapTensor = 49,
  kTensorData = 51,
  kAsTensorInfo = 55,
  kElementType = 60,
  kRank = 61,
  kDimensions = 62,
  kTensorInfo = 65,
  kCreateMemoryInfo = 69,
  kFree = 76,
  kDefaultAllocator = 78,
  kReleaseStatus = 93,
  kReleaseMemoryInfo = 94,
  kReleaseSession = 95,
  kReleaseValue = 96,
  kReleaseRunOptions = 97,
  kReleaseTypeInfo = 98,
  kReleaseTensorInfo = 99,
  kReleaseSessionOptions = 100,
  kFixDimension = 124,
  kProviders = 125,
  kReleaseProviders = 126,
  kAddConfigEntry = 130,
  kAppendProvider = 216,
  // These came with plug-ins, in release 1.22.
  kRegisterPlugin = 301,
  kDevices = 303,
  kAppendDevices = 304,
  kHardwareType = 307,
  kDeviceHardware = 316,
};

inline constexpr int32_t kLogEverything = 0;
inline constexpr int32_t kLogErrors = 3;

class Api;
struct Release {
  const Api* api = nullptr;
  Call call{};
  void operator()(Handle handle) const;
};
using Owned = std::unique_ptr<void, Release>;

// The library, with its environment. A worker has one, which it never frees.
class Api {
 public:
  // Throws DeviceAbsent if there is no such library.
  static Api& open(const DeviceSettings& settings);
  // The folder that it will be opened from, if that is known without the loader.
  static std::string folder(const DeviceSettings& settings);

  // Each argument must have the very type that the function takes.
  template <class Result, class... Arguments>
  Result ask(Call function, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(table_[static_cast<size_t>(function)])(
        arguments...);
  }
  // For a function that returns a status.
  template <class... Arguments>
  void call(Call function, Arguments... arguments) const {
    check(ask<Handle>(function, arguments...));
  }
  // For one that also gives a result, through its last argument.
  template <class Result = Handle, class... Arguments>
  Result get(Call function, Arguments... arguments) const {
    Result result{};
    call(function, arguments..., &result);
    return result;
  }
  Owned own(Handle handle, Call release) const { return {handle, Release{this, release}}; }
  // Releases a status, and throws unless it is success.
  void check(Handle status) const;

  Handle environment() const { return environment_; }
  const Library& library() const { return library_; }
  bool has_plugins() const;
  // 'ONNX Runtime 1.20.0 ("PATH")'.
  const std::string& label() const { return label_; }
  const std::string& file() const { return file_; }
  // Returns what it has logged of the placement of nodes since the last call.
  static std::vector<std::string> take_placement_log();

 private:
  explicit Api(const DeviceSettings& settings);

  std::string file_;
  const Library library_;
  std::string label_;
  int64_t release_ = 0;
  void* const* table_ = nullptr;
  Handle environment_ = nullptr;
};

}  // namespace npu::ort
