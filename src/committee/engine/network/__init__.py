"""The kernels that train dense networks."""
