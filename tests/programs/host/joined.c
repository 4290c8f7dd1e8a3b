// The first thread waits for a second, while a third runs throughout.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

volatile int released, total;
pthread_t worker, bystander;

void *work(void *unused) {
  while (!released) usleep(1000);
  total += 5; // @add
  return 0;
}

void *idle(void *unused) {
  for (;;) usleep(1000);
}

int join(void) {
  released = 1;
  return pthread_join(worker, 0);
}

int main(void) {
  pthread_create(&worker, 0, work, 0);
  pthread_create(&bystander, 0, idle, 0);
  join();                      // @join
  printf("total %d\n", total); // @report
}
