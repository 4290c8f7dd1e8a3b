// Vectors that go in a register, in two or in memory, as the compiler's options decide.
#include <stdio.h>

typedef float Wide __attribute__((vector_size(32)));
struct Wrapped { Wide lanes; };

Wide make(void) { return (Wide){1, 2, 3, 4, 5, 6, 7, 8}; }
struct Wrapped wrap(Wide lanes) { return (struct Wrapped){lanes}; }
float last(Wide lanes) { return lanes[7]; }

int main(void) {
    struct Wrapped wrapped = wrap(make());
    printf("last %g\n", last(wrapped.lanes));
    return 0;
}
