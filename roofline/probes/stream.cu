extern "C" __global__ void sweep(float4* data, float4* sums, float s, long long pitch, long long n, int passes) {
    const long long first = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    const long long stride = gridDim.x * (long long)blockDim.x;
    float4 y = {0, 0, 0, 0};
    #pragma unroll 1
    for (int pass = 0; pass < passes; ++pass)
        #pragma unroll 1
        for (long long i = first; i < n; i += stride) {
$body
        }
    $finish
}
