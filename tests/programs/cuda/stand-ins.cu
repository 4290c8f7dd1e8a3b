// A device variable whose stand-in on the host is all that plain -g describes.
__device__ int counter = 3;
int on_host = 4;

__global__ void count() { counter++; }

int main() { return on_host - 4; }
