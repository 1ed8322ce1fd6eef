#include "runtime/load/devices.h"

#include "boundary.h"
#include "runtime/device_check.h"
#include "runtime/load/worker.h"

using namespace npu;
using namespace npu::capi;

struct npu_device_list {
  std::vector<runtime::DeviceInfo> devices;
};

npu_status npu_device_list_create(const npu_option* options, size_t option_count,
                                  npu_device_list** out_list) {
  return guard([&] {
    npu_device_list*& result = NPU_REQUIRED(out_list);
    result = new npu_device_list{runtime::list_devices(to_options(options, option_count))};
  });
}

void npu_device_list_release(npu_device_list* list) { delete list; }

size_t npu_device_list_count(const npu_device_list* list) {
  return list == nullptr ? 0 : list->devices.size();
}

npu_status npu_device_list_get(const npu_device_list* list, size_t index, npu_device* out_device) {
  return guard([&] {
    const auto& device = item_at(NPU_REQUIRED(list).devices, index, "device", "the list");
    write_struct(npu_device{.name = device.name.c_str(),
                            .reason = device.reason.c_str(),
                            .isa = device.isa.c_str(),
                            .usable = device.is_usable ? 1 : 0,
                            .cores = static_cast<uint32_t>(device.cores)},
                 out_device, "out_device");
  });
}

struct npu_check {
  runtime::DeviceCheck found;
  std::string text = found.text();
};

npu_status npu_check_create(npu_context* context, const char* path, const npu_option* options,
                            size_t option_count, npu_check** out_check) {
  return guard([&] {
    npu_check*& result = NPU_REQUIRED(out_check);
    result = new npu_check{runtime::check_device(
        NPU_REQUIRED(context).context, &NPU_REQUIRED(path),
        runtime::LoadOptions(to_options(options, option_count)), npu_version())};
  });
}

void npu_check_release(npu_check* check) { delete check; }

npu_status npu_check_describe(const npu_check* check, npu_check_info* out_info) {
  return guard([&] {
    const runtime::DeviceCheck& found = NPU_REQUIRED(check).found;
    write_struct(npu_check_info{.text = check->text.c_str(),
                                .step_count = found.steps.size(),
                                .passed = found.has_passed() ? 1 : 0},
                 out_info, "out_info");
  });
}

npu_status npu_check_get(const npu_check* check, size_t index, npu_check_step* out_step) {
  return guard([&] {
    const auto& step = item_at(NPU_REQUIRED(check).found.steps, index, "step", "the check");
    constexpr const char* kOutcomes[] = {"passed", "failed", "skipped"};
    write_struct(npu_check_step{.name = step.name.c_str(),
                                .outcome = kOutcomes[static_cast<int>(step.outcome)],
                                .detail = step.detail.c_str(),
                                .cause = step.cause.c_str()},
                 out_step, "out_step");
  });
}

// The body of the program npu-worker, which finds it by name.
extern "C" NPU_API int npu_worker_main() { return runtime::worker_main(); }
