// Shows its arguments and one variable, byte for byte.
#include <stdio.h>
#include <stdlib.h>

void show(const char *text) {
  while (text && *text) printf("%02x", (unsigned char)*text++); // @show
  printf(";");
}

int main(int count, char **words) {
  for (int k = 1; k < count; k++) show(words[k]);
  show(getenv("WORD"));
  puts("");
}
