/* Tells `wavebreak check` about the pieces of a program's own memory pool.
 *
 * There is nothing to link with, and outside the checks these do nothing. Leave a few unused bytes
 * between pieces: an access that runs from one straight into the next cannot be seen. */
#ifndef WAVEBREAK_H
#define WAVEBREAK_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
__attribute__((weak)) void wavebreak_check_pool_begin(const void *, size_t);
__attribute__((weak)) void wavebreak_check_pool_end(const void *, size_t);
__attribute__((weak)) void wavebreak_check_pool_allocate(const void *, size_t);
__attribute__((weak)) void wavebreak_check_pool_free(const void *, size_t);
#ifdef __cplusplus
}
#endif

/* A weak function's address is known only when the program starts, so it is called by a pointer. */
static inline void wavebreak_call_(void (*volatile function)(const void *, size_t), const void *start,
                                   size_t size) {
    if (function) function(start, size);
}

/* From now on, kernels may use only the allocated pieces of this memory. */
static inline void wavebreak_pool_begin(const void *start, size_t size) {
    wavebreak_call_(wavebreak_check_pool_begin, start, size);
}

/* All of it may be used again. Freeing the pool's memory does this too. */
static inline void wavebreak_pool_end(const void *start) {
    wavebreak_call_(wavebreak_check_pool_end, start, 0);
}

static inline void wavebreak_pool_allocate(const void *piece, size_t size) {
    wavebreak_call_(wavebreak_check_pool_allocate, piece, size);
}

static inline void wavebreak_pool_free(const void *piece) {
    wavebreak_call_(wavebreak_check_pool_free, piece, 0);
}

#endif
