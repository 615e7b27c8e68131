// A thread for each row, receiver and component. In array operations this takes two dozen launches.
extern "C" __global__ void interpolate(real* traces, const real* records, const long long* slots, const real* weights,
        long long size, long long receivers, long long record_count) {
    const long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i >= size) return;
    const long long first = i / 3 % receivers * 8;
    const real* row = records + i / 3 / receivers * record_count * 3 + i % 3;
    real total = 0;
    for (int k = 0; k < 8; ++k) total += row[3 * slots[first + k]] * weights[first + k];
    traces[i] = total;
}
