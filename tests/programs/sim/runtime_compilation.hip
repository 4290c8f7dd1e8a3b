// A kernel that hipRTC compiles for whatever card it finds.
#include "check.h"

const char SOURCE[] = R"(
extern "C" __global__ void cube(int *data) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    data[i] = data[i] * data[i] * data[i];
})";

int main() {
    hiprtcProgram program;
    size_t size = 0;
    hiprtcCreateProgram(&program, SOURCE, "cube.hip", 0, nullptr, nullptr);
    if (hiprtcCompileProgram(program, 0, nullptr) != HIPRTC_SUCCESS) {
        hiprtcGetProgramLogSize(program, &size);
        char *log = (char *)calloc(size + 1, 1);
        hiprtcGetProgramLog(program, log);
        return printf("it does not compile: %s\n", log), 1;
    }
    hiprtcGetCodeSize(program, &size);
    char *code = (char *)malloc(size);
    hiprtcGetCode(program, code);

    hipModule_t module;
    hipFunction_t cube;
    HIP(hipModuleLoadData(&module, code));
    HIP(hipModuleGetFunction(&cube, module, "cube"));
    Array<int> data(256, [](int i) { return i; });
    void *arguments[] = {&data.device};
    HIP(hipModuleLaunchKernel(cube, 2, 1, 1, 128, 1, 1, 0, nullptr, arguments, nullptr));
    data.download();
    for (int i = 0; i < 256; i++) EXPECT(data[i] == i * i * i, "element %d is %d", i, data[i]);
    HIP(hipModuleUnload(module));
    return report();
}
