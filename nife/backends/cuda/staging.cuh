
// Planes come into shared memory by asynchronous copies of 16 bytes, which hold no registers and bypass L1. One copy
// brings a row of SHARERS threads, so those must lie side by side in memory. A warp copies only what it reads itself.
constexpr int SHARERS = 16 / sizeof(Row), COPIERS = 32 / SHARERS;
static_assert(ROWS % SHARERS == 0);

// A ring of slots, each with a plane of FIELDS fields. One is being read, and AHEAD more are on their way.
template <int FIELDS, int AHEAD> struct Stage {
    static constexpr int SLOT = FIELDS * ROWS * THREADS;
    const Row* mine;
    unsigned to, from, stride;
    int groups, reading = SLOT, writing = 0;

    INLINE Stage(const Row* mine, unsigned at, unsigned x_stride, int groups) : mine(mine), groups(groups) {
        const int lane = threadIdx.x % 32, first = lane % COPIERS * SHARERS, r = lane / COPIERS;
        to = __cvta_generic_to_shared(mine + r * THREADS + first - lane);
        from = __shfl_sync(~0u, at, first) + r * groups;
        stride = __shfl_sync(~0u, x_stride, first);
    }

    // A predicate, since the assembler would not move other work across a branch.
    INLINE void copy(int k, const real* field, int dx, bool needed) const {
        _Pragma("unroll") for (int r = 0; r < ROWS; r += SHARERS) asm volatile(
            "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }"
            ::"r"(to + (writing + (k * ROWS + r) * THREADS) * (int)sizeof(Row)),
            "l"((const Row*)field + (from + dx * stride + r * groups)), "r"((int)needed)
            : "memory");
    }

    // Ends the copies of a plane.
    INLINE void turn() {
        asm volatile("cp.async.commit_group;" ::: "memory");
        from += stride;
        writing = reading;
        reading = reading == AHEAD * SLOT ? 0 : reading + SLOT;
    }

    // For the oldest plane.
    INLINE void wait() const {
        asm volatile("cp.async.wait_group %0;" ::"n"(AHEAD - 1) : "memory");
        __syncwarp();
    }

    INLINE Pack read(int k) const {
        Pack p;
        EACH_ROW p.row[r] = mine[reading + (k * ROWS + r) * THREADS];
        return p;
    }
};
