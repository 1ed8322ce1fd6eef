#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/noe/api.h"
#include "backends/noe/noe.h"
#include "base/file_descriptor.h"

namespace npu::noe {

// A libnoe context, with one graph and its jobs. The caller keeps other threads out of libnoe.
class Session {
 public:
  explicit Session(const Settings& settings);
  ~Session() { close(); }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // The library and the NPU, in words.
  std::string describe() const;

  void load(const Buffer& cix);
  std::vector<Tensor> tensors(Side side) const;

  // libnoe copies exactly the sizes that it reported, unchecked.
  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           RunControl& control);

  // Cleans those that have ended, and counts the rest.
  size_t count_lost_jobs();
  void close() noexcept;

 private:
  void open_device();
  void check(const char* call, Status status) const;
  Status infer(std::span<const void* const> inputs, int32_t timeout_ms);
  bool settle_failure(Status status, bool was_reused, bool had_time_left);
  void clean_job() noexcept;

  const Api api_;
  const std::optional<Clock::duration> grace_;
  Context* context_ = nullptr;
  FileDescriptor file_;
  std::optional<uint64_t> graph_;
  std::optional<uint64_t> job_;
  bool reuses_jobs_;
  // We stopped waiting for these, and the NPU may still be writing to their buffers. They cannot be
  // cancelled, used again or cleaned.
  std::vector<uint64_t> lost_jobs_;
};

}  // namespace npu::noe
