#include "backends/noe/status.h"

#include <array>
#include <cstdio>

#include "base/text.h"

namespace npu::noe {
namespace {

struct NamedStatus {
  uint32_t code;
  // It is the part of the name after "NOE_STATUS_".
  const char* name;
  const char* meaning;
};

constexpr NamedStatus kNamedStatuses[] = {
    {0x01, "ERROR_NULL_PTR", "an argument is null"},
    {0x02, "ERROR_INVALID_CTX", "the context is not valid"},
    {0x03, "ERROR_OPEN_DEV_FAIL", "the device cannot be opened"},
    {0x04, "ERROR_DEV_ABNORMAL", "the device is in an abnormal state, or the wait was interrupted"},
    {0x05, "ERROR_DEINIT_FAIL", "the context cannot be closed"},
    {0x06, "ERROR_INVALID_CONFIG", "the configuration is not valid"},
    {0x07, "ERROR_UNKNOWN_BIN", "the file is of an unknown kind"},
    {0x08, "ERROR_GVERSION_UNSUPPORTED",
     "the graph is from a cixbuild that this libnoe does not support"},
    {0x09, "ERROR_INVALID_GBIN", "the graph is damaged"},
    {0x0A, "ERROR_TARGET_NOT_FOUND", "the graph was compiled for another NPU"},
    {0x0B, "ERROR_INVALID_GRAPH_ID", "there is no such graph"},
    {0x0C, "ERROR_OPEN_FILE_FAIL", "a file cannot be opened"},
    {0x0D, "ERROR_MAP_FILE_FAIL", "a file cannot be mapped"},
    {0x0E, "ERROR_READ_FILE_FAIL", "a file cannot be read"},
    {0x0F, "ERROR_WRITE_FILE_FAIL", "a file cannot be written"},
    {0x10, "ERROR_INVALID_JOB_ID", "there is no such job"},
    {0x11, "ERROR_JOB_EXCEPTION", "the job raised an exception on the NPU"},
    {0x12, "ERROR_JOB_TIMEOUT", "the job did not finish in time"},
    {0x13, "ERROR_OP_NOT_SUPPORTED", "the operation is not supported"},
    {0x14, "ERROR_INVALID_OP",
     "the call was refused, as when libnoe and the kernel driver are from different releases"},
    {0x15, "ERROR_INVALID_SIZE", "a size is not valid"},
    {0x16, "ERROR_BUF_ALLOC_FAIL", "the NPU is out of memory"},
    {0x17, "ERROR_BUF_FREE_FAIL", "a buffer cannot be freed"},
    {0x18, "ERROR_INVALID_CORE_ID", "there is no such core"},
    {0x19, "ERROR_RESERVE_SRAM_FAIL", "SRAM cannot be reserved"},
    {0x1A, "ERROR_INVALID_TENSOR_ID", "there is no such tensor"},
    {0x1B, "ERROR_INVALID_CLUSTER_ID", "there is no such cluster"},
    {0x1C, "ERROR_INVALID_PARTITION_ID", "there is no such partition"},
    {0x1D, "ERROR_PRINTF_FAIL", "the NPU's printed output cannot be read"},
    {0x1E, "ERROR_INVALID_TENSOR_TYPE", "there is no such kind of tensor"},
    {0x1F, "ERROR_INVALID_GM", "the setting of global memory is not valid"},
    {0x20, "ERROR_INVALID_SEGMMU", "the setting of the segment MMU is not valid"},
    {0x21, "ERROR_INVALID_QOS", "the priority is not valid"},
    {0x22, "ERROR_INVALID_TENSOR_CNT", "the number of tensors is wrong"},
    {0x23, "ERROR_TIMEOUT", "the job did not finish in time"},
    {0x24, "ERROR_NO_BATCH_QUEUE", "there is no batch queue"},
    {0x25, "ERROR_MARK_SHARED_TENSOR", "a tensor cannot be marked as shared"},
    {0x26, "ERROR_SET_SHARED_TENSOR", "a shared tensor cannot be set"},
    {0x27, "ERROR_DMABUF_SHARED_IO", "a tensor is in a shared DMA buffer"},
    {0x28, "ERROR_GET_SHAPE_FAILED", "a shape cannot be read"},
    {0x29, "ERROR_SET_SHAPE_FAILED", "a shape cannot be set"},
    {0x30, "ERROR_NOT_CONFIG_SHAPE", "the graph has open shapes, which were not set"},
    {0x31, "ERROR_UNMATCH_OUT_SHAPE", "an output has an unexpected shape"},
    {0x32, "ERROR_ZERO_TENSOR_SIZE", "a tensor is empty"},
    {0x33, "ERROR_ALLOC_GRIP_ID", "no grid id is free"},
    {0x34, "ERROR_ALLOC_GROUP_ID", "no group id is free"},
    {0x35, "ERROR_NOT_FOUND_IN_HASHTABLE", "an entry is missing from the driver's table"},
    {0x36, "ERROR_INVALID_COREDUMP", "the core dump is not valid"},
    {0x37, "ERROR_JOB_DISPATCH_FAIL", "the job cannot be dispatched"},
    {0x40, "INVALID_ARGUMENT", "an argument is not valid"},
    {0x41, "OUT_OF_MEMORY", "it is out of memory"},
    {0x42, "DEVICE_ERROR", "the device failed"},
    {0x43, "NOT_SUPPORTED", "the call is not supported"},
    {0x44, "TIMEOUT", "the job did not finish in time"},
    {0x45, "ERROR", "it failed without a reason"},
};

// Those that the NPU itself raises.
struct StatusRange {
  uint32_t first;
  uint32_t last;
  const char* meaning;
};

constexpr StatusRange kStatusRanges[] = {
    {0x200, 0x200, "the NPU reported an unknown error"},
    {0x300, 0x300, "the NPU was interrupted"},
    {0x301, 0x301, "the NPU reported a system error"},
    {0x380, 0x383, "an operation is out of the NPU's specification"},
    {0x400, 0x407, "the NPU reached outside a memory range"},
    {0x480, 0x487, "the NPU reported an arithmetic error"},
};

}  // namespace

std::string to_text(Status status) {
  const auto code = static_cast<uint32_t>(status);
  std::array<char, 16> digits{};
  std::snprintf(digits.data(), digits.size(), "0x%X", code);
  const char* number = digits.data();
  for (const auto& [known, name, meaning] : kNamedStatuses) {
    if (code == known) return cat(meaning, " (NOE_STATUS_", name, ", ", number, ")");
  }
  for (const auto& [first, last, meaning] : kStatusRanges) {
    if (code >= first && code <= last) return cat(meaning, " (status ", number, ")");
  }
  return cat("it gave a status that no known version has (", number, ")");
}

}  // namespace npu::noe
