/* npu-worker. Its work is in libnpu, which it loads from the path that its host gives, so that both
 * run the same copy whatever the loader's path holds. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("npu-worker is started by libnpu, and is of no use alone.\n", stderr);
    return 2;
  }
  void* library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  void* entry = library ? dlsym(library, "npu_worker_main") : NULL;
  if (!entry) {
    fprintf(stderr, "npu-worker: %s\n", dlerror());
    return 1;
  }
  return ((int (*)(void))entry)();
}
