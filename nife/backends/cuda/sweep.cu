// $name
constexpr int LANES = $lanes, ROWS = $rows, WIDTH = $width, HEIGHT = $height, THREADS = WIDTH * HEIGHT;
$prelude
// Where a thread's pack lies. A box's bands of rows lie end to end along z, so that no width wastes threads. Bands that
// span the mesh need no halo between them, since the cell that ends one has no stiffness.
struct Position {
    int y, group;
    bool owns[ROWS];

    INLINE Position(const Patch& patch, int ny) {
        const int lane = threadIdx.x % WIDTH, line = threadIdx.x / WIDTH * ROWS;
        const int column = patch.column + lane + patch.band_width, band = column / patch.band_width - 1;
        group = patch.origin + column % patch.band_width;
        y = min(patch.y0 + band * (HEIGHT * ROWS - $halo_y_low - $halo_y_high) - $halo_y_low + line, ny + 1);
        const bool inside = band >= 0 && group >= patch.group0 && group < patch.group1
            && lane >= $halo_z_low && lane < WIDTH - $halo_z_high;
        EACH_ROW owns[r] = inside && line + r >= $halo_y_low && line + r < HEIGHT * ROWS - $halo_y_high && y + r < patch.y1;
    }
};

// Run once. Notes in each patch what its block meets: a bit for the layers across each axis, and one for points.
extern "C" __global__ void survey(
    Patch* patches, const int* point_starts, const Point* points,
$sizes
) {
    const Patch patch = patches[blockIdx.x];
    const auto [y, group, owns] = Position(patch, ny);
    const auto meets = [](int first, int last, int low, int high, int count) {
        return __syncthreads_or((first < low && low > 0) || (last >= high && high < count)) != 0;
    };
    int found = meets(patch.x0 - $warm, patch.x1 + $warm, x_low, x_high, nx);
    found |= meets(y, y + ROWS - 1, y_low, y_high, ny) << 1;
    found |= meets(group * LANES, (group + 1) * LANES - 1, z_low, z_high, nz) << 2;
    if ($advances) {
        const Cursor cursor(point_starts + (size_t)patch.chunk * ny * groups, points, y, ny, group, groups);
        found |= (__syncthreads_or(cursor.soonest() < patch.x1 + $lead) != 0) << 3;
    }
    if (threadIdx.x == 0) patches[blockIdx.x].meets = found;
}

extern "C" __global__ void __launch_bounds__(THREADS, $resident) sweep(
    const Patch* __restrict__ patches, const real* __restrict__ profiles,
    const int* __restrict__ point_starts, const Point* __restrict__ points, const real* __restrict__ pulses,
    real* __restrict__ records, const int* __restrict__ clock,
$parameters
) {
    extern __shared__ __align__(128) Row shared[];
    Row* const mine = shared + WIDTH + threadIdx.x;
    const Patch patch = patches[blockIdx.x];
    const auto [y, group, owns] = Position(patch, ny);
    const Tables tables{points, pulses, records, pulse_count, record_count};
    const int* const my_starts = point_starts + (size_t)patch.chunk * ny * groups;
    const int first_row = *clock + row;

    int x = patch.x0 - $warm;
    // Threads whose values nobody needs read the zeros before the mesh, which stay in cache.
    const bool idle = $idle;
    const unsigned stride = idle ? 0 : x_stride;
    unsigned at = idle ? groups : margin + x * stride + y * groups + group;
    $loops
    drain();
}
