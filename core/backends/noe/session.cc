#include "backends/noe/session.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "backends/noe/container.h"
#include "backends/noe/tensor.h"
#include "base/arithmetic.h"
#include "base/system.h"

namespace npu::noe {
namespace {

constexpr const char* kDeviceFile = "/dev/aipu";
constexpr uint32_t kMostTensors = 1 << 16;
// A run without a deadline waits this long, since one kernel driver can lose a job, and the wait
// would never end.
constexpr std::chrono::minutes kLongestWait(1);

constexpr std::chrono::milliseconds kLeastTrialWait(250);

// libnoe 3.x opens its driver by name, which fails when their folder is off the loader's path.
void point_to_driver_beside(const std::string& libnoe) {
  const auto driver = std::filesystem::path(libnoe).replace_filename("libaipudrv.so");
  if (driver.has_parent_path() && access(driver.c_str(), F_OK) == 0) {
    setenv("AIPU_LIB_PATH", driver.c_str(), /*overwrite=*/0);
  }
}

FileDescriptor file_holding(const Buffer& bytes) {
  FileDescriptor file = anonymous_file(bytes.size());
  for (int64_t done = 0; done < bytes.size();) {
    const ssize_t written = pwrite(file.get(), bytes.data() + done, bytes.size() - done, done);
    check_system_call(written > 0, "hold the model in memory");
    done += written;
  }
  return file;
}

// A job that times out is lost, so in a worker it may use most of the grace period too.
std::chrono::milliseconds time_to_wait(const RunControl& control, Clock::duration grace) {
  if (control.deadline() == kNever) return kLongestWait;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(control.deadline() - Clock::now());
  const auto slack = std::chrono::ceil<std::chrono::milliseconds>(grace / 4 * 3);
  // Zero would mean no limit.
  return std::chrono::milliseconds(std::clamp<int64_t>((left + slack).count(), 1, INT32_MAX));
}

}  // namespace

Session::Session(const DeviceSettings& settings)
    : api_(settings.variable("NPU_NOE_LIBRARY")),
      grace_(settings.grace),
      reuses_jobs_(settings.reuses_jobs.value_or(api_.version != Api::Version::k06)) {
  // Only a worker has no other thread that may be reading the environment.
  if (grace_) point_to_driver_beside(api_.file);
  open_device();
}

void Session::open_device() {
  const Status status = api_.init_context(&context_, 0);
  if (status == Status::kSuccess) return;
  const std::string failure = cat("noe_init_context failed: ", status);
  const int obstacle = access(kDeviceFile, R_OK | W_OK) == 0 ? 0 : errno;
  if (status == Status::kOpenDeviceFailed && obstacle == ENOENT) {
    throw DeviceAbsent(cat("the NPU's device ", kDeviceFile,
                           " is missing; load its kernel module, aipu or armchina_npu (", failure,
                           ")"));
  }
  if (obstacle == EACCES) {
    fail(ErrorKind::kDevice, failure, "; give this user the right to read and write ", kDeviceFile);
  }
  const bool needs_driver = api_.version == Api::Version::k31OrLater;
  fail(ErrorKind::kDevice, failure, "; the kernel driver must be loaded, and from libnoe's release",
       needs_driver ? ", and libnoe needs libaipudrv.so, which AIPU_LIB_PATH may name" : "");
}

void Session::check(const char* call, Status status) const {
  if (status == Status::kSuccess) return;
  ErrorKind kind = is_timeout(status) ? ErrorKind::kTimeout : ErrorKind::kDevice;
  if (!graph_ && (status == Status::kUnknownBinary || status == Status::kInvalidBinary)) {
    kind = ErrorKind::kInvalidModel;
  }
  fail(kind, call, " failed: ", status);
}

std::string Session::describe() const {
  // It takes no length, and writes no terminator.
  std::array<char, 1024> target{};
  const bool has_target =
      api_.get_target != nullptr && api_.get_target(context_, target.data()) == Status::kSuccess;
  constexpr std::array kVersions{"0.5 or an unknown version", "0.6", "3.1 or later"};
  return cat("libnoe ", kVersions[static_cast<size_t>(api_.version)], " (", api_.file,
             ") opened the NPU", has_target ? cat(" ", target.data()) : "");
}

void Session::load(const Buffer& cix, const std::string& folder) {
  check_container(cix);
  // The call that takes bytes wants only a part of the file, so it is given a path to our copy.
  file_ = file_holding(cix);
  folder_ = folder;
  ConfigWords words{};
  words[kWeightFolderWord] = reinterpret_cast<uintptr_t>(folder_.c_str());
  Config config{&words};
  uint64_t graph = 0;
  const Status status = api_.load_graph(context_, path_of(file_).c_str(), &graph, &config);
  if (status == Status::kReadFileFailed) {
    fail(ErrorKind::kIo, "noe_load_graph failed: ", status,
         "; if the .cix has separate weight files, put them in ",
         api_.version == Api::Version::k31OrLater
             ? quote(folder_)
             : "the current folder, where alone libnoe looks before 3.x");
  }
  check("noe_load_graph", status);
  graph_ = graph;
}

bool Session::is_dynamic() const {
  uint32_t count = 0;
  return api_.get_tensor_count(context_, *graph_, Side::kOutputShape, &count) == Status::kSuccess &&
         count > 0;
}

void Session::fix_shapes(std::vector<ir::Shape> shapes) {
  require_support(api_.version != Api::Version::k05OrUnknown,
                  "it has dynamic shapes, which need libnoe 0.6, or 3.1 or later");
  input_shapes_ = std::move(shapes);
  create_job();
  std::vector<Buffer> zeros;
  std::vector<const void*> inputs;
  for (const Tensor& input : tensors(Side::kInput)) {
    // The driver only logs a shape that it refuses.
    if (!input.has_shape) {
      fail(ErrorKind::kInvalidArgument, "libnoe does not take the shape ",
           input_shapes_[inputs.size()], " for input ", inputs.size(),
           "; it must be within the range that the .cix was built for");
    }
    inputs.push_back(zeros.emplace_back(Buffer::zeros(input.value.byte_size())).data());
  }
  RunControl control;
  run_job(inputs, control);
  const auto count = static_cast<uint32_t>(tensors(Side::kOutput).size());
  for (uint32_t index = 0; index < count; ++index) {
    std::vector<uint32_t> sizes(ceil_div(describe_tensor(Side::kOutputShape, index).size, 4));
    check("noe_get_tensor",
          api_.get_tensor(context_, *job_, Side::kOutputShape, index, sizes.data()));
    output_shapes_.emplace_back(std::vector<int64_t>(sizes.begin(), sizes.end()));
    output_sizes_.push_back(describe_tensor(Side::kOutput, index).size);
  }
  clean_job();
}

TensorDescriptor Session::describe_tensor(Side side, uint32_t index) const {
  TensorDescriptor descriptor{};
  check("noe_get_tensor_descriptor",
        api_.get_tensor_descriptor(context_, *graph_, side, index, &descriptor));
  return descriptor;
}

std::vector<Tensor> Session::tensors(Side side) const {
  uint32_t count = 0;
  check("noe_get_tensor_count", api_.get_tensor_count(context_, *graph_, side, &count));
  if (count > kMostTensors) fail(ErrorKind::kDevice, "libnoe reports ", count, " tensors");
  const std::vector<ir::Shape>& shapes = side == Side::kInput ? input_shapes_ : output_shapes_;
  std::vector<Tensor> found;
  for (uint32_t index = 0; index < count; ++index) {
    Tensor& tensor = found.emplace_back(to_tensor(describe_tensor(side, index)));
    look_up_shape(api_, path_of(file_), side, index, tensor);
    if (shapes.empty()) continue;
    tensor.has_shape = shapes[index].elements() == tensor.value.elements();
    if (tensor.has_shape) tensor.value.shape = shapes[index];
  }
  return found;
}

void Session::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                  RunControl& control) {
  if (context_ == nullptr) fail(ErrorKind::kDevice, "libnoe was closed as the process exits");
  count_lost_jobs();
  try {
    run_job(inputs, control);
    for (uint32_t index = 0; index < outputs.size(); ++index) {
      require_support(output_sizes_.empty() ||
                          describe_tensor(Side::kOutput, index).size == output_sizes_[index],
                      "the size of output ", index, " depends on the inputs' values");
      check("noe_get_tensor",
            api_.get_tensor(context_, *job_, Side::kOutput, index, outputs[index]));
    }
  } catch (...) {
    clean_job();
    throw;
  }
  if (!reuses_jobs_) clean_job();
}

