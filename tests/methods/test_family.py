"""Every method on every kind of operator."""

from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse
from problems import assert_recovers, gaussian
from scipy.sparse.linalg import aslinearoperator

from phaseless import InputError, Status, initializers, methods, relative_error, simulate, solve
from phaseless.methods import METHODS, TWF, Method, State
from phaseless.operators import CodedDiffraction, as_operator
from phaseless.solve import unjudged

ALL = {**METHODS, "twf with line search": TWF(line_search=True)}
WRAPS = {"dense": np.asarray, "sparse": scipy.sparse.csr_array, "functions": aslinearoperator}
DTYPES = "float32", "float64", "complex64", "complex128"
CASES = [(wrap, dtype) for wrap in WRAPS for dtype in DTYPES]
CASES += [("coded", dtype) for dtype in DTYPES[2:]]


@pytest.mark.parametrize(("wrap", "dtype"), CASES)
@pytest.mark.parametrize("name", ALL)
def test_recovery(name, wrap, dtype):
    A, x, _ = gaussian("complex" if "complex" in dtype else "real", m=288, n=24)
    if wrap == "coded":
        A = CodedDiffraction(CodedDiffraction.random(24, 12, rng=0).masks.astype(dtype))
    else:
        A = WRAPS[wrap](A.astype(dtype))
    tol = 1e-5 if dtype in DTYPES[::2] else 1e-7
    assert_recovers(A, abs(as_operator(A) @ x) ** 2, x, tol, method=ALL[name], tol=tol)


@pytest.mark.parametrize("name", ALL)
def test_defaults_at_ten_measurements_an_unknown(name, domain):
    A, x, y = gaussian(domain, m=640, n=64)
    assert_recovers(A, y, x, 1e-9, method=ALL[name])


@pytest.mark.parametrize(("matrix", "signal"), [("complex", "real"), ("real", "complex")])
@pytest.mark.parametrize("name", ALL)
def test_batches_masks_and_mixed_domains(name, matrix, signal, rng):
    A, x = simulate.matrix(256, 16, matrix, rng), simulate.signal((16, 3), signal, rng)
    mask = rng.random((256, 3)) < 0.9
    y = np.where(mask, abs(A @ x) ** 2, 99)
    assert_recovers(A, y, x, 1e-6, method=ALL[name], mask=mask, domain=signal, tol=1e-6)


@pytest.mark.parametrize("name", sorted(set(ALL) - {"phaselift"}))
def test_on_the_rounded_copy_of_a_large_matrix(name, domain, compiled, monkeypatch):
    monkeypatch.setattr("phaseless.strategy.named._LARGE", 0)
    monkeypatch.setattr("phaseless.runtime.rowwise._COMPILE_FROM", 0)
    A, x, y = gaussian(domain)
    for tol in (1e-5, 1e-10):
        assert_recovers(A, y, x, 2 * tol, method=ALL[name], tol=tol)


@pytest.mark.parametrize("method", ["median_twf", "prox_linear", methods.Subgradient(decay=0.95)])
def test_robust_methods_ignore_outliers(method, domain):
    A, x, y = gaussian(domain, m=600)
    y[::12] = np.linspace(1, 300, 50) * y.mean()
    assert_recovers(A, y, x, 1e-5, method=method, tol=1e-5)


def test_twf_follows_the_published_recipe():
    A, x, y = gaussian("real")
    z = start = x + 0.4 * simulate.signal(40, "real", rng=9)
    for _ in range(5):
        u = A @ z
        rho, gap = np.sqrt(40) * abs(u) / np.linalg.norm(A, axis=1) / np.linalg.norm(z), y - u**2
        kept = (rho >= 0.3) & (rho <= 5) & (abs(gap) <= 5 * rho * abs(gap).mean())
        z = z + 2 * 0.2 / 400 / np.mean(A**2) * A.T @ (kept * gap / u)
    unit = A / np.sqrt(np.mean(A**2))
    ours = unjudged(unit, y / np.mean(A**2), "twf", init=start, max_iter=5)
    assert relative_error(ours, z) < 1e-3


SPARSE_STARTS = "thresholded", "sparse_orthogonal"  # tested with their methods


@pytest.mark.parametrize(
    "name", sorted(set(initializers.STARTS) - {"random", "flat", *SPARSE_STARTS})
)
def test_a_start_lands_near_x(name, domain):
    A, x, y = gaussian(domain, m=2400)
    assert relative_error(unjudged(A, y, "twf", init=name, max_iter=0), x) < 0.45


def test_a_users_own_preprocessing():
    A, x, y = gaussian()
    assert_recovers(A, y, x, method="taf", init=initializers.Optimal(lambda y: 1 - 1 / (y + 0.5)))


def test_a_named_method_runs_bare():
    A, x, y = gaussian()
    with pytest.warns(match="method='auto'"):
        result = solve(A, y + 30, method="reshaped_wf")
    assert result.status is Status.STALLED and not result.noise.background
    assert result.error_estimate == pytest.approx(result.error(x), rel=0.2)


def test_refusals_come_before_the_work(monkeypatch):
    A = CodedDiffraction.random((64, 64), 4, rng=0)
    for name, cause in (("phaselift", "at most 256 unknowns"), ("kaczmarz", "each row")):
        with pytest.raises(InputError, match=cause):
            solve(A, np.ones(A.output_shape), method=name)
    monkeypatch.setattr("phaseless.conditioning.prepared._LARGEST_EXPANSION", 0)
    A, _, y = gaussian()
    with pytest.raises(InputError, match="too large or too uneven"):
        solve(aslinearoperator(A), y, method="raar")
    with pytest.raises(InputError, match="step_size"):
        TWF(step_size=-1)


@dataclass(frozen=True)
class Mine(Method):
    def step(self, problem, state, iteration):
        u = problem.forward(state.z)
        miss = u - np.sqrt(problem.y)[:, None] * np.sign(u)
        return State(state.z - problem.adjoint(miss) / problem.m, np.sum(abs(miss) ** 2, (1, 2)))


def test_a_users_own_method(domain):
    A, x, y = gaussian(domain, batch=(4,))
    assert_recovers(A, y, x, method=Mine())
