// Has much memory that it has hardly touched, some that is secret, some whose file is gone, and
// some that no one can read.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

char *shared, *private, *secret, *orphan, *closed;
void ready(void) {}

int main(void) {
  const long size = 8L << 30, both = PROT_READ | PROT_WRITE;
  int memory = memfd_create("sparse", 0), gone = fileno(tmpfile());
  struct stat after;
  ftruncate(memory, size);
  shared = mmap(0, size, both, MAP_SHARED | MAP_NORESERVE, memory, 0);
  private = mmap(0, size, both, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  secret = mmap(0, 4096, both, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(secret, 4096, MADV_DONTDUMP);
  write(gone, "orphan", 7);
  orphan = mmap(0, 4096, PROT_READ, MAP_PRIVATE, gone, 0);
  closed = mmap(0, 4096, PROT_READ, MAP_PRIVATE, fileno(tmpfile()), 0);
  // As another process would write it: not through our mapping.
  pwrite(memory, "shared", 7, 5L << 30);
  strcpy(private + (6L << 30), "private");
  secret[0] = 's';
  ready();
  fstat(memory, &after);
  printf("committed %s\n", after.st_blocks * 512 < 8 << 20 ? "little" : "much");
}
