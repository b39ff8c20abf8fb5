"""A wavefront from pictures of a point through focus: python point_spread.py [FILE.npz]

The file holds intensity (planes, rows, columns), z_m, wavelength_m, pixel_m, na and
refractive_index. Of several stacks, the first is taken.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from phaseless import simulate, solve
from phaseless.operators import PointSpread

if len(sys.argv) > 1:
    data = np.load(sys.argv[1])
    y = data["intensity"].reshape(-1, *data["intensity"].shape[-3:])[0]
    optics = (data[name] for name in ("z_m", "wavelength_m", "pixel_m", "na", "refractive_index"))
    A = PointSpread(y.shape[1:], *optics)
else:  # a telescope at f/10, whose secondary mirror is not stated
    A = PointSpread((64, 64), [-1e-3, 0, 1e-3], wavelength=600e-9, pixel_size=2.7e-6, na=0.05)
    v, u = np.meshgrid(*[np.linspace(-1, 1, A.input_shape[0])] * 2, indexing="ij")
    x = np.exp(2j * u * v + 1j * (3 * (u * u + v * v) - 2) * u)
    y = simulate.measure(A.replace(obscuration=0.3), 20 * x, gain=1, background=50, rng=0)

result = solve(A, y)
print(result)
found, x = result.operator, result.x

figure = Figure((12, 6), layout="constrained")
top, bottom = (part.subplots(1, 3) for part in figure.subfigures(2))
top[0].imshow(y[0], cmap="gray")
top[1].imshow(result.predicted[0], cmap="gray", vmin=y[0].min(), vmax=y[0].max())
top[2].imshow(y[0] - result.predicted[0], cmap="gray")
bottom[0].imshow(abs(x), cmap="gray")
figure.colorbar(bottom[1].imshow(np.where(result.seen, 1e9 * found.wavefront(x), np.nan)))
terms, bars = 1e9 * found.zernikes(x, 22), 1e9 * found.zernike_errors(x, 22)
bottom[2].bar(range(4, 23), terms[3:], yerr=bars[3:])
bottom[2].set_xticks(range(4, 23, 2))
titles = (
    "First frame",
    "Predicted",
    "Difference",
    "Amplitude",
    "Wavefront (nm)",
    "Noll's terms (nm)",
)
for axes, title in zip([*top, *bottom], titles, strict=True):
    axes.set_title(title)
figure.savefig("point_spread.png", dpi=80)
