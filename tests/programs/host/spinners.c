// Eight threads call one function for ever.
#include <pthread.h>

void spin(void) {}
void *work(void *unused) {
  for (;;) spin();
}

int main(void) {
  for (pthread_t k = 0, thread; k < 7; k++) pthread_create(&thread, 0, work, 0);
  work(0);
}
