// A child with many threads ends while its parent waits for it.
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

void *idle(void *unused) { return (void *)(long)pause(); }
void leaving(void) { _exit(3); }

int main(void) {
  int status;
  if (!fork()) {
    for (pthread_t k = 0, thread; k < 200; k++) pthread_create(&thread, 0, idle, 0);
    leaving();
  }
  wait(&status);
  printf("child gave %d\n", WEXITSTATUS(status));
}
