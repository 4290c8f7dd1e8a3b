// Built several times over. With LIBRARY it is the library, and MOVED changes where things are.
#include <stdio.h>
#include <unistd.h>

#ifdef MOVED
#define CONSTANT 999
static volatile int padding[MOVED] __attribute__((used)) = {1};
#else
#define CONSTANT 55
#endif

#ifdef LIBRARY
int in_library = 1;
const char far_constant[20000] = {[19999] = CONSTANT % 100};
void set_library(void) { in_library = 22; }
#else
int in_program = 1;
void set_library(void);
int main(void) {
  char byte;
  in_program = 11;
  set_library();
  puts("ready");
  fflush(stdout);
  return read(0, &byte, 1);
}
#endif
