/* Makes the system refuse things, by replacing glibc's functions for the whole program. */
#ifndef NPU_TESTS_FAULTS_H
#define NPU_TESTS_FAULTS_H

#include <stdbool.h>

typedef enum resource {
  HEAP = 1,   /* malloc and its like */
  SYSTEM = 2, /* mmap, pthread_create, posix_spawn, socketpair and memfd_create */
} resource;

/* After `granted` requests on any thread, refuses the next, and if it `lasts` all later ones. */
void start_refusing(resource refused, int granted, bool lasts);
/* Whether anything has been refused since the start. */
bool stop_refusing(void);

/* Blocks of the heap that have not been freed. */
int live_blocks(void);

#endif
