// Loads a library by a relative path, and leaves its directory before calling it.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
  char *slash = strrchr(arguments[1], '/');
  char name[256];
  snprintf(name, sizeof name, ".%s", slash);
  *slash = 0;
  if (chdir(arguments[1])) return 1;
  int (*work)(void) = dlsym(dlopen(name, RTLD_NOW), "work");
  if (chdir("/")) return 1;
  printf("planted %d\n", work());
}
