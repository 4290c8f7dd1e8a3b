// A handler that reports what the kernel told it, and a child that ends before its parent.
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void handle(int number, siginfo_t *info, void *context) { printf("errno %d\n", info->si_errno); }

static void in_child(void) {}

int main(int count, char **words) {
  for (int at = 1; at < count; at++) printf("<%s>\n", words[at]);
  struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO};
  sigaction(SIGUSR1, &action, 0);
  raise(SIGUSR1);
  fflush(stdout);
  if (fork() == 0) {
    in_child();
    _exit(0);
  }
  wait(0);
  return 0;
}
