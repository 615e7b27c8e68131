"""Running one simulation on many MPI ranks. Importing `group`, or what builds on it, starts MPI."""
