// Two kernels that are compiled while the program runs, from texts of the same name.
#include <hip/hip_runtime.h>
#include <hip/hiprtc.h>
#include <stdio.h>
#include <string>
#include <vector>

float run(const std::string &statement) {
  std::string text = "extern \"C\" __global__ void late(float *out) {\n" + statement + "\n}\n";
  const char *options[] = {"-g", "-O0"};
  hiprtcProgram program;
  size_t size;
  hiprtcCreateProgram(&program, text.c_str(), "late.cu", 0, nullptr, nullptr);
  hiprtcCompileProgram(program, 2, options);
  hiprtcGetCodeSize(program, &size);
  std::vector<char> code(size);
  hiprtcGetCode(program, code.data());
  hiprtcDestroyProgram(&program);
  text.assign(text.size(), ' ');

  hipModule_t module;
  hipFunction_t kernel;
  float *out, result;
  void *arguments[] = {&out};
  (void)hipMalloc(&out, sizeof result);
  (void)hipModuleLoadData(&module, code.data());
  (void)hipModuleGetFunction(&kernel, module, "late");
  (void)hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
  (void)hipMemcpy(&result, out, sizeof result, hipMemcpyDeviceToHost);
  return result;
}

int main() {
  float first = run("*out = 1;");
  printf("sum %g\n", first + run("*out = 20;"));
}
