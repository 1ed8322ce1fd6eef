#include "process/shared_memory.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/system.h"

namespace npu {

SharedMemory::SharedMemory(int64_t size)
    : charge_(size), descriptor_(anonymous_file(std::max<int64_t>(size, 1))) {
  map(descriptor_.get(), std::max<int64_t>(size, 1));
}

SharedMemory::SharedMemory(FileDescriptor received) {
  struct stat status {};
  check_system_call(fstat(received.get(), &status) == 0, "receive shared memory");
  map(received.get(), status.st_size);
}

void SharedMemory::map(int descriptor, int64_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  check_system_call(memory != MAP_FAILED, "map shared memory");
  memory_ = {static_cast<std::byte*>(memory), Unmap{size}};
}

void SharedMemory::Unmap::operator()(std::byte* memory) const { munmap(memory, size); }

}  // namespace npu
