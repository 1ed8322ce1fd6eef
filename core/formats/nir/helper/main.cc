// npu-hdf5 serves one request, which its arguments name:
//   read MAX_BYTES MAX_NODES   takes a file's bytes, and gives an encoded document
//   write                      the other way round
// It answers with an error, or with an empty message and then the result.

#include <sys/resource.h>

#include <algorithm>
#include <string>
#include <vector>

#include "formats/nir/helper/support.h"
#include "process/helper_main.h"

namespace npu::nir {
namespace {

std::vector<std::string> arguments;

// The library sizes some memory of its own by what a file claims, beyond the reach of our budget.
void limit_memory([[maybe_unused]] int64_t bytes) {
#ifndef NPU_SANITIZED
  constexpr int64_t kLibraryBytes = 128 << 20;
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = std::min<uint64_t>(limit.rlim_cur, kLibraryBytes + 4 * bytes);
  setrlimit(RLIMIT_DATA, &limit);
#endif
}

void answer(const MessageSocket& host, const Buffer& request) {
  const auto give = [&](std::span<const std::byte> result) {
    host.send({});
    host.send(result);
  };
  if (arguments.at(0) == "write") return give(write_hdf5(decode(request.bytes())).bytes());

  const ReadLimits limits{std::stoll(arguments.at(1)), std::stoll(arguments.at(2))};
  limit_memory(request.size() + limits.bytes);
  MessageWriter document;
  encode(read_hdf5(request.bytes(), limits), document);
  give(document.bytes());
}

void serve(const MessageSocket& host) {
  // A crash on a damaged file is expected, and no reason to fill a disk.
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  // A file must not choose what code is loaded.
  H5PLset_loading_state(0);
  try {
    Buffer request;
    if (host.receive(request) == MessageSocket::Outcome::kDone) answer(host, request);
  } catch (const std::exception&) {
    MessageWriter message;
    write_error(message, Error::current());
    host.send(message.bytes());
  }
}

}  // namespace
}  // namespace npu::nir

int main(int argc, char** argv) {
  npu::nir::arguments.assign(argv + 1, argv + argc);
  return npu::helper_main(npu::nir::serve);
}
