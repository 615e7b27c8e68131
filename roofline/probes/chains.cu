extern "C" __global__ void iterate(const real* start, real* end, real s, int iterations) {
    const int first = (blockIdx.x * blockDim.x + threadIdx.x) * $chains;
    real x[$chains];
    for (int u = 0; u < $chains; ++u) x[u] = start[first + u];
    #pragma unroll 32
    for (int i = 0; i < iterations; ++i)
        for (int u = 0; u < $chains; ++u) { $body x[u] = $result; }
    for (int u = 0; u < $chains; ++u) end[first + u] = x[u];
}
