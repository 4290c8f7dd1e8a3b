// What the programs of planted bugs share. `PROGRAM planted` runs each case with its bug, and `PROGRAM mended` its twin.
//
// A comment of the form "@KIND" marks a line that must be reported; of lines with the same "@KIND NAME", any one.
#include <hip/hip_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL template <bool BUG> __global__ void
#define CASE template <bool BUG> void
#define T ((int)threadIdx.x)
#define I ((int)(blockIdx.x * blockDim.x + threadIdx.x))
#define EXPECT(condition) ((condition) ? (void)0 : (printf("wrong at line %d\n", __LINE__), exit(3)))
#define OK(call) EXPECT((call) == hipSuccess)
// Only a mended case has a result that is known.
#define RESULT(condition) EXPECT(BUG || (condition))

const int N = 256;

template <class Element = int> Element *fresh(size_t count) {
    Element *block;
    OK(hipMalloc(&block, count * sizeof(Element)));
    return block;
}

template <class Element = int> Element *zeros(size_t count) {
    Element *block = fresh<Element>(count);
    OK(hipMemset(block, 0, count * sizeof(Element)));
    OK(hipDeviceSynchronize());
    return block;
}

template <class Element> Element fetch(const Element *from) {
    Element value;
    OK(hipMemcpy(&value, from, sizeof value, hipMemcpyDeviceToHost));
    return value;
}

template <bool BUG> void run();

int main(int argc, char **argv) {
    argc > 1 && !strcmp(argv[1], "planted") ? run<true>() : run<false>();
    OK(hipDeviceSynchronize());
    puts("finished");
}
