"""A 3-D scene from microwave powers: python metasurface.py [FILE.npz]

The file holds power (frequencies, transmitters, receivers), frequencies_hz, the aperture fields
transmit and receive (frequencies, antennas, points), positions_m (points, 3), and the axes of the
scene, x_m, y_m and z_m.
"""

import sys

import numpy as np

from phaseless import simulate, solve
from phaseless.operators import Metasurface
from phaseless.plots.images import panels

if len(sys.argv) > 1:
    data = np.load(sys.argv[1])
    y, scene = data["power"], [data[axis] for axis in ("x_m", "y_m", "z_m")]
    fields = data["transmit"], data["positions_m"], data["receive"]
    A = Metasurface.from_apertures(data["frequencies_hz"], scene, *fields)
else:
    across, depths = np.linspace(-0.08, 0.08, 11), (0.45, 0.5, 0.55)
    A = Metasurface.random(np.linspace(18e9, 26e9, 101), (across, across, depths), 0.5, 5, rng=0)
    rows, columns = np.mgrid[-5:6, -5:6]
    x = np.stack([abs(np.hypot(rows, columns) - 4) < 0.6, rows * columns == 0, rows == columns], -1)
    y = simulate.measure(A, x, read_noise=0.03 * A.intensity(x).mean(), rng=1)

result = solve(A, y)
print(result)
slices = np.moveaxis(abs(result.x) / abs(result.x).max(), -1, 0)[:6]
panels({f"Depth {i}": picture for i, picture in enumerate(slices)}).savefig(
    "metasurface.png", dpi=60
)
