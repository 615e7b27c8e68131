typedef unsigned long long wide;

// Division rounds down, and a remainder has the sign of the divisor. Whole numbers divided by zero give zero.
template <class T> __device__ T whole_remainder(T a, T b) {
    if (b == 0 || (b < 0 && b == T(-1))) return 0;
    const T rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
template <class T> __device__ T whole_quotient(T a, T b) {
    if (b == 0) return 0;
    if (b < 0 && b == T(-1)) return T(-wide(a));
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
template <class T> __device__ T real_remainder(T a, T b) {
    const T rest = fmod(a, b);
    return rest == 0 ? copysign(rest, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}
template <class T> __device__ T real_quotient(T a, T b) {
    if (b == 0) return a / b;
    const T rest = fmod(a, b), near = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0)), below = floor(near);
    return near == 0 ? copysign(near, a / b) : below + (near - below > T(0.5));
}
template <class T> __device__ T whole_power(T base, T exponent) {
    T result = 1;
    for (; exponent > 0; exponent >>= 1, base = T(wide(base) * wide(base)))
        if (exponent & 1) result = T(wide(result) * wide(base));
    return result;
}
