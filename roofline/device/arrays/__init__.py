"""Arrays that stay on a device, with fused expressions, own kernels and accounting."""
