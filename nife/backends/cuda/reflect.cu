extern "C" __global__ void reflect(
    long long count, const long long* nodes, const long long* images, const real* signs,
    real* ux, real* vx, real* uy, real* vy, real* uz, real* vz
) {
    const long long k = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (k >= count) return;
    const int c = blockIdx.y;
    real *const u = c == 0 ? ux : c == 1 ? uy : uz, *const v = c == 0 ? vx : c == 1 ? vy : vz;
    const long long node = nodes[k], image = images[k];
    const real sign = signs[3 * k + c], image_u = u[image], image_v = v[image];
    u[node] = sign * image_u, v[node] = sign * image_v;
}
