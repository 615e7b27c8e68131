"""What code that Numba compiled executes, found by running a copy of its optimised LLVM code with counters in it."""
