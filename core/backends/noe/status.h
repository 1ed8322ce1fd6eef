#pragma once

#include <cstdint>
#include <string>

namespace npu::noe {

// libnoe's own numbers.
enum class Status : uint32_t {
  kSuccess = 0,
  kOpenDeviceFailed = 0x3,
  kDeviceAbnormal = 0x4,
  kUnknownBinary = 0x7,
  kInvalidBinary = 0x9,
  kReadFileFailed = 0xE,
  kJobException = 0x11,
  kJobTimeout = 0x12,
  kTimeout = 0x23,
  kTimeoutOfVersion3 = 0x44,
};

constexpr bool is_timeout(Status status) {
  return status == Status::kJobTimeout || status == Status::kTimeout ||
         status == Status::kTimeoutOfVersion3;
}

// "the job did not finish in time (NOE_STATUS_ERROR_TIMEOUT, 0x23)".
std::string to_text(Status status);

}  // namespace npu::noe