// Some releases never end the second run of a job, and the driver reports that only once the whole
// wait has passed. So the first reuse gets a short wait, which leaves the time for a new job.
void Session::run_job(std::span<const void* const> inputs, RunControl& control) {
  using std::chrono::milliseconds;
  for (int wakings = 0;;) {
    const bool is_reused = job_ && trial_wait_;
    const bool is_trial = is_reused && !has_reused_job_;
    milliseconds wait = time_to_wait(control, grace_.value_or(Clock::duration::zero()));
    if (is_trial) wait = std::min(wait, *trial_wait_);
    const Clock::time_point start = Clock::now();
    const Status status = infer(inputs, static_cast<int32_t>(wait.count()));
    if (status == Status::kSuccess) {
      has_reused_job_ |= is_reused;
      trial_wait_ = 4 * std::chrono::ceil<milliseconds>(Clock::now() - start) + kLeastTrialWait;
      return;
    }
    const bool is_spurious = settle_failure(status, is_trial);
    control.check();
    // Only the first try can blame reuse, so this ends.
    if (status == Status::kJobException) ++wakings;
    if (!is_spurious || wakings > 1) check("noe_job_infer_sync", status);
  }
}

void Session::create_job() {
  // The driver reads as many sizes as the input has axes, however many it was given.
  std::vector<std::array<uint32_t, 2 * limits::kRank>> sizes(input_shapes_.size());
  std::vector<InputShape> items;
  for (uint32_t index = 0; index < sizes.size(); ++index) {
    std::ranges::copy(input_shapes_[index], sizes[index].begin());
    items.push_back({index, sizes[index].data()});
  }
  const InputShapes shapes{static_cast<uint32_t>(items.size()), items.data()};
  ConfigWords words{};
  if (!items.empty() && api_.version == Api::Version::k06) {
    words[3] = reinterpret_cast<uintptr_t>(&shapes);
  } else if (!items.empty()) {
    words[5] = shapes.count;
    words[6] = reinterpret_cast<uintptr_t>(shapes.items);
  }
  // A null config would crash every version.
  Config config{&words};
  uint64_t job = 0;
  check("noe_create_job", api_.create_job(context_, *graph_, &job, &config));
  job_ = job;
}

