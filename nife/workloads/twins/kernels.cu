// The kernels of the GPU's pairs. Each takes the number of results first and their array last.
#define EACH(i) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)

extern "C" __global__ void expression(int n, const float* a, const float* b, const float* c, float* out) {
    EACH(i) out[i] = a[i] * b[i] + (a[i] - c[i]) * (b[i] + c[i]);
}

extern "C" __global__ void laplacian(int n, int side, const double* u, double* out) {
    EACH(i) {
        const double* centre = u + (i / side + 1) * (side + 2) + i % side + 1;
        out[i] = centre[-side - 2] + centre[side + 2] + centre[-1] + centre[1] - 4 * centre[0];
    }
}

// The positions and velocities are `pitch` apart.
extern "C" __global__ void drift(int n, int pitch, const double* x, const double* v, double* out) {
    EACH(i) out[i] = x[i * pitch] + 0.1 * v[i * pitch];
}

// Each thread takes `row` values in a row, so the grid must have a thread for each row.
extern "C" __global__ void double_rows(int n, int row, const float* a, float* out) {
    const int first = (blockIdx.x * blockDim.x + threadIdx.x) * row;
    for (int i = first; i < min(first + row, n); ++i) out[i] = 2 * a[i];
}

#define HORNER(name, step) \
    extern "C" __global__ void name(int n, const float* x, float* out) { \
        EACH(i) { \
            const float at = x[i]; \
            float sum = 1; \
            _Pragma("unroll") for (int k = 48; k > 0; --k) sum = 1 + step; \
            out[i] = sum; \
        } \
    }
// The series of exp(x).
HORNER(series_dividing, sum * at / k)
HORNER(series_multiplying, sum * at * (1.0f / k))

#define NEIGHBOURS(name, near) \
    extern "C" __global__ void name(int n, double radius, const double* x, const double* y, float* out) { \
        EACH(i) { \
            int found = 0; \
            _Pragma("unroll") for (int k = 0; k < 64; ++k) { \
                const double dx = x[i] - (1 + k % 8 / 8.0 + k / 512.0), dy = y[i] - (1 + k / 64.0); \
                const double square = dx * dx + dy * dy; \
                found += near; \
            } \
            out[i] = found; \
        } \
    }
// How many of 64 fixed points lie within a radius.
NEIGHBOURS(neighbours_by_distance, sqrt(square) < radius)
NEIGHBOURS(neighbours_by_square, square < radius * radius)

extern "C" __global__ void logistic(int n, const float* rates, float* out) {
    EACH(i) {
        float x = 0.25f;
        #pragma unroll
        for (int k = 0; k < 200; ++k) x = rates[i] * x * (1 - x);
        out[i] = x;
    }
}
