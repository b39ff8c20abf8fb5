import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import assert_recovers, failed, gaussian
from scipy.ndimage import gaussian_filter

from phaseless import InputError, Operator, Status, simulate, solve
from phaseless.operators import CodedDiffraction, Ptychography
from phaseless.priors import Denoiser, Sparse, Support, TotalVariation
from phaseless.priors.bases import as_transform

PICTURE = simulate.photograph((64, 64))
ONE_MASK = CodedDiffraction.random(PICTURE.shape, 1, rng=0)
COUNTS = simulate.measure(ONE_MASK, PICTURE, gain=3e-4, rng=1)


def sparse(n, k, domain="real", seed=0):
    rng = np.random.default_rng(seed)
    return rng.permutation(np.r_[simulate.signal(k, domain, rng), np.zeros(n - k)])


@pytest.mark.parametrize("method", ["auto", "lbfgs", "hio"])
@pytest.mark.parametrize("wrap", [np.asarray, Operator.from_functions])
def test_a_support_needs_measurements_only_for_itself(domain, method, wrap):
    A, x = simulate.matrix(100, 200, domain, rng=1), sparse(200, 10, domain)
    given = A if wrap is np.asarray else wrap(lambda v: A @ v, lambda u: A.conj().T @ u, 200, 100)
    result = assert_recovers(given, abs(A @ x) ** 2, x, 1e-8, prior=Support(x != 0), method=method)
    assert result.seen.all() and not result.x[x == 0].any()


@pytest.mark.parametrize(("k", "more"), [(10, 1), (None, 2), (15, 1.5)])
def test_sparse_from_few_measurements(domain, k, more):
    m = round(more * (150 if domain == "real" else 200))
    A, x = simulate.matrix(m, 1000, domain, rng=1), sparse(1000, 10, domain)
    result = assert_recovers(A, abs(A @ x) ** 2, x, prior=Sparse(k))
    assert result.status is Status.EXACT and np.count_nonzero(result.x) == 10


@given(st.integers(-30, 30), st.integers(-30, 30))
def test_sparse_in_any_units_and_row_order(a, b):
    A, x = simulate.matrix(90, 200, "real", rng=1) * 10.0**a, sparse(200, 4) * 10.0**b
    A = np.random.default_rng(abs(a)).permutation(A)
    assert_recovers(A, (A @ x) ** 2, x, prior=Sparse(4))


def test_sparse_with_noise_a_batch_a_support_and_a_sign():
    A = simulate.matrix(300, 500, "real", rng=1)
    x = abs(np.column_stack([sparse(500, 8, seed=s) for s in range(3)]))
    y = simulate.measure(A, x, read_noise=0.3, rng=2)
    prior = [Sparse(), Support(x.any(axis=1) | (np.arange(500) < 250))]
    result = assert_recovers(A, y, x, 0.05, prior=prior, domain="nonnegative")
    assert (result.error(x) < 4 * result.error_estimate).all() and result.x.min() >= 0


def test_a_complex_sparse_x_behind_a_real_matrix():
    A, x = simulate.matrix(400, 300, "real", rng=1), sparse(300, 6, "complex")
    assert assert_recovers(A, abs(A @ x) ** 2, x, 1e-8, prior=Sparse(6)).up_to_conjugation


def test_a_large_sparse_x_behind_functions():
    coded, x = CodedDiffraction.random(20_000, 2, rng=1), sparse(20_000, 20, "complex")
    A = Operator.from_functions(coded.forward, coded.adjoint, 20_000, coded.output_shape)
    assert_recovers(A, coded.intensity(x), x, prior=Sparse(20))


@pytest.mark.parametrize(
    "basis", ["dct", "haar", "db2", np.linalg.qr(gaussian("real", 256, 256)[0])[0]]
)
def test_sparse_in_a_basis(basis):
    transform, c = as_transform(basis, (256,)), sparse(256, 6)
    x, A = transform.inverse(c), simulate.matrix(130, 256, "real", rng=3)
    np.testing.assert_allclose(transform.forward(x), c, atol=1e-10)
    assert np.linalg.norm(x) == pytest.approx(np.linalg.norm(c)) and np.count_nonzero(x) > 6
    assert_recovers(A, (A @ x) ** 2, x, 1e-8, prior=Sparse(6, basis))


@pytest.mark.parametrize("seed", range(3))
def test_an_x_that_is_not_sparse_is_not_accepted(seed):
    A, _, y = gaussian("real", 120, 300, seed=seed)
    failed(A, y, prior=Sparse())


