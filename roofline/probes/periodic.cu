// Validation has kernels of its own, since CuPy's general ones would take longer to compile than the probe to run.
#define EACH for (long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)

extern "C" __global__ void fill(int* array, long long n, const int* period, int length) {
    EACH array[i] = period[i % length];
}

extern "C" __global__ void compare(const float* array, long long n, const float* period, int length, int* differs) {
    EACH if (array[i] != period[i % length]) *differs = 1;
}
