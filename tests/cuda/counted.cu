// Kernels whose work is known. Each has one thread for each of n elements, unless it says otherwise.
#define KERNEL extern "C" __global__ void
#define INDEX const int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return

KERNEL saxpy(const float* x, float* y, int n) { INDEX; y[i] = 2.5f * x[i] + y[i]; }
KERNEL strided(const float* x, float* y, int n) { INDEX; if (i % 16 == 0) y[i / 16] = x[i] + 1; }
KERNEL stencil(const float* x, float* y, int n) { INDEX; if (i && i < n - 1) y[i] = x[i - 1] + x[i] + x[i + 1]; }
KERNEL vectors(const float4* x, float4* y, int n) { INDEX; if (i < n / 4) { float4 v = x[i]; v.x *= v.y; y[i] = v; } }
KERNEL bytes(const char* x, char* y, int n) { INDEX; y[4 * i] = x[4 * i]; }
KERNEL total(const float* x, float* y, int n) { INDEX; atomicAdd(y + i % 8, x[i]); }
KERNEL divide(const float* x, float* y, int n) { INDEX; y[i] = sqrtf(x[i]) / y[i]; }

KERNEL triangle(const float* x, float* y, int n) {
    INDEX;
    float sum = x[i];
    for (int k = 0; k < i % 32; k++) sum = fmaf(sum, sum, 0.1f);
    y[i] = sum;
}

KERNEL predicated(const float* x, float* y, int n) {
    INDEX;
    asm volatile("{ .reg .pred p; .reg .f32 v; setp.ne.u32 p, %2, 0; mov.f32 v, 0f00000000;"
                 " @!p ld.global.f32 v, [%0]; @!p add.f32 v, v, v; @!p st.global.f32 [%1], v; }"
                 :: "l"(x + i), "l"(y + i), "r"(i % 4));
}

// What a thread has written itself does not come from outside.
KERNEL scratch(const float* x, volatile float* y, int n) { INDEX; y[i] = x[i]; y[i] = y[i] + 1; }

__device__ __noinline__ float square(const float* value) { return *value * *value; }
KERNEL generic(const float* x, float* y, int n) {
    __shared__ float near[1024];
    INDEX;
    near[threadIdx.x] = i;
    y[i] = square(i % 2 ? x + i : near + threadIdx.x);
}

__device__ __noinline__ void leave(int odd) { if (odd) asm volatile("exit;"); }
KERNEL exits(const float* x, volatile float* y, int n) { INDEX; y[i] = x[i] + 1; leave(i % 2); y[i] = y[i] * 3; }

KERNEL pairs(const unsigned* x, unsigned* y, int n) {
    INDEX;
    asm("fma.rn.f16x2 %0, %1, %1, %1; fma.rn.bf16x2 %0, %0, %1, %1;" : "=&r"(y[i]) : "r"(x[i]));
}

KERNEL staged(const float* x, float* y, int n) {
    __shared__ float tile[1024];
    INDEX;
    const unsigned to = __cvta_generic_to_shared(tile + threadIdx.x);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2; cp.async.wait_all;"
                 :: "r"(to), "l"(x + i), "r"(i % 2 * 4) : "memory");
    asm volatile("{ .reg .pred skip; setp.ne.u32 skip, %2, 0; cp.async.ca.shared.global [%0], [%1], 4, skip; }"
                 " cp.async.wait_all;" :: "r"(to), "l"(x + i), "r"(i % 4) : "memory");
    y[i] = tile[threadIdx.x];
}

#if __CUDA_ARCH__ >= 900
KERNEL bulk(const float* x, float* y, int n) {
    __shared__ alignas(16) float tile[1024];
    INDEX;
    tile[threadIdx.x] = x[i];
    asm volatile("fence.proxy.async;");
    __syncthreads();
    if (threadIdx.x == 0)
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;"
                     " cp.async.bulk.wait_group 0;"
                     :: "l"(y + i), "r"((unsigned)__cvta_generic_to_shared(tile)), "r"(blockDim.x * 4) : "memory");
}
#endif

// A warp multiplies the left half of 16 rows of 32 float16 values by itself, into 16 rows of 16 float32 values.
KERNEL tiles(const float* x, float* y, int n) {
    INDEX;
    if (i < n / 8) asm volatile(
        "{ .reg .b32 a<8>, b<8>; .reg .f32 c<8>, z; mov.f32 z, 0f00000000;"
        " wmma.load.a.sync.aligned.row.m16n16k16.global.f16 {a0, a1, a2, a3, a4, a5, a6, a7}, [%0], 32;"
        " wmma.load.b.sync.aligned.col.m16n16k16.f16 {b0, b1, b2, b3, b4, b5, b6, b7}, [%0], %2;"
        " wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 {c0, c1, c2, c3, c4, c5, c6, c7},"
        "   {a0, a1, a2, a3, a4, a5, a6, a7}, {b0, b1, b2, b3, b4, b5, b6, b7}, {z, z, z, z, z, z, z, z};"
        " wmma.store.d.sync.aligned.row.m16n16k16.global.f32 [%1], {c0, c1, c2, c3, c4, c5, c6, c7}; }"
        :: "l"(x + i / 32 * 256), "l"(y + i / 32 * 256), "r"(32) : "memory");
}

__constant__ int repeats;
__device__ float calls;
KERNEL stateful(const float* x, float* y, int n) {
    INDEX;
    for (int k = 0; k < repeats; k++) y[i] *= y[i];
    if (i == 0) calls += 1;
}

// Reads the workspace in which the driver keeps a cooperative launch's barrier. It is only assembled.
KERNEL workspace(const float* x, float* y, int n) {
    INDEX;
    unsigned long long workspace;
    asm volatile("{ .reg .b32 a, b; mov.u32 a, %%envreg2; mov.u32 b, %%envreg1; mov.b64 %0, {a, b}; }" : "=l"(workspace));
    y[i] = x[i] + *(volatile unsigned*)workspace;
}

KERNEL indirect(float** arrays, int n) { INDEX; arrays[1][i] = arrays[0][i] + 1; }
