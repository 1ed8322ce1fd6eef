#include "backends/ort/api.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <mutex>
#include <optional>
#include <utility>

#include "base/printable.h"

namespace npu::ort {
namespace {

constexpr const char* kCixFolder = "/usr/share/cix/lib/onnxruntime";
constexpr int64_t kOldestRelease = 20;
constexpr int64_t kFirstWithPlugins = 22;

struct EntryPoints {
  void* const* (*table)(uint32_t release);
  const char* (*version)();
};

Library open_onnxruntime(const std::string& named, std::string& opened) {
  std::vector<std::string> places;
  if (!named.empty()) places.push_back(named);
  for (const std::string& folder : {cat(kCixFolder, "/"), std::string()}) {
    for (const char* ending : {"so", "so.1", "so.1.20.0", "dylib"})
      places.push_back(cat(folder, "libonnxruntime.", ending));
  }
  for (const std::string& place : places) {
    opened = place;
    if (const std::optional<Library> library = Library::open(place)) return *library;
  }
  throw DeviceAbsent(cat(
      "ONNX Runtime's library is missing: it is not ",
      named.empty() ? "" : cat("at ", quote(named), ", which NPU_ORT_LIBRARY names, nor "), "in ",
      kCixFolder, ", nor on the loader's path; install it, or set NPU_ORT_LIBRARY to its path"));
}

struct PlacementLog {
  std::mutex mutex;
  std::vector<std::string> lines;
};
PlacementLog& placement_log() {
  static auto* log = new PlacementLog;
  return *log;
}

// Release 1.20 has no call that tells where nodes run. Every release logs it, from one function.
void hear(void* /*user*/, int32_t level, const char* /*category*/, const char* /*id*/,
          const char* origin, const char* message) noexcept {
  if (std::string_view(origin).ends_with("VerifyEachNodeIsAssignedToAnEp")) {
    const std::lock_guard lock(placement_log().mutex);
    placement_log().lines.emplace_back(message);
  } else if (level >= kLogErrors) {
    std::fprintf(stderr, "%s\n", message);
  }
}

}  // namespace

void Release::operator()(Handle handle) const { api->ask<void>(call, handle); }

Api& Api::open(const DeviceSettings& settings) {
  static auto* api = new Api(settings);
  return *api;
}

std::string Api::folder(const DeviceSettings& settings) {
  const std::filesystem::path named = settings.variable("NPU_ORT_LIBRARY");
  if (named.has_parent_path() && access(named.c_str(), F_OK) == 0) return named.parent_path();
  return access(kCixFolder, F_OK) == 0 ? kCixFolder : "";
}

Api::Api(const DeviceSettings& settings)
    : library_(open_onnxruntime(settings.variable("NPU_ORT_LIBRARY"), file_)) {
  const auto entry = reinterpret_cast<const EntryPoints* (*)()>(library_.find("OrtGetApiBase"));
  if (entry == nullptr)
    fail(ErrorKind::kDevice, quote(file_), " is not ONNX Runtime: it lacks OrtGetApiBase");
  const std::string version = printable(entry()->version());
  label_ = cat("ONNX Runtime ", version, " (", file_, ")");
  // Asking for a table that is too new would only print a complaint.
  const size_t dot = version.find('.') + 1;
  release_ = parse_integer(version.substr(dot, version.find('.', dot) - dot)).value_or(0);
  if (!version.starts_with("1.")) release_ = kFirstWithPlugins;
  if (release_ >= kOldestRelease) table_ = entry()->table(std::min(release_, kFirstWithPlugins));
  if (table_ == nullptr)
    fail(ErrorKind::kDevice, label_, " is too old; 1.", kOldestRelease, " or later is needed");
  environment_ = get(Call::kCreateEnvWithLogger, &hear, Handle{}, kLogErrors, "npu");
  call(Call::kDisableTelemetry, environment_);
}

bool Api::has_plugins() const { return release_ >= kFirstWithPlugins; }

void Api::check(Handle status) const {
  if (status == nullptr) return;
  const Owned owned = own(status, Call::kReleaseStatus);
  enum Code { kBadArgument = 2, kBadProtobuf = 7, kNotImplemented = 9, kBadGraph = 10 };
  const auto code = ask<int32_t>(Call::kErrorCode, status);
  const ErrorKind kind = code == kBadArgument                        ? ErrorKind::kInvalidArgument
                         : code == kNotImplemented                   ? ErrorKind::kUnsupported
                         : code == kBadProtobuf || code == kBadGraph ? ErrorKind::kInvalidModel
                                                                     : ErrorKind::kDevice;
  std::string message = ask<const char*>(Call::kErrorMessage, status);
  std::ranges::replace(message, '\n', ' ');
  fail(kind, "ONNX Runtime says: ", printable(message));
}

std::vector<std::string> Api::take_placement_log() {
  const std::lock_guard lock(placement_log().mutex);
  return std::exchange(placement_log().lines, {});
}

}  // namespace npu::ort
