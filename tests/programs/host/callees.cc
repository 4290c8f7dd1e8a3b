// Things to call and to break on: inherited methods, function objects, a call that throws and one that never returns.
#include <cstring>
#include <unistd.h>

namespace outer {
int depth = 1;
}

struct Shape {
    int sides() { return 4; }  // @sides
};
struct Square : Shape {};

struct Scale {
    int operator()(int n) { return 3 * n; }
};
struct Holder {
    Scale scale;
};

int pick(int n) { return n; }
int pick(double x) { return x; }
int thrower() { throw 7; }
void spin() {
    for (volatile int busy = 1; busy;) {}
}

int main(int, char **argv) {
    Square square;
    Holder holder;
    Scale Holder::*member = &Holder::scale;
    int depth = pick(1) + pick(1.5);
    auto add = [depth](int n) { return n + depth; };
    {
        using namespace outer;
        depth += (holder.*member)(0) + add(-2);  // @ready
    }
    depth += square.sides() + strlen(argv[0]);
    return close(-1) + 1;
}
