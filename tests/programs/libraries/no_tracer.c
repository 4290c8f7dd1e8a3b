// CuPy links with AMD's tracer, which Debian does not package, and calls it only when asked to profile.
void roctracer_start(void) {}
void roctracer_stop(void) {}
