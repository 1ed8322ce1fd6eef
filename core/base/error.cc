#include "base/error.h"

#include <new>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "base/printable.h"

namespace npu {

const char* kind_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidArgument:
      return "invalid argument";
    case ErrorKind::kInvalidInput:
      return "invalid input";
    case ErrorKind::kInvalidModel:
      return "invalid model";
    case ErrorKind::kUnsupported:
      return "unsupported";
    case ErrorKind::kIo:
      return "io";
    case ErrorKind::kDevice:
      return "device";
    case ErrorKind::kTimeout:
      return "timeout";
    case ErrorKind::kCancelled:
      return "cancelled";
    case ErrorKind::kLimit:
      return "limit";
    case ErrorKind::kInternal:
      return "internal";
  }
  return "unknown";
}

// Whatever a message was made of, it leaves as one line of UTF-8.
Error::Error(ErrorKind kind, std::string detail, int system_error)
    : kind_(kind), system_error_(system_error), detail_(std::move(detail)) {
  detail_ = printable(detail_);
  message_ = cat(kind_name(kind), ": ", detail_);
}

Error Error::current() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorKind::kLimit, "out of memory"};
  } catch (const std::length_error&) {
    return {ErrorKind::kLimit, "out of memory"};
  } catch (const std::system_error& error) {
    return {ErrorKind::kLimit, cat("the system refused a resource: ", error.what()),
            error.code().value()};
  } catch (const std::exception& error) {
    return {ErrorKind::kInternal, error.what()};
  }
}

}  // namespace npu
