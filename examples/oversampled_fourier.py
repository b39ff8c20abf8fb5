"""An isolated object from one diffraction pattern: python oversampled_fourier.py [FILE.npz]

The file holds intensity (rows, columns), with zero frequency in the middle, and may hold mask,
which is False behind the beamstop.
"""

import sys

import numpy as np

from phaseless import priors, simulate, solve
from phaseless.operators import OversampledFourier
from phaseless.plots.images import panels

if len(sys.argv) > 1:
    data = np.load(sys.argv[1])
    y, mask = data["intensity"], data.get("mask")
else:
    x = simulate.photograph((64, 64)) * (np.hypot(*np.mgrid[-32:32, -32:32]) < 24)
    y = simulate.measure(OversampledFourier((128, 128)), 3000 * x, gain=1, rng=0)
    mask = np.hypot(*np.mgrid[-64:64, -64:64]) > 1.5

A = OversampledFourier(y.shape)
result = solve(A, y, mask=mask, prior=priors.Support(), domain="nonnegative")
print(result)
pattern = np.log1p(np.maximum(y, 0)) * (True if mask is None else mask)
pictures = {"The pattern, in decades": pattern / pattern.max(), "x": result.x / result.x.max()}
panels(pictures).savefig("oversampled_fourier.png", dpi=80)
