// Works until its input closes, and a while longer, then says whether every result was right.
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

volatile int starts, signals, over;
volatile long rounds, untouched;

long add(long sum, long step) {
  long next = sum + step; // @add
  return next;
}
void never_returns(void) {
  for (;;) usleep(1000);
}
int crashes(void) { return *(volatile int *)0; }
void on_signal(int number) { signals++; }

void *work(void *unused) {
  long sum = 0, step = 0;
  for (; !over; step++) {
    sum = add(sum, step);
    usleep(500);
  }
  return (void *)(long)(sum != step * (step - 1) / 2);
}

int main(int count, char **words) {
  pthread_t workers[2];
  starts++;
  signal(SIGUSR1, on_signal);
  for (int k = 0; k < 2; k++) pthread_create(&workers[k], 0, work, 0);
  puts("ready");
  fflush(stdout);
  struct pollfd input = {count > 1 ? -1 : 0, POLLIN}; // With an argument it never ends.
  long wrong = 0;
  for (int left = 20; left > 0; left -= poll(&input, 1, 1) > 0) {
    rounds = add(rounds, 1); // @round
    untouched = untouched;
    if (rounds % 10 == 0) wrong |= system("exit 0");
  }
  over = 1;
  for (int k = 0; k < 2; k++) {
    void *result;
    pthread_join(workers[k], &result);
    wrong |= (long)result;
  }
  printf("starts %d, signals %d, wrong %ld\n", starts, signals, wrong);
}
