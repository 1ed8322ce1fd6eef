#include "runtime/load/devices.h"

#include "boundary.h"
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

// The body of the program npu-worker, which finds it by name.
extern "C" NPU_API int npu_worker_main() { return runtime::worker_main(); }
