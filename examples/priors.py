"""A photograph from one noisy pattern, which has no more pixels than it has."""

import warnings

import numpy as np
from scipy.ndimage import gaussian_filter

from phaseless import ConvergenceWarning, priors, simulate, solve
from phaseless.operators import CodedDiffraction
from phaseless.plots.images import panels

x = simulate.photograph((128, 128))
A = CodedDiffraction.random(x.shape, 1, rng=0)
y = simulate.measure(A, x, gain=np.mean(x**2) / 3000, rng=1)

with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
    results = {"No prior": solve(A, y, domain="nonnegative")}
for name, prior in (
    ("A blur as denoiser", priors.Denoiser(lambda picture: gaussian_filter(picture, 1))),
    ("Total variation", priors.TotalVariation()),
):
    result = results[name] = solve(A, y, domain="nonnegative", prior=prior)
print(result)
pictures = {f"{name}: error {found.error(x):.2f}": found.x for name, found in results.items()}
panels(pictures).savefig("priors.png", dpi=70)
