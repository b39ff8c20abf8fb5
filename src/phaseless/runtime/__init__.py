"""The only code that knows threads, memory and Numba."""
