#define APART __attribute__((noinline))
volatile int total;

APART void leaf(int n) {
    total += n; // @leaf
}

APART void left(int n) { leaf(n + 1); }
APART void right(int n) { leaf(n + 2); }

APART void either(int n) {
    if (total) left(n);
    else right(n);
}

APART void second(int n) { leaf(2 * n); }
APART void first(int n) { second(n + 1); }
APART void fork_ahead(int n) { either(n + 3); }

int main(int argc, char **argv) {
    first(argc);
    fork_ahead(argc); // @again
    return 0;
}
