// A pack is the ROWS × LANES nodes of one thread. Offsets into fields count rows of LANES nodes.
#define EACH_ROW _Pragma("unroll") for (int r = 0; r < ROWS; r++)
#define EACH EACH_ROW _Pragma("unroll") for (int l = 0; l < LANES; l++)
#define INLINE __device__ __forceinline__

struct alignas(sizeof(real) * LANES) Row { real at[LANES]; };
struct Patch { int x0, x1, y0, y1, group0, group1, column, memory; };
struct Tap { int x, lane, pulse, record; real kick[4]; };

struct Pack {
    Row row[ROWS];
    INLINE Pack() {}
    INLINE Pack(real value) { EACH row[r].at[l] = value; }
    INLINE real& operator()(int r, int l) { return row[r].at[l]; }
    INLINE real operator()(int r, int l) const { return row[r].at[l]; }
};

#define PACK_OF(value) { Pack p; EACH p(r, l) = value; return p; }
INLINE Pack operator+(const Pack& a, const Pack& b) PACK_OF(a(r, l) + b(r, l))
INLINE Pack operator-(const Pack& a, const Pack& b) PACK_OF(a(r, l) - b(r, l))
INLINE Pack operator*(const Pack& a, const Pack& b) PACK_OF(a(r, l) * b(r, l))
INLINE Pack operator-(const Pack& a) PACK_OF(-a(r, l))
INLINE Pack fma(const Pack& a, const Pack& b, const Pack& c) PACK_OF(fma(a(r, l), b(r, l), c(r, l)))
INLINE Pack along_y(const real* profile) PACK_OF(profile[r])
INLINE Pack along_z(const real* profile) PACK_OF(profile[l])

INLINE Pack load(const real* __restrict__ field, unsigned at, int stride) {
    Pack p;
    EACH_ROW p.row[r] = ((const Row*)field)[at + r * stride];
    return p;
}

INLINE void store(real* __restrict__ field, unsigned at, int stride, const Pack& p, bool due, const bool* owns) {
    EACH_ROW if (due && owns[r]) ((Row*)field)[at + r * stride] = p.row[r];
}

INLINE void store_cs(real* __restrict__ field, unsigned at, int stride, const Pack& p, bool due, const bool* owns) {
    EACH_ROW if (due && owns[r]) {
        if constexpr (sizeof(Row) == 16) __stcs((float4*)field + (at + r * stride), *(const float4*)&p.row[r]);
        else if constexpr (sizeof(Row) == 8) __stcs((float2*)field + (at + r * stride), *(const float2*)&p.row[r]);
        else __stcs((float*)field + (at + r * stride), *(const float*)&p.row[r]);
    }
}

INLINE void prefetch(const real* field, unsigned at, int stride) {
#ifdef __CUDA_ARCH__
    EACH_ROW asm volatile("prefetch.global.L2 [%0];" ::"l"((const Row*)field + (at + r * stride)));
#endif
}

template <int BY> INLINE Pack shift_z(const Pack& a) PACK_OF(
    l + BY < 0 ? __shfl_up_sync(~0u, a(r, LANES - 1), 1)
    : l + BY >= LANES ? __shfl_down_sync(~0u, a(r, 0), 1)
    : a(r, l + BY))

// A shift along y is an offer of the row that the next thread needs, a barrier, and then shift_y.
template <int BY> INLINE void offer(Row* mine, int slot, const Pack& a) {
    mine[slot * WIDTH * HEIGHT] = a.row[BY > 0 ? 0 : ROWS - 1];
}

template <int BY> INLINE Pack shift_y(const Row* mine, int slot, const Pack& a) {
    Pack p;
    EACH_ROW p.row[r] = r + BY < 0 || r + BY >= ROWS ? mine[slot * WIDTH * HEIGHT + BY * WIDTH] : a.row[r + BY];
    return p;
}

// Each row of a pack walks the taps of its column, which are sorted by x and end with one beyond the mesh.
struct Cursor {
    int next[ROWS], due[ROWS];

    INLINE Cursor(const int* starts, const Tap* taps, int y, int ny, int group, int groups, int x) {
        EACH_ROW {
            const bool in_mesh = y + r >= 0 && y + r < ny && group >= 0 && group < groups;
            next[r] = in_mesh ? starts[(y + r) * groups + group] : 0;
            due[r] = 0x7fffffff;
            if (next[r]) while ((due[r] = taps[next[r]].x) < x) next[r]++;
        }
    }

    INLINE void serve(Pack* state, int x, bool in_patch, const bool* owns, real dt, const Tap* taps, const real* pulses,
                      int pulse_count, real* records, int record_count, const int* clock, int step) {
        EACH_ROW while (__builtin_expect(due[r] == x, 0)) {
            const Tap tap = taps[next[r]];
            const size_t row = *clock + step;
            const real pulse = pulses[row * pulse_count + tap.pulse];
            due[r] = taps[++next[r]].x;
            _Pragma("unroll") for (int c = 0; c < 3; c++) {
                real velocity = 0;
                _Pragma("unroll") for (int l = 0; l < LANES; l++) {  // indexing by tap.lane would leave registers
                    const real here = l == tap.lane, kick = here * tap.kick[c] * pulse;
                    state[2 * c](r, l) += dt * kick;
                    velocity += here * (state[2 * c + 1](r, l) += kick);
                }
                if (tap.record >= 0 && in_patch && owns[r]) records[(row * record_count + tap.record) * 3 + c] = velocity;
            }
        }
    }
};
