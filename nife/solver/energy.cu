// Node k of plane x is described by the sum of row x of `planes` and row k of `plane`.
constexpr int BLOCK = $block;

extern "C" __global__ void energy(double* sums, const long long* planes, long long nx, const long long* plane,
        long long count, const real* mobility, $arrays) {
    double sum0 = 0, sum1 = 0, sum2 = 0;
    const int i = threadIdx.x;
    for (long long k = 3 * (blockIdx.x * BLOCK + i); k < 3 * count; k += 3 * gridDim.x * BLOCK)
        for (long long x = 3 * blockIdx.y; x < 3 * nx; x += 3 * gridDim.y) {
            const long long at = planes[x] + plane[k];
            const real light = mobility[planes[x + 1] + plane[k + 1]];
            const double mass = light ? 1 / light : 0, counted = planes[x + 2] + plane[k + 2] == 0;
$loads
$sums
        }
    __shared__ double total[BLOCK][3];
    total[i][0] = sum0, total[i][1] = sum1, total[i][2] = sum2;
    for (int gap = BLOCK / 2; gap; gap /= 2) {
        __syncthreads();
        for (int j = 0; j < 3 && i < gap; ++j) total[i][j] += total[i + gap][j];
    }
    for (int j = 0; j < 3 && !i; ++j) sums[3 * (blockIdx.y * gridDim.x + blockIdx.x) + j] = total[0][j];
}
