"""The study of MPI ranks."""
