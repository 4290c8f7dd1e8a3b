// The device math library in single precision, and the fast intrinsics.
#include "accuracy.h"

int main() {
    COMMON_FUNCTIONS(float, f, 1e38);
    CLOSE(float, -3, 3, 8, __sinf(x) + 2, sinl(x) + 2);
    CLOSE(float, -3, 3, 8, __cosf(x) + 2, cosl(x) + 2);
    CLOSE(float, -5, 5, 8, __expf(x), expl(x));
    CLOSE(float, 2, 90, 4, __logf(x), logl(x));
    CLOSE(float, -2, 2, 0, __saturatef(x), fminl(fmaxl(x, 0), 1));
    return report();
}
