#include <cupy/complex.cuh>

template <class T> struct narrow {
    template <class Z> static __device__ T from(Z z) { return T(z.real()); }
};
template <class T> struct narrow<complex<T>> {
    template <class Z> static __device__ complex<T> from(Z z) { return complex<T>(T(z.real()), T(z.imag())); }
};
// Smith's division, which scales by the larger part of the divisor.
template <class T> __device__ complex<T> complex_quotient(complex<T> z, complex<T> w) {
    const T a = z.real(), b = z.imag(), c = w.real(), d = w.imag();
    if (c == 0 && d == 0) return complex<T>(a / fabs(c), b / fabs(d));
    const bool flat = fabs(c) >= fabs(d);
    const T ratio = flat ? d / c : c / d, scale = 1 / (flat ? c + d * ratio : d + c * ratio);
    return complex<T>((flat ? a + b * ratio : a * ratio + b) * scale, (flat ? b - a * ratio : b * ratio - a) * scale);
}
template <class T> __device__ complex<T> scaled(complex<T> z, double by) {
    return complex<T>(z.real() * T(by), z.imag() * T(by));
}
// A small whole power is a product, which is exact where a logarithm would not be.
template <class T> __device__ complex<T> complex_power(complex<T> z, complex<T> w) {
    const complex<T> zero(0), one(1);
    if (w == zero) return one;
    if (z == zero) return w.real() > 0 ? zero : complex_quotient(zero, zero);
    if (w.imag() != 0 || w.real() != floor(w.real()) || fabs(w.real()) >= 100) return exp(w * log(z));
    int left = fabs(w.real()) - 1;
    complex<T> result = z;
    for (; left; left >>= 1, z = z * z)
        if (left & 1) result = result * z;
    return w.real() < 0 ? complex_quotient(one, result) : result;
}
