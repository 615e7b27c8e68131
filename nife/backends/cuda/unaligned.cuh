
// Fields that may start at any word. A row's load or store is a vector instruction, which faults unless it is aligned.
INLINE Pack load_words(const real* __restrict__ field, unsigned at, int stride) PACK_OF(
    (field + size_t(at + r * stride) * LANES)[l])

INLINE void store_words(real* __restrict__ field, unsigned at, int stride, const Pack& p, bool due, const bool* owns) {
    EACH(if (due && owns[r]) __stcs(field + size_t(at + r * stride) * LANES + l, p(r, l)))
}

#define load load_words
#define store store_words
