"""A laser pulse from its second-harmonic FROG trace, through PyTorch: python frog.py [FILE.npz]

The file holds intensity (128 delays that are 10 fs apart, wavelengths) and wavelength_m.
"""

import sys

import numpy as np
import torch

from phaseless import simulate, solve
from phaseless.operators import Differentiable
from phaseless.plots.images import panels


def frog(pulse, zero):
    delays = torch.outer(torch.arange(128) - zero, torch.fft.fftfreq(128, dtype=zero.dtype))
    delayed = torch.fft.ifft(torch.fft.fft(pulse) * torch.exp(-2j * torch.pi * delays))
    return torch.fft.fftshift(torch.fft.fft(pulse * delayed), dim=1)


steps = np.arange(128) - 64
if len(sys.argv) > 1:
    data = np.load(sys.argv[1])
    f, trace = 299_792_458 / data["wavelength_m"], data["intensity"] * data["wavelength_m"] ** 2
    places = (f - np.average(f, weights=trace.sum(axis=0))) * 128 * 10e-15
    shares = np.maximum(1 - 2 * abs(places[:, None] - steps), 0)  # of each frequency's bin
    y = trace @ shares / np.maximum(shares.sum(axis=0), 1e-9)
else:
    x = np.exp(-(1 + 1j) * (steps / 10) ** 2 + 0.3j * (steps / 10) ** 3)
    y = simulate.measure(Differentiable(frog, 128, {"zero": 64}), x, read_noise=0.02, rng=0)

A = Differentiable(frog, 128, {"zero": np.average(np.arange(128), weights=y.sum(axis=1))})
result = solve(A, y, noise="gaussian")  # it may warn: a shift or a time reversal fits as well
rms = np.sqrt(np.mean((result.predicted - y) ** 2)) / y.max()
print(f"{result}\nThe rms error is {rms:.3g} of the peak.")
pictures = {"Measured": y, "Fitted": result.predicted}
panels({name: np.sqrt(abs(v) / y.max()) for name, v in pictures.items()}).savefig("frog.png")
