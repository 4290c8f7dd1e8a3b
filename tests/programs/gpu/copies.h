// Each file that includes this has its own variables.
static __constant__ float gain;
static __device__ int unseen_by_host = FILE_NUMBER;
