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
  explicit Session(const DeviceSettings& settings);
  ~Session() { close(); }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // The library and the NPU, in words.
  std::string describe() const;

  void load(const Buffer& cix, const std::string& folder);
  bool is_dynamic() const;
  // Every job gets these shapes. It runs once, since only that tells the sizes of the outputs.
  void fix_shapes(std::vector<ir::Shape> shapes);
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
  TensorDescriptor describe_tensor(Side side, uint32_t index) const;
  void create_job();
  void run_job(std::span<const void* const> inputs, RunControl& control);
  Status infer(std::span<const void* const> inputs, int32_t timeout_ms);
  bool settle_failure(Status status, bool was_trial);
  void clean_job() noexcept;

  const Api api_;
  const std::optional<Clock::duration> grace_;
  Context* context_ = nullptr;
  FileDescriptor file_;
  std::optional<uint64_t> graph_;
  std::optional<uint64_t> job_;
  bool reuses_jobs_;
  // Until a reused job has ended well, its wait is cut to this.
  std::optional<std::chrono::milliseconds> trial_wait_;
  bool has_reused_job_ = false;
  // These are empty unless the graph's shapes are dynamic.
  std::vector<ir::Shape> input_shapes_;
  std::vector<ir::Shape> output_shapes_;
  std::vector<uint32_t> output_sizes_;
  // libnoe may keep this address.
  std::string folder_;
  // We stopped waiting for these, and the NPU may still be writing to their buffers. They cannot be
  // cancelled, used again or cleaned.
  std::vector<uint64_t> lost_jobs_;
};

}  // namespace npu::noe
