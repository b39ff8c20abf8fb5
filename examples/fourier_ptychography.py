"""A sharp picture from a microscope with an LED array: python fourier_ptychography.py [FILE.npz]

The file holds amplitude (LEDs, rows, columns), illum_na_yx, wavelength_m, pixel_m, na
and defocus_m.
"""

import sys

import numpy as np

from phaseless import simulate, solve
from phaseless.operators import FourierPtychography
from phaseless.plots.images import field

if len(sys.argv) > 1:
    data = np.load(sys.argv[1])
    y, optics = data["amplitude"], [data[key] for key in ("wavelength_m", "pixel_m", "na")]
    A = FourierPtychography(y.shape[1:], data["illum_na_yx"], *optics, defocus=data["defocus_m"])
    result = solve(A, y, amplitudes=True)
else:
    leds = FourierPtychography.led_illumination((9, 9), pitch=4e-3, height=80e-3)
    A = FourierPtychography((64, 64), leds, wavelength=532e-9, pixel_size=1.6e-6, na=0.1)
    picture = simulate.photograph(A.input_shape)
    x = 200 * (0.3 + picture) * np.exp(1j * picture.T)
    y = simulate.measure(A, x, gain=1, rng=0)
    result = solve(A, y)

print(result)
field(result.x).savefig("fourier_ptychography.png", dpi=80)
