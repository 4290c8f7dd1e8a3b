// Constructors that take their own class and one more argument.
#include <cstdio>

struct Defaulted {
    int value;
    Defaulted(int value) : value(value) {}
    Defaulted(const Defaulted &other, int more = 0) : value(other.value + more) {}
};

struct Plain {
    int value;
    Plain(int value) : value(value) {}
    Plain(const Plain &) = default;
    Plain(const Plain &other, int more) : value(other.value + more) {}
};

Defaulted defaulted(int value) { return Defaulted(value); }
Plain plain(int value) { return Plain(value); }
int unwrap(Defaulted it) { return it.value; }

int main() {
    Defaulted first = defaulted(7);
    Plain second = plain(8);
    std::printf("sum %d\n", unwrap(first) + second.value);
}
