// One of a library's two files, with names that the program has too.
static int lock = -1, state = -1, only_here = -1;
enum { none = -1 } outcome;

int private_sum(void) {
    return lock + state + only_here + outcome;
}
