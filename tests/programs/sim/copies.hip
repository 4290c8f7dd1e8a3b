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
    // These are long enough for the device to do them directly, in more than one piece.
    const int large = 5 << 20, margin = 64;
    Array<uint32_t> words((large + margin) / 4, scramble), result(words.size);
    auto bytes = [](uint32_t *array) { return (unsigned char *)array; };
    std::vector<unsigned char> wanted(large + margin);
    auto expect_wanted = [&](const char *what, int offset, int length) {
        result.download();
        EXPECT(!memcmp(result.host, wanted.data(), wanted.size()), "%s of %d at %d", what, length, offset);
    };
    for (int offset : {0, 1, 2, 4, 8, 16}) {
        for (int length : {large, large - 3, large - 4}) {
            HIP(hipMemset(bytes(result.device) + offset, offset + length % 7 + 1, length));
            memset(&wanted[offset], offset + length % 7 + 1, length);
            expect_wanted("fill", offset, length);
            HIP(hipMemcpy(bytes(result.device) + offset, bytes(words.device) + 32, length, hipMemcpyDeviceToDevice));
            memcpy(&wanted[offset], bytes(words.host) + 32, length);
            expect_wanted("copy", offset, length);
        }
    }
    HIP(hipMemsetD32((hipDeviceptr_t)(result.device + 1), 0x01020304, large / 4));
    for (int i = 0; i < large; i++) wanted[4 + i] = 4 - i % 4;
    expect_wanted("fill with dwords", 4, large);

    Array<unsigned char> rectangle(50 * 20);
    HIP(hipMemcpy2D(rectangle.device, 50, from.device, 101, 33, 20, hipMemcpyDeviceToDevice));
    rectangle.download();
    for (int i = 0; i < 50 * 20; i++) EXPECT(rectangle[i] == (i % 50 < 33 ? from[i / 50 * 101 + i % 50] : 0), "rectangle byte %d", i);
    return report();
}
