// Ends as its first argument says, just after a launch. With a second, the start of the name that a dump's
// reader has, a thread stands in for that reader and for the driver, which aborts the program.
#ifdef LIBRARY
int cuGraphLaunch(void *graph, void *stream) { return 0; }
#else
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int cuGraphLaunch(void *graph, void *stream);
static int reader;

static void *abort_when_awaited(void *unused) {
    accept(reader, NULL, NULL);
    abort();
}

int main(int count, char **argv) {
    if (count > 2) {
        struct sockaddr_un address = {AF_UNIX};
        int length = sprintf(address.sun_path + 1, "%s%d", argv[2], getpid());
        reader = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        bind(reader, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length);
        listen(reader, 1);
        pthread_t thread;
        pthread_create(&thread, NULL, abort_when_awaited, NULL);
    }
    cuGraphLaunch(NULL, NULL);
    char *words[] = {"sh", "-c", "exit $((3 + $1))", "sh", "4", NULL};
    if (!strcmp(argv[1], "_exit")) _exit(7);
    if (!strcmp(argv[1], "execvp")) execvp("sh", words);
    // The last of these is passed on the stack.
    if (!strcmp(argv[1], "execlp")) execlp("sh", "sh", "-c", "exit $(($1 + $3))", "sh", "3", "0", "4", NULL);
    return strcmp(argv[1], "return") ? 1 : 7;
}
#endif
