// Debian's LLVM 21 device runtime refers to vprintf, which nothing defines for AMD GPUs.
#pragma omp begin declare target device_type(nohost)
int vprintf(const char *format, __builtin_va_list list) { return 0; }
#pragma omp end declare target