Status Session::infer(std::span<const void* const> inputs, int32_t timeout_ms) {
  if (!job_) create_job();
  for (uint32_t index = 0; index < inputs.size(); ++index) {
    check("noe_load_tensor", api_.load_tensor(context_, *job_, index, inputs[index]));
  }
  // libnoe gives up its wait when a signal is handled. A worker handles none.
  std::optional<SignalsBlocked> quiet;
  if (!grace_) quiet.emplace();
  return api_.job_infer_sync(context_, *job_, timeout_ms);
}

// Disposes of the job, and says whether a new one may well succeed.
bool Session::settle_failure(Status status, bool was_trial) {
  // The end of a lost job wakes the wait for this one, which libnoe takes for an exception.
  const bool was_woken = status == Status::kJobException && !lost_jobs_.empty();
  if (!is_timeout(status) && status != Status::kDeviceAbnormal && !was_woken) {
    clean_job();
    return false;
  }
  // However soon a timeout came, the job stays scheduled.
  lost_jobs_.push_back(*std::exchange(job_, std::nullopt));
  const bool blames_reuse = is_timeout(status) && was_trial;
  if (blames_reuse) reuses_jobs_ = false;
  return was_woken || blames_reuse;
}

void Session::clean_job() noexcept {
  if (job_) api_.clean_job(context_, *std::exchange(job_, std::nullopt));
}

size_t Session::count_lost_jobs() {
  if (api_.get_job_status == nullptr) return lost_jobs_.size();
  std::erase_if(lost_jobs_, [&](uint64_t job) {
    uint32_t state = 0;
    const Status status = api_.get_job_status(context_, job, &state, /*timeout_ms=*/0);
    const bool has_ended =
        status == Status::kJobException || (status == Status::kSuccess && state != 0);
    if (has_ended) api_.clean_job(context_, job);
    return has_ended;
  });
  return lost_jobs_.size();
}

void Session::close() noexcept {
  if (context_ == nullptr) return;
  clean_job();
  if (graph_ && count_lost_jobs() == 0) api_.unload_graph(context_, *graph_);
  api_.deinit_context(std::exchange(context_, nullptr));
  lost_jobs_.clear();
}

}  // namespace npu::noe
