"""Fused kernels for arrays of CuPy, which compiles them on first use."""
