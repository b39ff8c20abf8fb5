"""Calibrate a fibre with patterns of 0 and 1, then focus and image through it."""

import numpy as np
from scipy.ndimage import gaussian_filter

from phaseless import TransmissionMatrix, solve
from phaseless.plots.images import panels

rng = np.random.default_rng(0)
fibre = 80 * gaussian_filter(rng.standard_normal((32, 32, 64, 2)) @ [1, 1j], (0.7, 0.7, 0))


def camera(patterns):
    return rng.poisson(abs(np.inner(patterns, fibre)) ** 2 / 16)


patterns = rng.random((512, 64)) < 0.5
calibration = solve(patterns, camera(patterns))
print(calibration)
matrix = TransmissionMatrix.of(calibration)

spot = camera(matrix.focus((12, 20)))
letter = np.zeros((8, 8))
letter[1:7, 2] = letter[1, 2:6] = letter[3, 2:5] = 1
y = camera(letter.ravel()).ravel()
result = matrix.image(y, letter.shape, domain="nonnegative")
pictures = {
    "A focus": spot / spot.max(),
    "The frame of a letter": y.reshape(spot.shape) / y.max(),
    f"Found from that frame: error {result.error(letter):.3f}": result.x,
}
panels(pictures).savefig("transmission.png", dpi=60)
