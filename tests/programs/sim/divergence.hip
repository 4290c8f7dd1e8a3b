// Loops, switches and early exits that part the lanes of a wave.
#include "check.h"

BOTH int collatz(uint64_t n) {
    int steps = 0;
    for (; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
    return steps;
}

BOTH unsigned interpret(unsigned seed) {
    unsigned value = seed;
    for (int pc = 0; pc < 40; pc++) {
        switch (scramble(seed + pc) % 9) {
        case 0: value += pc; break;
        case 1: value *= 3; // fall through
        case 2: value ^= value >> 3; break;
        case 3: continue;
        case 4:
            for (unsigned k = 0; k < value % 5; k++)
                if ((value += k) % 7 == 0) break;
            break;
        case 5:
            if (value % 11 == 0) return ~value;
            break;
        case 6: pc += value & 1; break;
        default: value = value << 5 | value >> 27;
        }
        value++;
    }
    return value;
}

int main() {
    SAME(500, , collatz(i + 1));
    SAME(500, , interpret(i));
    return report();
}
