"""What every kernel is built on: compilation, SIMD vectors, threads and random numbers.

A *kernel* is a compiled function that Python calls (see `jit`). Python allocates every array, and
passes related arrays together in named tuples. An array that is read with vectors is padded to a
multiple of eight items (`simd.padded`), so that no loop needs a separate tail.
"""
