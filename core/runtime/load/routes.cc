#include "runtime/load/routes.h"

#include "backends/delegate/delegate.h"
#include "backends/noe/noe.h"
#include "backends/ort/ort.h"
#include "runtime/load/cix.h"

namespace npu::runtime {
namespace {

constexpr Route kRoutes[] = {
    {.name = "cpu", .compile = compile_for_cpu},
    {.name = "noe", .compile = compile_cix, .probe = noe::probe, .finish = label_cix},
    {.name = "delegate",
     .argument = "PATH",
     .host = delegate::host,
     .probe = delegate::probe,
     .usual_argument = delegate::find_teflon},
    {.name = "ort",
     .argument = "PROVIDER",
     .host = ort::host,
     .probe = ort::probe,
     .usual_argument = ort::usual_provider,
     .worker_environment = ort::worker_environment},
};

}  // namespace

std::span<const Route> routes() { return kRoutes; }
const Route& cpu_route() { return kRoutes[0]; }
const Route& cix_route() { return kRoutes[1]; }

}  // namespace npu::runtime
