// A thread that ends when it is let go, while the first waits for it.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

volatile int released;
void waiting(void) {}

void *work(void *unused) {
  while (!released) usleep(1000); // @work
  return 0;
}

int main(void) {
  pthread_t worker;
  pthread_create(&worker, 0, work, 0);
  waiting();
  pthread_join(worker, 0); // @join
  puts("joined");
}
