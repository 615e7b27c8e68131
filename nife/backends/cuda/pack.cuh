// A pack is the ROWS × LANES nodes of one thread. Offsets into fields count rows of LANES nodes.
#define EACH_ROW _Pragma("unroll") for (int r = 0; r < ROWS; r++)
#define EACH_LANE _Pragma("unroll") for (int l = 0; l < LANES; l++)
// Written out, since thousands of inlined loops would take the compiler four times as long.
#define EACH(statement) $each
#define AT(row, lane, statement) { constexpr int r = row, l = lane; statement; }
#define INLINE __device__ __forceinline__

struct alignas(sizeof(real) * LANES) Row { real at[LANES]; };
struct Patch { int x0, x1, y0, y1, group0, group1, origin, band_width, column, chunk, meets; };
struct alignas(16) Point { Row injection[3]; int x, next_x, pulse, record[LANES]; };

struct Pack {
    Row row[ROWS];
    INLINE Pack() {}
    INLINE Pack(real value) { EACH(row[r].at[l] = value) }
    INLINE real& operator()(int r, int l) { return row[r].at[l]; }
    INLINE real operator()(int r, int l) const { return row[r].at[l]; }
};

#define PACK_OF(value) { Pack p; EACH(p(r, l) = value) return p; }
INLINE Pack operator+(const Pack& a, const Pack& b) PACK_OF(a(r, l) + b(r, l))
INLINE Pack operator-(const Pack& a, const Pack& b) PACK_OF(a(r, l) - b(r, l))
INLINE Pack operator*(const Pack& a, const Pack& b) PACK_OF(a(r, l) * b(r, l))
INLINE Pack operator-(const Pack& a) PACK_OF(-a(r, l))
INLINE Pack fma(const Pack& a, const Pack& b, const Pack& c) PACK_OF(fma(a(r, l), b(r, l), c(r, l)))
INLINE Pack along_y(const real* profile) PACK_OF(profile[r])
INLINE Pack along_z(const real* profile) PACK_OF(profile[l])

// A patch's rows end within lines. L2 is told to fetch those whole, since the next patch needs the rest.
INLINE Pack load(const real* __restrict__ field, unsigned at, int stride) {
    Pack p;
    EACH_ROW {
        const Row* const from = (const Row*)field + (at + r * stride);
        float* const to = (float*)&p.row[r];
        if constexpr (sizeof(real) != 4 || LANES != 2) p.row[r] = *from;
        else asm("ld.global.nc.L2::128B.v2.f32 {%0, %1}, [%2];" : "=f"(to[0]), "=f"(to[1]) : "l"(from));
    }
    return p;
}

// Results are not read again in this pass, so they are the first to leave the cache.
INLINE void store(real* __restrict__ field, unsigned at, int stride, const Pack& p, bool due, const bool* owns) {
    EACH_ROW {
        Row* const to = (Row*)field + (at + r * stride);
        if (!(due && owns[r])) continue;
        if constexpr (sizeof(Row) == 16) __stcs((float4*)to, *(const float4*)&p.row[r]);
        else if constexpr (sizeof(Row) == 8) __stcs((float2*)to, *(const float2*)&p.row[r]);
        else __stcs((float*)to, *(const float*)&p.row[r]);
    }
}

#define PREFETCH(level, address) asm volatile("prefetch.global." #level " [%0];" ::"l"(address))

// An asynchronous copy that nobody reads brings a sector into L1 and holds no register.
INLINE void warm(const void* address) {
#if __CUDA_ARCH__ >= 800
    __shared__ int sink;
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"((unsigned)__cvta_generic_to_shared(&sink)), "l"(address));
#else
    PREFETCH(L1, address);
#endif
}

// No such copy may land after the block has given up its shared memory.
INLINE void drain() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;");
#endif
}

INLINE void prefetch(const real* field, unsigned at, int stride) {
    EACH_ROW PREFETCH(L2, (const Row*)field + (at + r * stride));
}

