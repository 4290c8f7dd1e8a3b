// Loads the library that it is given twice, the second time into a namespace of its own.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **words) {
  void *first = dlopen(words[1], RTLD_NOW), *second = dlmopen(LM_ID_NEWLM, words[1], RTLD_NOW);
  ((void (*)(void))dlsym(first, "set_library"))();
  dlclose(first);
  ((void (*)(void))dlsym(second, "set_library"))();
  printf("library has %d\n", *(int *)dlsym(second, "in_library"));
}
