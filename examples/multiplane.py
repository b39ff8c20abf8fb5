"""A field from a focus stack: python multiplane.py [FILE.npz]

The file holds intensity (planes, rows, columns), reference (the empty beam), z_m, wavelength_m,
pixel_m and na.
"""

import sys

import numpy as np

from phaseless import simulate, solve
from phaseless.operators import Multiplane
from phaseless.plots.images import field

if len(sys.argv) > 1:
    data = np.load(sys.argv[1])
    near = np.argsort(abs(data["z_m"]))[:31]  # the far planes fit the model least
    y = data["intensity"][near] / data["reference"]
    A = Multiplane(
        y.shape[1:], data["z_m"][near], data["wavelength_m"], data["pixel_m"], data["na"]
    )
    result = solve(A, y)
else:
    A = Multiplane((128, 128), np.linspace(-100e-6, 100e-6, 9), wavelength=532e-9, pixel_size=1e-6)
    x = np.ones(A.input_shape, complex)
    A.crop(x)[16:-16, 16:-16] = np.exp(1j * simulate.photograph((96, 96)))
    y = simulate.measure(A, 100 * x, gain=1, rng=0)
    result = solve(A, y)

print(result)
field(A.crop(result.x)).savefig("multiplane.png", dpi=80)
