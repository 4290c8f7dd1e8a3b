// The device math library in double precision.
#include "accuracy.h"

int main() {
    COMMON_FUNCTIONS(double, , 8e307);
    CLOSE(double, -1e18, 1e18, 2, sin(x), sinl(x));
    CLOSE(double, -800, 800, 2, exp(x), expl(x));
    return report();
}
