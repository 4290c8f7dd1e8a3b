// Launches `scale` from the code object that its argument names.
#include <hip/hip_runtime.h>
#include <stdio.h>

int main(int, char **argv) {
    hipModule_t module;
    hipFunction_t scale;
    struct { float *out; int count; float alpha; } arguments{nullptr, -3, 1.5};
    size_t size = sizeof arguments;
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &arguments, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
    float result = 0;
    if (hipMalloc(&arguments.out, sizeof result) || hipModuleLoad(&module, argv[1]) || hipModuleGetFunction(&scale, module, "scale"))
        return 1;
    for (int i = 0; i < 2; i++) (void)hipModuleLaunchKernel(scale, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra); // @launch
    (void)hipMemcpy(&result, arguments.out, sizeof result, hipMemcpyDeviceToHost);
    printf("result %g\n", result);
}
