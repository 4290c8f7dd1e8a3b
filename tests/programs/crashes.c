// Crashes, or recovers from what would be a crash, in the way that the argument names.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

static int *volatile nowhere;
static volatile int zero, answer = 42;
static char *page;
static sigjmp_buf escape;

static void say(const char *text) { write(1, text, strlen(text)); }

static void *store(void *unused) {
    *nowhere = 1; // @store
    return NULL;
}

static void *recurse(void *depth) { return (char *)recurse((char *)depth + 1) + 1; } // @recurse

static void in_thread(void *(*work)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
}

static void *signal_end(void *unused) {
    page = "";
    return store(NULL);
}

static void note(int number) { say("handled\n"); }

static void raise_again(int number) {
    note(number);
    signal(number, SIG_DFL);
    raise(number);
}

static void end_all(int number) {
    volatile char used[2048] = {0};
    abort();
}

static void give_up(int number) { _exit(7); }
static void jump_out(int number) { siglongjmp(escape, 1); }

// As a virtual machine's does. It must run on the stack of the code that it has interrupted.
static void unprotect(int number, siginfo_t *information, void *context) {
    char *interrupted = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RSP];
    assert((unsigned long)(interrupted - (char *)&context) < 65536);
    assert(information->si_addr == page);
    __asm__ volatile("pxor %%xmm7, %%xmm7" ::: "xmm7");
    mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

// As Go's does, which takes over a signal stack that the kernel says is there.
static void demand_signal_stack(int number) {
    stack_t stack;
    syscall(SYS_sigaltstack, NULL, &stack);
    assert(stack.ss_flags != 0);
    jump_out(number);
}

static void *recover(void *unused) {
    for (long round = 0; round < 100; round++) {
        long kept;
        mprotect(page, 4096, PROT_NONE);
        __asm__ volatile("movq %1, %%xmm7; incb (%2); movq %%xmm7, %0"
                         : "=r"(kept) : "r"(round), "r"(page) : "xmm7", "memory");
        assert(kept == round);
    }
    return NULL;
}

static void handle(int number, void *handler, int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, former;
    sigaction(number, &action, &former);
    assert(former.sa_handler == SIG_DFL);
    sigaction(number, NULL, &former);
    assert(former.sa_handler == handler);
    assert((former.sa_flags & (SA_SIGINFO | SA_ONSTACK | SA_RESETHAND)) == flags);
}

int main(int argc, char **argv) {
    stack_t stack;
    sigaltstack(NULL, &stack);
    assert(stack.ss_flags == SS_DISABLE);
#define IS(name) (strstr(argv[1], name) != NULL)
    if (IS("raising-again")) handle(SIGSEGV, raise_again, SA_RESETHAND);
    if (IS("handled-once")) handle(SIGSEGV, note, SA_RESETHAND);
    if (IS("exiting")) handle(SIGSEGV, give_up, 0);
    if (IS("stackless")) handle(SIGSEGV, give_up, SA_ONSTACK);
    if (IS("no-files")) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, 200});
        while (dup(1) >= 0) continue;
    }
    if (IS("no-memory")) {
        setrlimit(RLIMIT_AS, &(struct rlimit){4L << 30, 4L << 30});
        for (long size = 1 << 30; size >= 4096; size /= 2)
            while (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) continue;
    }
    if (IS("small-stack")) {
        // There is room for one signal, whose handler aborts.
        stack_t own = {.ss_sp = (char *)mmap(NULL, 4096 * 3, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 4096,
                       .ss_size = 8192};
        mprotect(own.ss_sp, own.ss_size, PROT_READ | PROT_WRITE);
        assert(sigaltstack(&own, NULL) == 0 && sigaltstack(NULL, &stack) == 0 && stack.ss_sp == own.ss_sp);
        handle(SIGSEGV, end_all, SA_ONSTACK);
    }
    if (IS("noted")) handle(SIGABRT, note, 0);
    if (IS("escaping")) handle(SIGABRT, jump_out, 0);

    if (IS("store")) store(NULL);
    if (IS("divide")) answer /= zero; // @divide
    if (IS("assert") && !sigsetjmp(escape, 1)) assert(answer == 41); // @assert
    if (IS("signalled")) raise(SIGABRT);
    if (IS("truncated")) *(char *)mmap(NULL, 1, PROT_WRITE, MAP_SHARED, memfd_create("", 0), 0) = 1; // @truncated
    if (IS("overflow")) recurse(NULL);
    if (IS("deep-thread")) in_thread(recurse);
    if (IS("deep-c11")) {
        thrd_t thread;
        thrd_create(&thread, (thrd_start_t)(void *)recurse, NULL);
        thrd_join(thread, NULL);
    }
    if (IS("like-go")) {
        handle(SIGSEGV, demand_signal_stack, SA_ONSTACK);
        if (!sigsetjmp(escape, 1)) store(NULL);
    }
    if (IS("race")) {
        // The program would have ended well, had the other thread's crash not ended it at once.
        pthread_t thread;
        pthread_create(&thread, NULL, signal_end, NULL);
        while (!*(char *volatile *)&page) usleep(1000);
        usleep(5000);
    }
    if (IS("recover")) {
        page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        handle(SIGSEGV, unprotect, SA_SIGINFO);
        recover(NULL);
        in_thread(recover);
        assert(*page == (char)200);
    }
    if (IS("child")) {
        int status;
        if (fork() == 0) store(NULL);
        assert(wait(&status) > 0 && WTERMSIG(status) == SIGSEGV);
    }
    say("done\n");
    return 0;
}