template <int BY> INLINE Pack shift_z(const Pack& a) PACK_OF(
    l + BY < 0 ? __shfl_up_sync(~0u, a(r, LANES - 1), 1)
    : l + BY >= LANES ? __shfl_down_sync(~0u, a(r, 0), 1)
    : a(r, l + BY))

// A shift along y is an offer of the row that the next thread needs, a barrier, and then shift_y.
template <int BY> INLINE void offer(Row* mine, int slot, const Pack& a) {
    mine[slot * THREADS] = a.row[BY > 0 ? 0 : ROWS - 1];
}

template <int BY> INLINE Pack shift_y(const Row* mine, int slot, const Pack& a) {
    Pack p;
    EACH_ROW p.row[r] = r + BY < 0 || r + BY >= ROWS ? mine[slot * THREADS + BY * WIDTH] : a.row[r + BY];
    return p;
}

struct Tables { const Point* points; const real* pulses; real* records; int pulse_count, record_count; };

// Hides `value` from the optimiser, so that what depends on it is not hoisted out of the loop to occupy registers.
INLINE size_t here(int value) {
    asm volatile("" : "+r"(value));
    return value;
}

// Each row of a pack walks the points of its column, which are sorted by x. The whole block waits for a point, so it
// is fetched a plane early, covers all lanes of a row, and is loaded together with those of the other rows.
struct Cursor {
    int next[ROWS], due[ROWS];

    INLINE Cursor(const int* starts, const Point* points, int y, int ny, int group, int groups) {
        EACH_ROW {
            const bool in_mesh = y + r >= 0 && y + r < ny && group >= 0 && group < groups;
            next[r] = in_mesh ? starts[(y + r) * groups + group] : -1;
            due[r] = next[r] < 0 ? 0x7fffffff : points[next[r]].x;
        }
    }

    INLINE int soonest() const {
        int x = due[0];
        EACH_ROW x = min(x, due[r]);
        return x;
    }

    // Only the FIRST step of a pass fetches early. The next finds the points in L1.
    template <bool FIRST>
    INLINE void serve(Pack* state, int x, const Tables& tables, int row, const Patch& patch, const bool* owns, real dt) {
        if (__builtin_expect(soonest() > x + FIRST, 1)) return;
        const real* const pulses = tables.pulses + here(row) * tables.pulse_count;
        while (soonest() == x) {
            int any = next[0];
            EACH_ROW if (due[r] == x) any = next[r];
            Point point[ROWS];
            real pulse[ROWS];
            EACH_ROW point[r] = tables.points[due[r] == x ? next[r] : any];
            EACH_ROW pulse[r] = pulses[point[r].pulse];
            bool recorded[ROWS], records = false;
            EACH_ROW {
                const bool now = due[r] == x;
                const real kick = now ? pulse[r] : 0, shove = dt * kick;
                _Pragma("unroll") for (int c = 0; c < 3; c++) EACH_LANE {
                    state[2 * c](r, l) = fma(point[r].injection[c].at[l], shove, state[2 * c](r, l));
                    state[2 * c + 1](r, l) = fma(point[r].injection[c].at[l], kick, state[2 * c + 1](r, l));
                }
                due[r] = now ? point[r].next_x : due[r];
                next[r] += now;
                recorded[r] = now && owns[r];
                EACH_LANE records |= point[r].record[l] >= 0;
            }
            if (!records || x < patch.x0 || x >= patch.x1) continue;
            real* const to = tables.records + here(row) * tables.record_count * 3;
            EACH_ROW EACH_LANE if (recorded[r] && point[r].record[l] >= 0) {
                _Pragma("unroll") for (int c = 0; c < 3; c++) to[point[r].record[l] * 3ll + c] = state[2 * c + 1](r, l);
            }
        }
        if (FIRST) EACH_ROW if (due[r] == x + 1) {
            const char* first = (const char*)(tables.points + next[r]);
            _Pragma("unroll") for (int at = 0; at < sizeof(Point) + 32; at += 32) warm(first + at);
        }
    }
};
