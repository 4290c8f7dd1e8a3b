// What GNU C and the x87 add.
#include <stdio.h>

static long double extended(void) { return 1; }

static inline __attribute__((always_inline)) int one(void) {
  asm("");
  return 1;
}

volatile int sink;
__attribute__((noinline, noclone)) void take(int count) { sink += count; }

int main(int count, char **words) {
  struct {
    char tag;
    short items[count + 2];
    long after;
  } packet;
  packet.tag = 'p', packet.after = 99;
  for (int at = 0; at < count + 2; at++) packet.items[at] = at + 1;
  printf("extended %Lg\n", extended()); // @filled
  take(one()); // @call
  return packet.after != 99;
}
