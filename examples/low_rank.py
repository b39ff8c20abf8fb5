"""Partly coherent light: how many modes it has, and their shapes."""

import numpy as np

from phaseless import solve
from phaseless.operators import CodedDiffraction
from phaseless.plots.images import panels

rows, columns = np.mgrid[-16:16, -16:16] / 7
beam = np.exp(-(rows**2 + columns**2) / 2)
modes = 300 * np.stack([beam, rows * beam, 0.6 * columns * beam])
A = CodedDiffraction.random(beam.shape, 24, rng=0)
y = np.random.default_rng(1).poisson(A.intensity(modes).sum(axis=0))

result = solve(A, y, rank="auto")
print(result)
# Any unitary mix of the modes fits; the singular vectors are the orthogonal one.
shapes, sizes, _ = np.linalg.svd(result.x.reshape(beam.size, -1), full_matrices=False)
pictures = {
    f"{share:.0%} of the light": abs(shape).reshape(beam.shape) / abs(shape).max()
    for shape, share in zip(shapes.T, sizes**2 / np.sum(sizes**2), strict=True)
}
panels(pictures).savefig("low_rank.png", dpi=60)
