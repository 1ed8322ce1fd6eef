#include "backends/noe/api.h"

#include <optional>
#include <vector>

#include "backends/backend.h"
#include "process/library.h"

namespace npu::noe {
namespace {

constexpr const char* kCixFolder = "/usr/share/cix/lib";
constexpr const char* kOnlyInVersion06 =
    "_Z27noe_load_share_weight_graphPK15context_handlerPKcPPmPj";

std::vector<std::string> places_to_try(const std::string& named) {
  std::vector<std::string> places;
  if (!named.empty()) places.push_back(named);
  for (const std::string& folder : {std::string(), cat(kCixFolder, "/")}) {
    for (const char* version : {"", ".3", ".0", ".3.1.0", ".0.6.0", ".0.5.0"}) {
      places.push_back(cat(folder, "libnoe.so", version));
    }
  }
  return places;
}

Library open_libnoe(const std::string& named, std::string& opened) {
  for (const std::string& place : places_to_try(named)) {
    opened = place;
    if (const std::optional<Library> library = Library::open(place)) return *library;
  }
  throw DeviceAbsent(
      cat("the CIX library libnoe is missing: it is not ",
          named.empty() ? "" : cat("at ", quote(named), ", which NPU_NOE_LIBRARY names, nor "),
          "on the loader's path, nor in ", kCixFolder,
          "; install the package cix-noe-umd, or set NPU_NOE_LIBRARY to its path"));
}

}  // namespace

Api::Api(const std::string& named) {
  const Library library = open_libnoe(named, file);
  const auto look_up = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(library.find(name));
  };
  const auto need = [&](auto& function, const char* name) {
    look_up(function, name);
    if (function != nullptr) return;
    fail(ErrorKind::kDevice, quote(file), " has no function ", name,
         ", so it is not libnoe 0.5, 0.6 or 3.x");
  };
  need(init_context, "noe_init_context");
  need(deinit_context, "noe_deinit_context");
  need(load_graph, "noe_load_graph");
  need(unload_graph, "noe_unload_graph");
  need(get_tensor_count, "noe_get_tensor_count");
  need(get_tensor_descriptor, "noe_get_tensor_descriptor");
  need(create_job, "noe_create_job");
  need(load_tensor, "noe_load_tensor");
  need(job_infer_sync, "noe_job_infer_sync");
  need(get_tensor, "noe_get_tensor");
  need(clean_job, "noe_clean_job");
  look_up(get_job_status, "noe_get_job_status");
  look_up(get_target, "noe_get_target");
  look_up(get_tensor_shape, "noe_get_tensor_shape");

  // It has no call that tells, and the ioctl that might would abort the command pool on 0.6.
  if (library.find(kOnlyInVersion06) != nullptr) version = Version::k06;
  if (get_tensor_shape != nullptr) version = Version::k31OrLater;
}

}  // namespace npu::noe
