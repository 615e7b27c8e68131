// Gathers the values at `places` into `buffer`, or scatters them back.
extern "C" __global__ void move(real* buffer, real* const* places, long long count, int packing) {
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i >= count) return;
    if (packing) buffer[i] = *places[i];
    else *places[i] = buffer[i];
}
