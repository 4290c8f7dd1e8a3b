// Textures and surfaces: each shape, filter and address mode, and the common formats.
#include "check.h"

// These cards have no image instructions, or HIP leaves them out. For gfx90a, unoptimised code
// keeps some that the card lacks, and does not compile.
#if __HIP_NO_IMAGE_SUPPORT || (defined(__gfx90a__) && !defined(__OPTIMIZE__))
#define WITH_IMAGES(...)
#else
#define WITH_IMAGES(...) __VA_ARGS__
#endif

enum Shape { LINE, PLANE, VOLUME, LAYERS, PITCHED };
constexpr int SIZE[3] = {13, 6, 4}, PROBES = 200;

BOTH float texel(int x, int y, int z) { return x + 16 * y + 128 * z + 1; }

// Multiples of a sixteenth, which filtering's eight bits hold exactly, from outside one end to outside the other.
BOTH float coordinate(int probe, int axis, int size) { return (int)(scramble(3 * probe + axis) % (size * 24)) * 0.125f - size + 0.0625f; }

__global__ void sample(hipTextureObject_t texture, Shape shape, bool normalised, int3 size, float *out) {
    int i = threadIdx.x;
    float x = coordinate(i, 0, size.x), y = coordinate(i, 1, size.y), z = coordinate(i, 2, size.z);
    if (normalised) x /= size.x, y /= size.y, z /= size.z;
    WITH_IMAGES(out[i] = shape == LINE     ? tex1D<float>(texture, x)
                         : shape == VOLUME ? tex3D<float>(texture, x, y, z)
                         : shape == LAYERS ? tex2DLayered<float>(texture, x, y, i % size.z)
                                           : tex2D<float>(texture, x, y);)
}

int fold(int index, int size, hipTextureAddressMode mode) {
    int twice = (index % (2 * size) + 2 * size) % (2 * size);
    if (mode == hipAddressModeWrap) return twice % size;
    if (mode == hipAddressModeMirror) return twice < size ? twice : 2 * size - 1 - twice;
    if (mode == hipAddressModeClamp) return index < 0 ? 0 : index < size ? index : size - 1;
    return index < size ? index : -1;
}

float expected(int probe, Shape shape, bool linear, hipTextureAddressMode mode) {
    int axes = shape == LINE ? 1 : shape == VOLUME ? 3 : 2;
    float sum = 0;
    for (int tap = 0; tap < (linear ? 1 << axes : 1); tap++) {
        int at[3] = {0, 0, shape == LAYERS ? probe % SIZE[2] : 0};
        float weight = 1;
        for (int axis = 0; axis < axes; axis++) {
            float place = coordinate(probe, axis, SIZE[axis]) - (linear ? 0.5f : 0), fraction = place - floorf(place);
            at[axis] = fold((int)floorf(place) + (tap >> axis & 1), SIZE[axis], mode);
            weight *= at[axis] < 0 ? 0 : !linear ? 1 : tap >> axis & 1 ? fraction : 1 - fraction;
        }
        sum += weight * texel(at[0], at[1], at[2]);
    }
    return sum;
}

hipResourceDesc fill(Shape shape) {
    float all[SIZE[2]][SIZE[1]][SIZE[0]];
    for (int i = 0; i < SIZE[0] * SIZE[1] * SIZE[2]; i++) (&all[0][0][0])[i] = texel(i % SIZE[0], i / SIZE[0] % SIZE[1], i / SIZE[0] / SIZE[1]);
    hipChannelFormatDesc format = hipCreateChannelDesc<float>();
    hipResourceDesc resource = {};
    size_t row = sizeof all[0][0];
    if (shape == PITCHED) {
        auto &plane = resource.res.pitch2D;
        resource.resType = hipResourceTypePitch2D;
        plane = {nullptr, format, SIZE[0], SIZE[1], 512};
        HIP(hipMalloc(&plane.devPtr, plane.pitchInBytes * SIZE[1]));
        HIP(hipMemcpy2D(plane.devPtr, plane.pitchInBytes, all, row, row, SIZE[1], hipMemcpyHostToDevice));
    } else if (shape == LINE || shape == PLANE) {
        HIP(hipMallocArray(&resource.res.array.array, &format, SIZE[0], shape == LINE ? 0 : SIZE[1]));
        HIP(hipMemcpy2DToArray(resource.res.array.array, 0, 0, all, row, row, shape == LINE ? 1 : SIZE[1], hipMemcpyHostToDevice));
    } else {
        hipMemcpy3DParms copy = {};
        copy.extent = make_hipExtent(SIZE[0], SIZE[1], SIZE[2]);
        HIP(hipMalloc3DArray(&resource.res.array.array, &format, copy.extent, shape == LAYERS ? hipArrayLayered : 0));
        copy.srcPtr = make_hipPitchedPtr(all, row, SIZE[0], SIZE[1]);
        copy.dstArray = resource.res.array.array;
        copy.kind = hipMemcpyHostToDevice;
        HIP(hipMemcpy3D(&copy));
    }
    return resource;
}

bool is_card(const char *prefix) {
    hipDeviceProp_t card;
    HIP(hipGetDeviceProperties(&card, 0));
    return !strncmp(card.gcnArchName, prefix, strlen(prefix));
}

