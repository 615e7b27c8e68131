// $name
constexpr int LANES = $lanes, ROWS = $rows, WIDTH = $width, HEIGHT = $height;
$prelude
extern "C" __global__ void __launch_bounds__(WIDTH * HEIGHT, $resident) sweep(
    const Patch* __restrict__ patches, const real* __restrict__ profiles,
    const int* __restrict__ point_starts, const Point* __restrict__ points, const real* __restrict__ pulses,
    real* __restrict__ records, const int* __restrict__ clock,
$parameters
) {
    extern __shared__ Row shared[];
    Row* const mine = shared + WIDTH + threadIdx.x;
    const Patch patch = patches[blockIdx.x];

    // A box's bands of rows lie end to end along z, so that no width wastes threads. Bands that span the mesh need no
    // halo between them, since the cell that ends one has no stiffness.
    const int lane = threadIdx.x % WIDTH, line = threadIdx.x / WIDTH * ROWS;
    const int padded = patch.group1 - patch.group0 < groups;
    const int band_width = patch.group1 - patch.group0 + padded * ($halo_z_low + $halo_z_high);
    const int column = patch.column + lane + (padded - 1) * $halo_z_low + $halo_z_low * band_width;
    const int band = column / band_width - $halo_z_low, group = patch.group0 - padded * $halo_z_low + column % band_width;
    const int y = min(patch.y0 + band * (HEIGHT * ROWS - $halo_y_low - $halo_y_high) - $halo_y_low + line, ny + 1);
    const bool inside = group >= patch.group0 && group < patch.group1
        && lane >= $halo_z_low && lane < WIDTH - $halo_z_high;
    bool owns[ROWS];
    EACH_ROW owns[r] = inside && line + r >= $halo_y_low && line + r < HEIGHT * ROWS - $halo_y_high && y + r < patch.y1;

    const Tables tables{points, pulses, records, pulse_count, record_count};
    const int* const my_starts = point_starts + (size_t)patch.chunk * ny * groups;
    const int first_row = *clock + row;

    int x = patch.x0 - $warm;
    // Threads whose values nobody needs read the zeros before the mesh, which stay in cache.
    const bool idle = $idle;
    const unsigned stride = idle ? 0 : x_stride;
    unsigned at = idle ? groups : margin + x * stride + y * groups + group;
    // Whether the whole block stays clear of the absorbing layers across each axis.
    const auto clear = [](int first, int last, int low, int high, int count) {
        return $cases > 1 && __syncthreads_and((first >= low || low == 0) && (last < high || high == count));
    };
    [[maybe_unused]] const bool x_clear = clear(x, patch.x1 + $warm, x_low, x_high, nx);
    [[maybe_unused]] const bool y_clear = clear(y, y + ROWS - 1, y_low, y_high, ny);
    [[maybe_unused]] const bool z_clear = clear(group * LANES, (group + 1) * LANES - 1, z_low, z_high, nz);
    $loops
    drain();
}
