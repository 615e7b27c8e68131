// The least that a kernel can do and still show that it ran.
extern "C" __global__ void tally(unsigned* launches) { ++launches[blockIdx.x * blockDim.x + threadIdx.x]; }