void filters_and_modes(Shape shape) {
    hipResourceDesc resource = fill(shape);
    for (auto mode : {hipAddressModeWrap, hipAddressModeClamp, hipAddressModeMirror, hipAddressModeBorder})
        for (bool linear : {false, true}) {
            hipTextureDesc how = {{mode, mode, mode}, linear ? hipFilterModeLinear : hipFilterModePoint};
            how.normalizedCoords = mode == hipAddressModeWrap || mode == hipAddressModeMirror;
            hipTextureObject_t texture;
            hipError_t made = hipCreateTextureObject(&texture, &resource, &how, nullptr);
            // Newer runtimes refuse to filter on this card.
            if (made == hipErrorNotSupported && linear && is_card("gfx90a") && hipGetLastError()) continue;
            HIP(made);
            Array<float> out(PROBES);
            sample<<<1, PROBES>>>(texture, shape, how.normalizedCoords, make_int3(SIZE[0], SIZE[1], SIZE[2]), out.device);
            out.download();
            for (int i = 0; i < PROBES; i++) {
                float wanted = expected(i, shape, linear, mode);
                EXPECT(out[i] == wanted, "shape %d, mode %d, linear %d, probe %d: %g, not %g", shape, mode, linear, i, out[i], wanted);
            }
            HIP(hipDestroyTextureObject(texture));
        }
}

template <class Read> __global__ void read(hipTextureObject_t texture, bool is_buffer, Read *out) {
    WITH_IMAGES(out[threadIdx.x] = is_buffer ? tex1Dfetch<Read>(texture, threadIdx.x) : tex2D<Read>(texture, threadIdx.x % 8, threadIdx.x / 8);)
}

template <class Vector> auto &component(Vector &vector, int index) { return (&vector.x)[index]; }

// `Stored` and `Read` are vectors of `N` components. With a `scale`, they are read as fractions of it.
template <class Stored, class Read, int N> void format(hipChannelFormatKind kind, float scale = 0) {
    Array<Stored> source(64, [&](size_t i) {
        Stored value;
        for (int c = 0; c < N; c++) component(value, c) = (int)(scramble(4 * i + c) % 200) - (kind == hipChannelFormatKindUnsigned ? 0 : 100);
        return value;
    });
    int bits = 8 * sizeof(Stored) / N;
    for (bool is_buffer : {false, true}) {
        hipResourceDesc resource = {};
        hipChannelFormatDesc channels = hipCreateChannelDesc(bits, N > 1 ? bits : 0, N > 2 ? bits : 0, N > 3 ? bits : 0, kind);
        if (is_buffer) {
            resource.resType = hipResourceTypeLinear;
            resource.res.linear = {source.device, channels, 64 * sizeof(Stored)};
        } else {
            HIP(hipMallocArray(&resource.res.array.array, &channels, 8, 8));
            HIP(hipMemcpy2DToArray(resource.res.array.array, 0, 0, source.host, 8 * sizeof(Stored), 8 * sizeof(Stored), 8, hipMemcpyHostToDevice));
        }
        hipTextureDesc how = {{hipAddressModeClamp, hipAddressModeClamp}};
        how.readMode = scale ? hipReadModeNormalizedFloat : hipReadModeElementType;
        hipTextureObject_t texture;
        HIP(hipCreateTextureObject(&texture, &resource, &how, nullptr));
        Array<Read> out(64);
        read<<<1, 64>>>(texture, is_buffer, out.device);
        out.download();
        for (int i = 0; i < 64 * N; i++) {
            float got = component(out[i / N], i % N), wanted = component(source[i / N], i % N) / (scale ? scale : 1);
            EXPECT(got == wanted, "%d components of %zu bytes, buffer %d, at %d: %g, not %g", N, sizeof(Stored) / N, is_buffer, i, got, wanted);
        }
    }
}

__global__ void transpose(hipSurfaceObject_t from, hipSurfaceObject_t to) {
    WITH_IMAGES(float value; surf2Dread(&value, from, 4 * threadIdx.x, threadIdx.y); surf2Dwrite(value, to, 4 * threadIdx.y, threadIdx.x);)
}

void surfaces() {
    hipResourceDesc resources[2] = {fill(PLANE), fill(PLANE)};
    hipSurfaceObject_t from, to;
    HIP(hipCreateSurfaceObject(&from, &resources[0]));
    HIP(hipCreateSurfaceObject(&to, &resources[1]));
    transpose<<<1, dim3(SIZE[1], SIZE[1])>>>(from, to);
    float all[SIZE[1]][SIZE[0]];
    HIP(hipMemcpy2DFromArray(all, sizeof all[0], resources[1].res.array.array, 0, 0, sizeof all[0], SIZE[1], hipMemcpyDeviceToHost));
    for (int y = 0; y < SIZE[1]; y++)
        for (int x = 0; x < SIZE[0]; x++)
            EXPECT(all[y][x] == (x < SIZE[1] ? texel(y, x, 0) : texel(x, y, 0)), "surface at %d,%d: %g", x, y, all[y][x]);
}

__global__ void say_if_compiled(bool *has_images) { WITH_IMAGES(*has_images = true;) }

int main() {
    Array<bool> has_images(1);
    say_if_compiled<<<1, 1>>>(has_images.device);
    has_images.download();
    EXPECT(has_images[0] || is_card("gfx9"), "an RDNA card has no images");
    if (!has_images[0]) return report();
    for (Shape shape : {LINE, PLANE, VOLUME, LAYERS}) filters_and_modes(shape);
    // The first RDNA cards cannot be told a pitch.
    if (!is_card("gfx101")) filters_and_modes(PITCHED);
    format<uchar4, uchar4, 4>(hipChannelFormatKindUnsigned);
    format<uchar4, float4, 4>(hipChannelFormatKindUnsigned, 255);
    format<char2, float2, 2>(hipChannelFormatKindSigned, 127);
    format<short2, short2, 2>(hipChannelFormatKindSigned);
    format<ushort1, float1, 1>(hipChannelFormatKindUnsigned, 65535);
    format<int4, int4, 4>(hipChannelFormatKindSigned);
    format<float2, float2, 2>(hipChannelFormatKindFloat);
    surfaces();
    return report();
}
