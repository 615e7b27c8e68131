$functions
constexpr int RANK = $rank, WIDTH = $width, TURNS = $turns;  // elements in a pack, and packs for a thread
typedef $offset Offset;
typedef unsigned $offset Index;
template <class T> struct alignas(sizeof(T) * WIDTH) Pack { T at[WIDTH]; };
struct Nest { long long packs, left, extents[RANK], strides[$patterns][RANK]; };

__device__ inline $result value($values) {
$statements
}

__device__ inline Offset place(Index pack, const long long* extents, const long long* strides) {
    Offset sum = 0;
#pragma unroll
    for (int axis = RANK - 1; axis > 0; --axis) {
        sum += Offset(pack % Index(extents[axis])) * Offset(strides[axis]);
        pack /= Index(extents[axis]);
    }
    return sum + Offset(pack) * Offset(strides[0]);
}
#define AT(array, pattern) (array + place(pack, nest.extents, nest.strides[pattern]))

extern "C" __global__ void __launch_bounds__($block) fused(const Nest nest, $parameters) {
    const Index first = Index(blockIdx.x) * $block * TURNS + threadIdx.x;
$registers
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
        const Index pack = first + turn * $block;
        if (pack >= Index(nest.packs)) break;
$loads
    }
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
        const Index pack = first + turn * $block;
        if (pack >= Index(nest.packs)) break;
        Pack<$result> result;
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) result.at[i] = value($loaded);
        *(Pack<$result>*)AT(x0, 0) = result;
    }
    if (RANK == 1 && WIDTH > 1 && first < nest.left) {  // the elements after the last whole pack
        const long long i = nest.packs * WIDTH + first;
        x0[i] = value($direct);
    }
}
