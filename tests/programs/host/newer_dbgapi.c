// AMD's debugger library as it is from 0.81 on, made of the installed one. Link it with that.
#include <dlfcn.h>
#include <stdint.h>

void amd_dbgapi_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch) {
    *major = 0, *minor = 82, *patch = 1;
}

int amd_dbgapi_convert_address_space(uint64_t process, uint64_t wave, uint32_t lane, uint64_t from,
                                     uint64_t address, uint64_t to, uint64_t *result, uint64_t *size) {
    enum { NOTIFIER = 1, INVALID_PROCESS = -16 };
    void *real = dlopen("librocm-dbgapi.so.0", RTLD_NOW);
    int (*ask)(uint64_t, int, uint64_t, void *) = dlsym(real, "amd_dbgapi_process_get_info");
    int (*convert)(uint64_t, uint32_t, uint64_t, uint64_t, uint64_t, uint64_t *, uint64_t *) =
        dlsym(real, "amd_dbgapi_convert_address_space");
    int notifier;
    if (ask(process, NOTIFIER, sizeof notifier, &notifier) != 0) return INVALID_PROCESS;
    return convert(wave, lane, from, address, to, result, size);
}
