// The child of a fork changes a variable.
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int counter;

int main(void) {
  if (!fork()) {
    counter = 7;
    printf("child has %d\n", counter);
    return 0;
  }
  wait(0);
}
