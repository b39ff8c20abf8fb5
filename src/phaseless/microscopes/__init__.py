"""Holograms, focus stacks and Fourier ptychography: x and the calibration, under a prior."""
