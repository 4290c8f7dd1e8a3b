// A function is called on a stack of its own, by code that nothing describes.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

// (function, argument, top of stack). It keeps its own stack pointer at the top of the new stack.
static const unsigned char code[] = {
    0x55,                   // push %rbp
    0x48, 0x89, 0x62, 0xf0, // mov %rsp,-16(%rdx)
    0x48, 0x8d, 0x62, 0xf0, // lea -16(%rdx),%rsp
    0x31, 0xed,             // xor %ebp,%ebp
    0x48, 0x87, 0xf7,       // xchg %rsi,%rdi
    0xff, 0xd6,             // call *%rsi
    0x5c,                   // pop %rsp
    0x5d,                   // pop %rbp
    0xc3,                   // ret
};

int (*generated)(int (*)(int), int, char *);

int twice(int n) {
  return 2 * n; // @twice
}

int outer(int n, char *top) {
  int kept = n + 1;
  return generated(twice, kept, top) + kept; // @outer
}

int main(void) {
  // This lies above outer's frame, so the callers are not in the usual order.
  _Alignas(16) char stack[4096];
  generated = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(generated, code, sizeof code);
  printf("result %d\n", outer(6, stack + sizeof stack));
}
