// Runs a busy loop with the signals of faults blocked, and sees whether they and their handlers last.
#include <signal.h>
#include <stdio.h>

void on_fault(int number) {}
long visit(long *pointer, long divisor) {
  return divisor; // @visit
}

int main(void) {
  sigset_t faults, after;
  struct sigaction segv, fpe;
  long value = 1, sum = 0;
  signal(SIGSEGV, on_fault);
  signal(SIGFPE, on_fault);
  sigemptyset(&faults);
  sigaddset(&faults, SIGSEGV);
  sigaddset(&faults, SIGFPE);
  sigprocmask(SIG_BLOCK, &faults, 0);
  for (int k = 0; k < 3000; k++) sum += visit(k == 1000 ? 0 : &value, k != 2000);
  sigprocmask(SIG_BLOCK, 0, &after);
  sigaction(SIGSEGV, 0, &segv);
  sigaction(SIGFPE, 0, &fpe);
  printf("sum %ld, blocked %d %d, handled %d %d\n", sum, sigismember(&after, SIGSEGV),
         sigismember(&after, SIGFPE), segv.sa_handler == on_fault, fpe.sa_handler == on_fault);
}
