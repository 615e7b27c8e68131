// Each thread sums a function over four runs of evenly spaced values.
extern "C" __global__ void evaluate_$name(const real* starts, real* sums, real s, real step, int iterations) {
    real at[4], total[4] = {};
    for (int u = 0; u < 4; ++u) at[u] = starts[4 * threadIdx.x + u];
    #pragma unroll 2
    for (int i = 0; i < iterations; ++i)
        for (int u = 0; u < 4; ++u) {
            const real x = at[u];
            total[u] += $expression;
            at[u] += step;
        }
    sums[blockIdx.x * blockDim.x + threadIdx.x] = total[0] + total[1] + total[2] + total[3];
}
