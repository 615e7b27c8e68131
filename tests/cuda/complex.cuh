// Stands in for <cupy/complex.cuh>, with the signatures that fused kernels use. It is compiled, and never run.
template <class T> struct alignas(2 * sizeof(T)) complex {
    T re, im;
    complex() = default;
    __device__ complex(T re, T im = 0) : re(re), im(im) {}
    template <class U> __device__ explicit complex(complex<U> z) : re(z.re), im(z.im) {}
    __device__ T real() const { return re; }
    __device__ T imag() const { return im; }
};
#define UNARY(result, name) template <class T> __device__ result name(complex<T> z) { return z.re; }
#define BINARY(result, name) template <class T> __device__ result name(complex<T> z, complex<T> w) { return z.re + w.im; }
#define FUNCTION(name) UNARY(complex<T>, name)
BINARY(complex<T>, operator+) BINARY(complex<T>, operator-) BINARY(complex<T>, operator*) BINARY(complex<T>, operator/)
BINARY(bool, operator==) BINARY(bool, operator!=)
UNARY(bool, isnan) UNARY(bool, isinf) UNARY(bool, isfinite)
FUNCTION(operator-) FUNCTION(conj) FUNCTION(rint) FUNCTION(sqrt) FUNCTION(exp) FUNCTION(log) FUNCTION(log10)
FUNCTION(sin) FUNCTION(cos) FUNCTION(tan) FUNCTION(sinh) FUNCTION(cosh) FUNCTION(tanh)
FUNCTION(asin) FUNCTION(acos) FUNCTION(atan) FUNCTION(asinh) FUNCTION(acosh) FUNCTION(atanh)
