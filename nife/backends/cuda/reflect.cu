struct Tie { long long node, image; int component, record; };

extern "C" __global__ void reflect(
    const Tie* ties, const real* signs, real* records, const int* clock, $arrays,
    real dt, int count, int record_count, int row
) {
    const int k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k >= count) return;
    const Tie tie = ties[k];
    const int c = tie.component;
#define PICK(name) (c == 0 ? name##0 : c == 1 ? name##1 : name##2)
    const real u = PICK(u)[tie.node], v = PICK(v)[tie.node], sign = signs[k];
    const real image_before = PICK(v)[tie.image], image_after = PICK(next_v)[tie.image];
$body
    PICK(next_u)[tie.node] = $u;
    PICK(next_v)[tie.node] = $v;
    if (tie.record >= 0) records[((size_t)(*clock + row) * record_count + tie.record) * 3 + c] = $v;
}
