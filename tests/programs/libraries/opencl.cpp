// Images as OpenCL has them: each shape, samplers, sizes, halves, and a format with its own order.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include "reference.h"

const char *source = R"(
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
constant sampler_t smooth = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
constant sampler_t bordered = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
kernel void probe(read_only image1d_array_t lines, read_only image2d_t plane, read_only image3d_t volume,
                  read_only image2d_t colours, write_only image2d_t written, global float *out) {
    out[0] = read_imagef(lines, smooth, (float2)(2.0f, 3)).x;
    out[1] = read_imagef(plane, smooth, (float2)(2.0f, 1.75f)).x;
    out[2] = read_imagef(volume, smooth, (float4)(1.5f, 1.5f, 2.0f, 0)).x;
    out[3] = read_imagef(plane, bordered, (int2)(5, 0)).x;
    out[4] = read_imagef(volume, (int4)(4, 3, 2, 0)).x;
    out[5] = read_imageh(plane, (int2)(1, 2)).x;
    out[6] = get_image_width(volume) + 10 * get_image_height(volume) + 100 * get_image_depth(volume);
    out[7] = get_image_array_size(lines);
    out[8] = 255 * read_imagef(colours, (int2)(1, 0)).x;
    write_imagef(written, (int2)(1, 0), (float4)(1, 0.2f, 0, 0.4f));
})";

cl_context context;

// Five texels across, and four down.
cl_mem image(cl_mem_object_type type, cl_image_format format, void *texels) {
    cl_image_desc shape{type, 5, 4, 3, 4};
    cl_int failure;
    cl_mem made = clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &shape, texels, &failure);
    OK(failure);
    return made;
}

int main() {
    cl_platform_id platform;
    cl_device_id card;
    cl_bool has_images;
    OK(clGetPlatformIDs(1, &platform, nullptr));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &card, nullptr));
    OK(clGetDeviceInfo(card, CL_DEVICE_IMAGE_SUPPORT, sizeof has_images, &has_images, nullptr));
    OK(!has_images);
    context = clCreateContext(nullptr, 1, &card, nullptr, nullptr, nullptr);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, card, nullptr, nullptr);
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    OK(clBuildProgram(program, 1, &card, "", nullptr, nullptr));
    cl_kernel kernel = clCreateKernel(program, "probe", nullptr);

    float numbers[60], out[9];
    unsigned char bytes[80];
    for (int i = 0; i < 60; i++) numbers[i] = i + 1;
    for (int i = 0; i < 80; i++) bytes[i] = i;
    cl_image_format single{CL_R, CL_FLOAT}, reversed{CL_BGRA, CL_UNORM_INT8};
    cl_mem arguments[] = {image(CL_MEM_OBJECT_IMAGE1D_ARRAY, single, numbers), image(CL_MEM_OBJECT_IMAGE2D, single, numbers),
                          image(CL_MEM_OBJECT_IMAGE3D, single, numbers),       image(CL_MEM_OBJECT_IMAGE2D, reversed, bytes),
                          image(CL_MEM_OBJECT_IMAGE2D, reversed, bytes),       clCreateBuffer(context, 0, sizeof out, nullptr, nullptr)};
    for (int i = 0; i < 6; i++) OK(clSetKernelArg(kernel, i, sizeof(cl_mem), &arguments[i]));
    size_t one = 1, origin[3] = {}, region[3] = {5, 4, 1};
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0, nullptr, nullptr));
    OK(clEnqueueReadBuffer(queue, arguments[5], CL_TRUE, 0, sizeof out, out, 0, nullptr, nullptr));
    OK(clEnqueueReadImage(queue, arguments[4], CL_TRUE, origin, region, 0, 0, bytes, 0, nullptr, nullptr));
    float wanted[] = {17.5, 8.75, 37, 0, 60, 12, 345, 4, 6};
    for (int i = 0; i < 9; i++) EXPECT(std::abs(out[i] - wanted[i]) < 1e-4, "probe %d: %g, not %g", i, out[i], wanted[i]);
    int written[] = {3, 0, 51, 255, 102, 8};
    for (int i = 0; i < 6; i++) EXPECT(bytes[3 + i] == written[i], "byte %d: %d, not %d", 3 + i, bytes[3 + i], written[i]);
    return report();
}
