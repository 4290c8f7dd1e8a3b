"""Times launches from twenty calls deep. Takes a build of gpu/origins.hip, and how many."""

import ctypes
import resource
import sys
import time

library = ctypes.CDLL(sys.argv[1])


def launch_all(depth, count):
    if depth:
        return launch_all(depth - 1, count)
    for _ in range(count):
        library.launch(0)
    return library.finish()


library.prepare()
launch_all(20, 100)
start = time.perf_counter()
# HIP keeps every launch in memory until it has been waited for.
total = sum(launch_all(20, 10000) for _ in range(int(sys.argv[2]) // 10000))
print("seconds", time.perf_counter() - start)
print("VmHWM:", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
print("total is", total)
