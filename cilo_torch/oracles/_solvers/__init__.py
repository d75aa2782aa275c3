"""The algorithms behind the built-in problems. Only a `triton_kernel` module needs Triton."""
