#include "backends/delegate/plugin.h"

#include <array>
#include <exception>
#include <optional>

#include "process/library.h"

namespace npu::delegate {
namespace {

// The callback that a delegate is created with takes no context, so there is one log for all.
struct Complaints {
  std::mutex mutex;
  std::array<char, 1024> text;
  size_t size;
};
constinit Complaints complaints{};

std::string take_complaints() {
  const std::lock_guard lock(complaints.mutex);
  return {complaints.text.data(), std::exchange(complaints.size, 0)};
}

Library open_library(const std::string& path, const std::string& label) {
  require_support(tfl::kCanHost, "delegates need a 64-bit system");
  if (path.empty()) fail(ErrorKind::kInvalidArgument, "the delegate's path is empty");
  std::optional<Library> library = Library::open(path);
  // Debian keeps Teflon off the loader's path.
  if (!library && path == "libteflon.so") library = Library::open(find_teflon());
  if (!library) throw DeviceAbsent(label + " is not installed: there is no such library");
  return *library;
}

template <class Function>
Function find_entry(const Library& library, const char* name, const std::string& label) {
  if (void* symbol = library.find(name)) return reinterpret_cast<Function>(symbol);
  require_support(library.find("TFL_TheStableDelegate") == nullptr, label,
                  " is an opaque delegate, which only TFLite can host; use its classic build");
  fail(ErrorKind::kDevice, label, " is not a TFLite external delegate: it lacks ", name);
}

}  // namespace

std::timed_mutex& delegate_mutex() {
  // Never freed: a thread may still be running when the host exits.
  static auto* mutex = new std::timed_mutex;
  return *mutex;
}

void note_complaint(std::string_view text) noexcept {
  const std::lock_guard lock(complaints.mutex);
  const auto append = [](std::string_view part) {
    complaints.size += part.copy(complaints.text.data() + complaints.size,
                                 complaints.text.size() - complaints.size);
  };
  if (complaints.size > 0) append("; ");
  append(text.substr(0, text.find_last_not_of('\n') + 1));
}

std::string attempt(std::string_view failure, FunctionRef<bool()> call) {
  take_complaints();
  try {
    if (call()) return "";
  } catch (const std::exception& exception) {  // Arm NN throws.
    note_complaint(exception.what());
  } catch (...) {
    note_complaint("it threw an exception");
  }
  const std::string said = take_complaints();
  return said.empty() ? std::string(failure) : cat(failure, ": ", quote(said));
}

Plugin::Plugin(const DeviceSettings& settings)
    : label_(cat("the delegate ", quote(settings.argument))), options_(settings.options) {
  const std::lock_guard lock(delegate_mutex());
  const Library library = open_library(settings.argument, label_);
  const auto create =
      find_entry<tfl::CreateDelegate>(library, "tflite_plugin_create_delegate", label_);
  destroy_ = find_entry<tfl::DestroyDelegate>(library, "tflite_plugin_destroy_delegate", label_);
  for (auto& [key, value] : options_) {
    keys_.push_back(key.data());
    values_.push_back(value.data());
  }
  const char* const failure =
      options_.empty() ? " found no device" : " found no device, or refused its options";
  std::string problem = attempt(label_ + failure, [&] {
    delegate_ = create(keys_.data(), values_.data(), keys_.size(),
                       [](const char* text) { note_complaint(text == nullptr ? "" : text); });
    return delegate_ != nullptr;
  });
  if (!problem.empty()) throw DeviceAbsent(std::move(problem));
  if (delegate_->prepare == nullptr) {
    destroy_(delegate_);
    fail(ErrorKind::kUnsupported, label_,
         " has no Prepare function; it may be an opaque delegate, which only TFLite can host");
  }
}

Plugin::~Plugin() {
  const std::lock_guard lock(delegate_mutex());
  attempt("", [&] {
    destroy_(delegate_);
    return true;
  });
}

}  // namespace npu::delegate
