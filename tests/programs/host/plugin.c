// A library for loader.c, with a nested function of GNU C.
int counter;

void bump(void) {
    int step = 5;
    void add(void) { counter += step; }
    add();
}
