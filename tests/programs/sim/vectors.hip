// Vector types: wide loads and stores, packed arithmetic, and data that is not aligned.
#include "check.h"

typedef short Shorts __attribute__((ext_vector_type(4)));
typedef unsigned char Bytes __attribute__((ext_vector_type(8)));
typedef float Floats __attribute__((ext_vector_type(2)));

struct __attribute__((packed)) Record {
    signed char small;
    int number;
    short medium;
    double real;
};

__global__ void widen(const float4 *in, float3 *out, Record *records) {
    int i = threadIdx.x;
    float4 v = in[i];
    out[i] = make_float3(v.w, v.x + v.y, -v.z);
    records[i].number += records[i].small * records[i].medium;
    records[i].real *= 2;
}

int main() {
    SAME(300, Shorts a = bits_as<Shorts>(scramble64(i)) >> 8; Shorts b = bits_as<Shorts>(scramble64(~i)) >> 9,
         bits_as<uint64_t>(a * b + (a.yxwz - b) + __builtin_elementwise_max(a, b.wzyx) + (a >> (b & 7))));
    SAME(300, Bytes a = bits_as<Bytes>(scramble64(i)); Bytes b = bits_as<Bytes>(scramble64(~i)),
         bits_as<uint64_t>(a.s31754620 + (a ^ b) * b));
    SAME(300, Floats a = bits_as<Floats>(scramble64(i) & 0xc1ff000041ff0000); Floats b = a.yx * 2,
         bits_as<uint64_t>((a - b.yx) * (b + a.xx)));

    Array<float4> in(100, [](int i) { return make_float4(i, 2 * i, 3 * i, 4 * i); });
    Array<float3> out(100);
    Array<Record> records(100, [](int i) { return Record{(signed char)-i, i, (short)(-300 * i), 0.5 * i}; });
    widen<<<1, 100>>>(in.device, out.device, records.device);
    out.download();
    records.download();
    for (int i = 0; i < 100; i++) {
        EXPECT(out[i].x == 4 * i && out[i].y == 3 * i && out[i].z == -3 * i, "vector %d", i);
        EXPECT(records[i].number == i + 300 * i * i && records[i].real == i && records[i].small == -i, "record %d", i);
    }
    return report();
}
