#include "faults.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define LOAD(value) __atomic_load_n(&(value), __ATOMIC_SEQ_CST)
#define STORE(value, to) __atomic_store_n(&(value), to, __ATOMIC_SEQ_CST)
#define ADD(value, more) __atomic_fetch_add(&(value), more, __ATOMIC_SEQ_CST)

static int watched, left, is_lasting, blocks;

void start_refusing(resource refused, int granted, bool lasts) {
  STORE(left, granted);
  STORE(is_lasting, lasts);
  STORE(watched, (int)refused);
}

bool stop_refusing(void) {
  STORE(watched, 0);
  return LOAD(left) < 0;
}

int live_blocks(void) { return LOAD(blocks); }

static bool is_refused(resource wanted, int code) {
  if ((LOAD(watched) & (int)wanted) == 0) return false;
  const int before = ADD(left, -1);
  if (before > 0 || (before < 0 && !LOAD(is_lasting))) return false;
  errno = code;
  return true;
}

/* glibc's other names for its own functions. */
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* data, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* data);

static void* live(void* block) {
  if (block != NULL) ADD(blocks, 1);
  return block;
}

void* malloc(size_t size) { return is_refused(HEAP, ENOMEM) ? NULL : live(__libc_malloc(size)); }

void* calloc(size_t count, size_t size) {
  return is_refused(HEAP, ENOMEM) ? NULL : live(__libc_calloc(count, size));
}

void* realloc(void* data, size_t size) {
  if (data == NULL) return malloc(size);
  return is_refused(HEAP, ENOMEM) ? NULL : __libc_realloc(data, size);
}

void* memalign(size_t alignment, size_t size) {
  return is_refused(HEAP, ENOMEM) ? NULL : live(__libc_memalign(alignment, size));
}

void* aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

int posix_memalign(void** out, size_t alignment, size_t size) {
  *out = memalign(alignment, size);
  return *out ? 0 : ENOMEM;
}

void free(void* data) {
  if (data != NULL) ADD(blocks, -1);
  __libc_free(data);
}

/* Declares `real` as glibc's function of this name. */
#define FIND_REAL(name)                        \
  __typeof__(name)* real;                      \
  void* const found = dlsym(RTLD_NEXT, #name); \
  memcpy(&real, &found, sizeof real)

void* mmap(void* at, size_t size, int protection, int flags, int file, off_t offset) {
  FIND_REAL(mmap);
  return is_refused(SYSTEM, ENOMEM) ? MAP_FAILED : real(at, size, protection, flags, file, offset);
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) {
  FIND_REAL(pthread_create);
  return is_refused(SYSTEM, EAGAIN) ? EAGAIN : real(thread, attributes, body, argument);
}

int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const argv[], char* const envp[]) {
  FIND_REAL(posix_spawn);
  return is_refused(SYSTEM, EAGAIN) ? EAGAIN : real(pid, path, actions, attributes, argv, envp);
}

int socketpair(int domain, int type, int protocol, int ends[2]) {
  FIND_REAL(socketpair);
  return is_refused(SYSTEM, ENFILE) ? -1 : real(domain, type, protocol, ends);
}

int memfd_create(const char* name, unsigned flags) {
  FIND_REAL(memfd_create);
  return is_refused(SYSTEM, ENFILE) ? -1 : real(name, flags);
}
