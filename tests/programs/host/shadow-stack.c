// Preloaded into the debugger, it answers as the kernel does for a thread with a shadow stack.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

long syscall(long number, long a, long b, long c, long d, long e, long f) {
  long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
  if (number == SYS_ptrace && (int)a == PTRACE_GETREGSET && c == 0x204) return 0;
  return real(number, a, b, c, d, e, f);
}
