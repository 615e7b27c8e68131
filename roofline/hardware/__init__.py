"""The CPU and the GPU: topology, threads, memory, clocks and the kernel cache."""
