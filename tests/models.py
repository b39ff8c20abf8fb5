"""One small model of each kind, and of each way to combine them."""

import numpy as np
import torch

from phaseless import operators as op
from phaseless import simulate

_RADIUS = np.hypot(*np.mgrid[-4:4, -4:5])
PROBE = np.exp(-((_RADIUS / 4) ** 2) + 1j * simulate.signal((8, 9), "real", rng=0))
SCAN = 2 * np.indices((5, 5)).reshape(2, -1).T + np.random.default_rng(1).random((25, 2))
LEDS = op.FourierPtychography.led_illumination((3, 3), pitch=4, height=80)
MASKS = op.CodedDiffraction.random((6, 7), 8, rng=2)
_CODES = torch.asarray(MASKS.masks)


def scan(probe=PROBE, **options):
    return op.Ptychography((8, 9), SCAN, probe=probe, **options)


def two_modes():
    return scan([PROBE, 0.3 * PROBE[::-1]])


def planes(distances=(0, 4, -9, 15)):
    return op.Multiplane((8, 9), distances, 0.5, 1)


def basis():
    return np.linalg.qr(simulate.matrix(scan().shape[1], 30, rng=1))[0]


def tilted():
    def function(x, tilt, gain):
        return gain * torch.fft.fft2(_CODES * x) * torch.exp(tilt * torch.arange(7))

    return op.Differentiable(function, (6, 7), {"tilt": 0.1, "gain": 1 + 0.5j})


def phase_only():
    return op.Differentiable(lambda x: torch.polar(torch.ones_like(x), x), (6, 7))


MODELS = {
    "real matrix": lambda: op.Dense(simulate.matrix(200, 16, "real", rng=1)),
    "masks": lambda: MASKS,
    "pattern": lambda: op.OversampledFourier((12, 12)),
    "spectrogram": lambda: op.ShortTimeFourier(32, np.hanning(16), 4),
    "planes": planes,
    "leds": lambda: op.FourierPtychography((8, 9), LEDS, 0.5, 1.6, 0.1),
    "scan": scan,
    "near field": lambda: scan(distance=12, wavelength=0.5),
    "two modes": two_modes,
    "slices": lambda: scan([PROBE, 0.3 * PROBE[::-1]], wavelength=0.5, slices=[0, 5, 12]),
    "near slices": lambda: scan(distance=12, wavelength=0.5, slices=[0, 5]),
    "stacked scans": lambda: op.Stacked(two_modes(), scan()),
    "stacked planes": lambda: op.Stacked(planes((0, 4)), planes((-9, 15))),
    "composed scan": lambda: op.Composed(two_modes(), basis()),
    "composed with a real map": lambda: op.Composed(tilted(), np.eye(42)[:, ::2]),
    "function": tilted,
    "square": lambda: op.Differentiable(lambda x: torch.fft.fft2(_CODES * x * x), (6, 7)),
    "phase object": lambda: op.Composed(MASKS, phase_only()),
}


def specimen(A):
    return 1 + 0.3 * simulate.signal(
        A.input_shape, "complex" if A.is_complex and not A.takes_real else "real", rng=3
    )
