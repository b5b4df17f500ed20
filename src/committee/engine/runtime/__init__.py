"""What every kernel is built on: compilation, SIMD vectors, threads and random numbers."""
