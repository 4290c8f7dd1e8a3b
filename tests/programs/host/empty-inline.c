// An inlined call that becomes an operand of its caller's instruction, and so has no code.
static int seven(void) {
  asm("");
  return 7; // @seven
}

__attribute__((noipa)) int twice(int value) { return 2 * value; }

int main(void) {
  __builtin_printf("start\n");
  int result = twice(seven()); // @call
  __builtin_printf("result %d\n", result);
}
