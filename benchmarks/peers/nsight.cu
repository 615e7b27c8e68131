#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
constexpr int WIDTH = 8192;

KERNEL next_case() {}

KERNEL jacobi(const float* x, float* y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= WIDTH && i < gridDim.x * blockDim.x - WIDTH) y[i] = 0.25f * (x[i - 1] + x[i + 1] + x[i - WIDTH] + x[i + WIDTH]);
}

KERNEL strided(const float* x, float* y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = 3 * x[16 * i] + 1;
}

KERNEL gather(const float* x, float* y) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, mixed = i * 0x85EBCA6Bu;
    y[i] = 3 * x[(mixed ^ mixed >> 13) * 0xC2B2AE35u >> 5];
}

KERNEL roots(const float2* x, double* y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const float2 pair = x[i];
    y[i] = sqrt((double)pair.x) / pair.y;
}

KERNEL halves(const __half2* x, __half2* y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = __hfma2(x[i], x[i], y[i]);
}

KERNEL mandelbrot(const float*, float* steps) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const float a = i % 4096 / 2048.f - 1.5f, b = i / 4096 / 2048.f - 1;
    float x = 0, y = 0;
    int k = 0;
    for (; k < 40000 && x * x + y * y < 4; k++) {
        const float next = x * x - y * y + a;
        y = 2 * x * y + b;
        x = next;
    }
    steps[i] = k;
}
