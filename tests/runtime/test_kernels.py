"""The compiled sweeps against the formula."""

import numpy as np
import pytest

from phaseless import simulate
from phaseless.likelihoods.least_squares import intensity_rule
from phaseless.operators import Dense
from phaseless.runtime.pointwise import Pointwise


@pytest.mark.parametrize("path", ["numpy", "compiled"])
@pytest.mark.parametrize(("systems", "modes"), [(1, 1), (1, 2), (9, 2)])
def test_a_sweep_with_every_option(domain, systems, modes, path, rng, request):
    if path == "compiled":
        request.getfixturevalue("compiled")
    m, n = 203, 131  # neither fills the last tile or strip
    A = simulate.matrix(m, n, domain, rng)
    z, offset = (simulate.signal((systems, modes, size), domain, rng) for size in (n, m))
    y, weight = 200 * rng.random((2, systems, m))
    censored, parameters = rng.random((systems, m)) < 0.3, rng.random((systems, 3))
    row, scale = rng.random((2, m))

    u = scale * (z @ A.T) + offset
    misfit = np.sum(abs(u) ** 2, axis=1) + parameters[:, :1] * row - y
    factor = 2 * misfit * weight * ~(censored & (misfit >= 0))
    stage = Pointwise(intensity_rule, y, weight, censored, parameters, offset, row, scale)
    gradient, sums = Dense(A).sweep(z, stage)
    np.testing.assert_allclose(gradient, (scale * factor[:, None] * u) @ A.conj(), rtol=1e-9)
    np.testing.assert_allclose(sums, [np.sum(factor * misfit, axis=1) / 2, factor @ row], rtol=1e-9)


def test_the_16_bit_copy_is_as_precise_as_it_says(domain, compiled, rng):
    A = simulate.matrix(50, 300, domain, rng) * np.geomspace(1e-60, 1e60, 50)[:, None]
    A[3] = 0
    copy, step = Dense(A).compact(vectors=1)
    assert copy.matrix.dtype == np.int16
    restored = step[:, None] * copy.rows(slice(None), A.dtype)
    errors = np.linalg.norm(restored - A, axis=1)
    assert (errors <= 2 * copy.precision * np.linalg.norm(A, axis=1)).all()
    assert copy.precision < 1e-4
