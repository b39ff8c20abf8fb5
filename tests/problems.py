"""Shared test problems."""

import numpy as np
import pytest

from phaseless import ConvergenceWarning, simulate, solve


def gaussian(domain="complex", m=400, n=40, batch=(), seed=1):
    rng = np.random.default_rng(seed)
    A, x = simulate.matrix(m, n, domain, rng), simulate.signal((n, *batch), domain, rng)
    return A, x, simulate.measure(A, x)


def assert_recovers(A, y, x, error=1e-9, **options):
    result = solve(A, y, **options)
    assert np.all(result.converged), result
    assert np.max(result.error(x)) <= error, result
    return result


def failed(A, y, **options):
    with pytest.warns(ConvergenceWarning) as caught:
        result = solve(A, y, **options)
    assert len(caught) == 1
    assert not np.all(result.converged)
    return result
