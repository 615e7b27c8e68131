extern "C" __global__
void mandelbrot(int* counts, int size, int limit, float left, float bottom, float spacing) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= size || row >= size) return;
    const float cx = fma(float(column), spacing, left), cy = fma(float(row), spacing, bottom);
    float x = 0, y = 0, norm = 0, count = 0;
    for (int done = 0; done < limit && norm < 4; done += $round) {
#pragma unroll
        for (int k = 0; k < $round; ++k) {
$statements
            norm = $norm, x = $x, y = $y;
            if (norm < 4) count += 1;
        }
    }
    counts[(long long)row * size + column] = min(int(count), limit);
}
