#include "backends/ort/provider.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "backends/ort/ort.h"

namespace npu::ort {
namespace {

constexpr std::string_view kSuffix = "ExecutionProvider";

std::string in_case(std::string text, int (*change)(int)) {
  for (char& letter : text) letter = static_cast<char>(change(static_cast<unsigned char>(letter)));
  return text;
}

std::string short_name(std::string name) {
  if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  return name;
}

bool is_session_entry(const std::string& key) {
  return key.starts_with("session.") || key.starts_with("ep.") || key.starts_with("optimization.");
}

}  // namespace

Provider::Provider(const Api& api, const DeviceSettings& settings)
    : api_(api), settings_(settings), name_(in_case(short_name(settings.argument), tolower)) {
  if (name_.find_first_of("/.") != std::string::npos) {
    register_plugin();
  } else if (!is_cpu()) {
    find_built_in();
  }
}

void Provider::find_built_in() {
  char** names = nullptr;
  int count = 0;
  api_.call(Call::kProviders, &names, &count);
  std::vector<std::string> known;
  for (const char* name : std::span(names, count)) known.push_back(short_name(name));
  api_.call(Call::kReleaseProviders, names, count);
  for (const std::string& name : known) {
    if (in_case(name, tolower) == name_) built_in_ = name;
  }
  // A vendor's build need not list its own.
  const std::string spelled = is_zhouyi() ? "Zhouyi" : short_name(settings_.argument);
  if (built_in_.empty() &&
      api_.library().find(cat("OrtSessionOptionsAppendExecutionProvider_", spelled).c_str()))
    built_in_ = spelled;
  if (built_in_.empty())
    throw DeviceAbsent(cat(api_.label(), " lacks ", label(), "; it has ", join(known)));
}

void Provider::register_plugin() {
  const std::filesystem::path path = std::filesystem::absolute(settings_.argument);
  if (access(path.c_str(), F_OK) != 0)
    throw DeviceAbsent(cat(label(), " is not installed: there is no such file"));
  if (!api_.has_plugins())
    fail(ErrorKind::kDevice, label(),
         " is a plug-in, which needs release 1.22 or later, and this is ", api_.label());
  const auto list = [&] {
    Handle* first = nullptr;
    size_t count = 0;
    api_.call(Call::kDevices, api_.environment(), &first, &count);
    return std::vector<Handle>(first, first + count);
  };
  const std::vector<Handle> before = list();
  // Qualcomm's takes the name that it is given, and ONNX Runtime knows that provider by its usual
  // one.
  const std::string stem = path.stem();
  const std::string name = cat(in_case(stem.substr(stem.rfind('_') + 1), toupper), kSuffix);
  api_.call(Call::kRegisterPlugin, api_.environment(), name.c_str(), path.c_str());
  std::vector<Handle> added = list();
  std::erase_if(added, [&](Handle device) { return std::ranges::count(before, device) > 0; });
  if (added.empty()) throw DeviceAbsent(cat(label(), " found no device"));
  // The types count up from the CPU, through the GPU, to the NPU.
  devices_ = {std::ranges::max(added, {}, [&](Handle device) {
    return api_.ask<int32_t>(Call::kHardwareType, api_.ask<Handle>(Call::kDeviceHardware, device));
  })};
}

void Provider::add_to(Handle session_options) const {
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : settings_.options) {
    if (is_session_entry(key)) {
      api_.call(Call::kAddConfigEntry, session_options, key.c_str(), value.c_str());
    } else {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
  }
  if (!devices_.empty()) {
    return api_.call(Call::kAppendDevices, session_options, api_.environment(), devices_.data(),
                     devices_.size(), keys.data(), values.data(), keys.size());
  }
  // These functions take nothing more, or one number whose default is 0. OpenVINO's takes a string.
  const auto by_symbol = reinterpret_cast<Handle (*)(Handle, intptr_t)>(
      api_.library().find(cat("OrtSessionOptionsAppendExecutionProvider_", built_in_).c_str()));
  if ((is_cpu() || is_zhouyi()) && !keys.empty())
    fail(ErrorKind::kInvalidArgument, label(), " has no option ", quote(keys[0]));
  if (is_cpu()) return;
  if (by_symbol != nullptr && keys.empty() && name_ != "openvino")
    return api_.check(by_symbol(session_options, 0));
  // This call spells two providers otherwise than the list does.
  const std::string name =
      name_ == "xnnpack" || name_ == "azure" ? in_case(name_, toupper) : built_in_;
  api_.call(Call::kAppendProvider, session_options, name.c_str(), keys.data(), values.data(),
            keys.size());
}

void Provider::require_device() const {
  if (!is_zhouyi() || access("/dev/aipu", F_OK) == 0) return;
  throw DeviceAbsent(
      "the NPU's device /dev/aipu is missing; load its kernel module, aipu or armchina_npu");
}

std::string cache_folder(const DeviceSettings& settings) {
  if (settings.cache) return *settings.cache;
  const std::string shared = settings.variable("XDG_CACHE_HOME");
  const std::string home = settings.variable("HOME");
  return !shared.empty() ? shared + "/npu/models"
         : !home.empty() ? home + "/.cache/npu/models"
                         : "";
}

std::string usual_provider() { return "zhouyi"; }

std::vector<std::string> worker_environment(const DeviceSettings& settings) {
  std::vector<std::string> environment = settings.environment;
  const auto set = [&](const char* name, const std::string& value) {
    std::erase_if(environment,
                  [&](const std::string& pair) { return pair.starts_with(cat(name, "=")); });
    environment.push_back(cat(name, "=", value));
  };
  // The library may report before it can be told not to.
  set("ORT_DISABLE_TELEMETRY", "1");
  // CIX's libraries do not find each other.
  const std::string folder = Api::folder(settings);
  if (folder.empty()) return environment;
  const std::string searched = settings.variable("LD_LIBRARY_PATH");
  set("LD_LIBRARY_PATH", searched.empty() ? folder : cat(folder, ":", searched));
  if (in_case(short_name(settings.argument), tolower) != "zhouyi") return environment;

  // Its provider would look for both of these in the current folder. The second is so spelt.
  if (settings.variable("OPERATOR_PATH").empty()) set("OPERATOR_PATH", folder + "/operator");
  if (!settings.variable("INTERMIDIATE_PATH").empty()) return environment;
  std::error_code error;
  std::filesystem::path scratch = cache_folder(settings);
  if (!scratch.empty()) std::filesystem::create_directories(scratch /= "zhouyi", error);
  set("INTERMIDIATE_PATH",
      access(scratch.c_str(), W_OK) == 0 ? scratch : std::filesystem::temp_directory_path(error));
  return environment;
}

}  // namespace npu::ort
