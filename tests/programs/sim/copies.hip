// The runtime's own kernels: fills and copies of awkward sizes and alignments.
#include "check.h"

int main() {
    const int size = 70000;
    Array<unsigned char> from(size, scramble);
    for (int length : {1, 63, 4097, 65539}) {
        Array<unsigned char> to(size);
        HIP(hipMemset(to.device + 1, 0x5a, length + 9));
        HIP(hipMemcpy(to.device + 3, from.device + 6, length, hipMemcpyDeviceToDevice));
        to.download();
        for (int i = 0; i < size; i++) {
            int wanted = i >= 3 && i < length + 3 ? from[i + 3] : i >= 1 && i < length + 10 ? 0x5a : 0;
            EXPECT(to[i] == wanted, "byte %d of %d is %d, not %d", i, length, to[i], wanted);
        }
    }
    Array<unsigned char> rectangle(50 * 20);
    HIP(hipMemcpy2D(rectangle.device, 50, from.device, 101, 33, 20, hipMemcpyDeviceToDevice));
    rectangle.download();
    for (int i = 0; i < 50 * 20; i++) EXPECT(rectangle[i] == (i % 50 < 33 ? from[i / 50 * 101 + i % 50] : 0), "rectangle byte %d", i);
    return report();
}
