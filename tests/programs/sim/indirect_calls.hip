// Function pointers and virtual calls that differ between lanes, with structures passed and returned by value.
#include "check.h"

struct Big {
    double weight;
    int parts[19];
    char tag;
};

struct Shape {
    BOTH virtual int area(int scale) const = 0;
};
struct Square : Shape {
    int side = 3;
    BOTH int area(int scale) const override { return side * side * scale; }
};
struct Triangle : Shape {
    int base = 4, height = 5;
    BOTH int area(int scale) const override { return base * height / 2 - scale; }
};

BOTH int twice(int x) { return 2 * x; }
BOTH int square(int x) { return x * x; }
BOTH int negate(int x) { return -x; }

__attribute__((noinline)) BOTH int area_of(const Shape *shape, int scale) { return shape->area(scale); }

__attribute__((noinline)) BOTH Big rotate(Big big, int by) {
    Big result = big;
    for (int i = 0; i < 19; i++) result.parts[(i + by) % 19] = big.parts[i];
    result.weight += big.tag;
    return result;
}

BOTH long everything(int i) {
    int (*table[])(int) = {twice, square, negate};
    Square a;
    Triangle b;
    Big big = {0.5 * i, {}, (char)(i % 100)};
    for (int k = 0; k < 19; k++) big.parts[k] = scramble(i + k) % 1000;
    big = rotate(big, i);
    return table[scramble(i) % 3](i) + area_of(i % 5 < 2 ? (Shape *)&a : &b, i) + big.parts[i % 4] + (long)big.weight;
}

int main() {
    SAME(200, , everything(i));
    return report();
}
