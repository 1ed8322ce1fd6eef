#pragma once

#include <cstdint>
#include <exception>
#include <string>

#include "base/text.h"

namespace npu {

// Numbered as npu_status is.
enum class ErrorKind : int32_t {
  kInvalidArgument = 1,
  kInvalidInput,
  kInvalidModel,
  kUnsupported,
  kIo,
  kDevice,
  kTimeout,
  kCancelled,
  kLimit,
  kInternal,
};

const char* kind_name(ErrorKind kind);

// The core's one exception. The C ABI turns it into a status.
class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string detail, int system_error = 0);

  // Any exception that is being handled, as an Error.
  static Error current();

  ErrorKind kind() const { return kind_; }
  int system_error() const { return system_error_; }
  // The message without its kind.
  const std::string& detail() const { return detail_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  ErrorKind kind_;
  int system_error_;
  std::string detail_;
  std::string message_;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, cat(parts...));
}

// For what a model must hold to make sense.
template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) fail(ErrorKind::kInvalidModel, parts...);
}

// For what a sound model may ask for, and we cannot do.
template <class... Parts>
void require_support(bool holds, const Parts&... parts) {
  if (!holds) fail(ErrorKind::kUnsupported, parts...);
}

// A shape rule blames the model. Where the shapes came from the caller, `kind` is to blame instead.
template <class Action>
auto blaming(ErrorKind kind, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidModel) throw;
    throw Error(kind, error.detail());
  }
}

}  // namespace npu
