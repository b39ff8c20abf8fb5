"""Coherent diffraction imaging: a complex object of unknown outline, from one noisy pattern."""
