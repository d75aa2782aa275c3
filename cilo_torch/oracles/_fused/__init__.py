"""Triton kernels, which solve a batch in one launch. Only `gate` may be imported without Triton."""
