// Doubles y[8] to y[135] with the kernel in the file that it is given.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdio.h>

int main(int argc, char **argv) {
  static char text[4096];
  const char *source = text;
  fread(text, 1, sizeof text - 1, fopen(argv[1], "r"));
  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, 0)) return 1;
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, 0)) return 1;
  cl_context context = clCreateContext(0, 1, &device, 0, 0, 0);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, 0, 0);
  cl_program program = clCreateProgramWithSource(context, 1, &source, 0, 0);
  if (clBuildProgram(program, 1, &device, "-g", 0, 0)) return 2;
  cl_kernel kernel = clCreateKernel(program, "twice", 0);
  float y[136];
  int n = 136;
  for (int i = 0; i < n; i++) y[i] = i;
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof y, y, 0);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  clSetKernelArg(kernel, 1, sizeof n, &n);
  size_t offset = 8, global = 128, local = 64;
  clEnqueueNDRangeKernel(queue, kernel, 1, &offset, &global, &local, 0, 0, 0); // @launch
  clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof y, y, 0, 0, 0);
  printf("y[80] = %g, y[81] = %g\n", y[80], y[81]);
}
