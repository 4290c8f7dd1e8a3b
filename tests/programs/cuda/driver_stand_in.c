// Takes the place of libcuda.so.1 where there is no driver. It holds the program at cuInit, so that a recording can
// play the rest. With OLD, it is a driver too old to debug, and lets the program go on.
#include <unistd.h>

unsigned cudbgApiClientPid, cudbgApiClientRevision, cudbgSessionId, cudbgDebuggerCapabilities, cudbgIpcFlag,
    cudbgDebuggerInitialized;

int cudbgGetAPIVersion(unsigned *major, unsigned *minor, unsigned *revision) {
    *major = 12, *minor = 4, *revision = 144;
    return 0;
}

int cudbgGetAPI(void) { return 0x13; }

int cuInit(unsigned flags) {
#ifndef OLD
    for (;;) pause();
#endif
    return flags;
}

// The runtime would give up on this library before it called cuInit.
int cuDriverGetVersion(int *version) {
    *version = 12040;
    return cuInit(0);
}
