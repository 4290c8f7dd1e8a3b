// One thread calls `hit` while the other starts children that share their memory.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

volatile int over;
volatile long calls;
void hit(void) { calls++; }
void in_child(void) {}

void *work(void *unused) {
  while (!over) {
    hit();
    usleep(100);
  }
  return 0;
}

// It ends only once the other thread has run, which therefore must not be held meanwhile.
int wait_for_calls(void *unused) {
  in_child();
  for (long seen = calls; calls < seen + 3;) sched_yield();
  return 0;
}

int spawn(const char *how) {
  static char stack[1 << 16];
  char *command[] = {"true", 0};
  int child, status = -1;
  if (!strcmp(how, "system")) return system("true");
  if (!strcmp(how, "popen")) return pclose(popen("true", "r"));
  if (!strcmp(how, "posix_spawn")) posix_spawnp(&child, "true", 0, 0, command, environ);
  if (!strcmp(how, "clone")) child = clone(wait_for_calls, stack + sizeof stack, CLONE_VM | SIGCHLD, 0);
  if (!strcmp(how, "vfork") && !(child = vfork())) _exit(wait_for_calls(0));
  waitpid(child, &status, 0);
  return status;
}

int main(int count, char **words) {
  pthread_t worker;
  int failures = 0;
  pthread_create(&worker, 0, work, 0);
  for (int k = 0; k < 10; k++) failures += spawn(words[1]) != 0;
  over = 1;
  pthread_join(worker, 0);
  printf("calls %ld failures %d\n", calls, failures);
}