@pytest.mark.parametrize(("method", "m"), [("sparta", 400), ("thresholded_wf", 800)])
def test_the_published_sparse_methods(method, m):
    A, x = simulate.matrix(m, 600, "real", rng=1), sparse(600, 5)
    assert_recovers(A, (A @ x) ** 2, x, 1e-5, method=method, prior=Sparse(5), tol=1e-6)
    assert failed(A, (A @ x) ** 2, method=method, prior=Sparse(5), max_iter=1).error(x) > 1e-3


@pytest.mark.parametrize(
    ("prior", "error"),
    [
        (TotalVariation(), 0.06),
        (TotalVariation(0.01), 0.06),
        (Denoiser(lambda x: gaussian_filter(x, 1)), 0.12),
        (Denoiser(lambda x, sigma: x + min(20 * sigma, 1) * (gaussian_filter(x, 1) - x)), 0.12),
        ([TotalVariation(), Sparse(basis="haar")], 0.08),
    ],
)
def test_a_photograph_from_one_noisy_mask(prior, error):
    result = assert_recovers(ONE_MASK, COUNTS, PICTURE, error, prior=prior, domain="nonnegative")
    assert 0.5 < result.error_estimate / result.error(PICTURE) < 2 and result.x.min() >= 0


def test_total_variation_in_other_units_with_a_support():
    inside = np.hypot(*np.mgrid[-32:32, -32:32]) < 28
    x, A = 1e9 * PICTURE * inside, CodedDiffraction(1e-20 * ONE_MASK.masks)
    result = assert_recovers(A, A.intensity(x), x, 0.05, prior=[TotalVariation(), Support(inside)])
    assert not result.x[~inside].any()


def test_a_smoothing_prior_leaves_an_exact_fit_alone_and_does_not_excuse_outliers(rng):
    A = CodedDiffraction.random((24, 24), 6, rng=0)
    x = simulate.photograph((24, 24))
    assert assert_recovers(A, A.intensity(x), x, prior=TotalVariation()).status is Status.EXACT
    failed(ONE_MASK, rng.exponential(size=COUNTS.shape), prior=TotalVariation())


def test_total_variation_helps_an_instrument_in_dim_light():
    radius = np.hypot(*np.mgrid[-8:8, -8:8])
    places = 4 * np.indices((7, 7)).reshape(2, -1).T
    A = Ptychography((16, 16), places, probe=np.exp(-((radius / 5) ** 2) + 0.1j * radius**2))
    x = 6 * np.exp(1j * np.kron(np.eye(2), np.ones((20, 20))))
    y = simulate.measure(A, x, gain=1, rng=0)
    assert_recovers(A, y, x, 0.6 * solve(A, y, refine=()).error(x), prior=TotalVariation())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (lambda: {"prior": "sparse"}, "holds a str"),
        (lambda: {"prior": Sparse(0)}, "whole number"),
        (lambda: {"prior": Sparse(basis="dtc")}, "Did you mean 'dct'"),
        (lambda: {"prior": Sparse(basis=np.ones((40, 40)))}, "orthonormal"),
        (lambda: {"prior": Sparse(3), "method": "twf"}, "sparta"),
        (lambda: {"prior": Support(np.arange(40))}, "boolean"),
        (lambda: {"prior": Support()}, "give Support a mask"),
        (lambda: {"prior": TotalVariation(-1)}, "weight"),
        (lambda: {"prior": Denoiser(lambda x: x[1:])}, "shape"),
        (lambda: {"prior": Denoiser(np.floor)}, "domain='real'"),
        (lambda: {"prior": Sparse(), "rank": 2}, "rank does not go"),
    ],
)
def test_bad_priors(options, cause):
    A, _, y = gaussian()
    with pytest.raises(InputError, match=cause):
        solve(A, y, **options())


@pytest.mark.parametrize("kind", ["real", "nonnegative", "without a sum", "complex", "cosines"])
def test_sparse_behind_patterns_of_0_and_1(kind):
    A = simulate.matrix(160, 300, "binary", rng=2)
    x = sparse(300, 6, kind if kind in ("nonnegative", "complex") else "real")
    if kind == "without a sum":
        x[x != 0] -= x.sum() / 6
    basis = "dct" if kind == "cosines" else None
    x = as_transform(basis, (300,)).inverse(x + 5 * (np.arange(300) == 0)) if basis else x
    domain = "complex" if kind == "complex" else "real"
    assert_recovers(A, abs(A @ x) ** 2, x, 1e-6, prior=Sparse(7, basis), domain=domain)
