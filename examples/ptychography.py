"""An object and its unknown probe from a scan: python ptychography.py [FILE.npz]

The file holds a near-field scan behind a focus: intensity (positions, rows, columns), bad_pixel,
translation_xyz_m, wavelength_m, detector_pixel_m, sample_to_detector_m and focus_to_sample_m.
"""

import sys

import numpy as np

from phaseless import simulate, solve
from phaseless.operators import Ptychography
from phaseless.plots.images import field

if len(sys.argv) > 1:
    data = np.load(sys.argv[1])
    y, mask = data["intensity"], ~data["bad_pixel"][None]
    # A cone of light acts as a parallel beam with smaller pixels and a shorter way.
    magnification = 1 + data["sample_to_detector_m"] / data["focus_to_sample_m"]
    pixel, distance = (
        data[k] / magnification for k in ("detector_pixel_m", "sample_to_detector_m")
    )
    positions, wavelength = data["translation_xyz_m"][:, [1, 0]], data["wavelength_m"]
    A = Ptychography(y.shape[1:], positions, pixel, distance=distance, wavelength=wavelength)
else:
    rng, mask = np.random.default_rng(0), None
    radius = np.hypot(*np.mgrid[-24:24, -24:24])
    positions = 7 * np.indices((14, 14)).reshape(2, -1).T + 4 * rng.random((196, 2))
    true = Ptychography(
        (48, 48), positions, probe=np.exp(-((radius / 11) ** 4) + 0.01j * radius**2)
    )
    picture = simulate.photograph(true.input_shape)
    y = simulate.measure(true, 100 * (0.3 + picture) * np.exp(1j * picture[::-1]), gain=1, rng=rng)
    A = Ptychography((48, 48), positions)

result = solve(A, y, mask=mask)
print(result)
field(result.x, result.seen).savefig("ptychography.png", dpi=80)
