import numpy as np
import pytest
from problems import assert_recovers, gaussian

from phaseless import Noise, Status, cramer_rao, simulate, solve

NOISES = {
    "poisson": {"gain": 0.5},
    "gaussian": {"read_noise": 2},
    "camera": {"gain": 0.3, "read_noise": 2},
    "background": {"gain": 0.5, "background": 20},
    "clipped": {"gain": 0.5, "saturation": 130},
}


@pytest.mark.parametrize("name", NOISES)
def test_the_default_is_near_the_bound(name, domain):
    A, x, _ = gaussian(domain, batch=(40,))
    y = simulate.measure(A, x, **NOISES[name], rng=2)
    known = {"background_known": name != "background"}
    bounds = [cramer_rao(A, column, **NOISES[name], **known).relative_error for column in x.T]
    result = assert_recovers(A, y, x, 0.1)
    assert (result.status == Status.FITTED).all()
    assert 10 * np.log10(np.sum(result.error(x) ** 2) / np.sum(np.square(bounds))) < 0.5
    assert 0.8 < np.median(result.error_estimate / result.error(x)) < 1.25


@pytest.mark.parametrize("name", ["poisson", "gaussian", "camera", "background"])
def test_the_noise_is_reported(name):
    A, x, _ = gaussian(m=6000)
    found = solve(A, simulate.measure(A, x, **NOISES[name], rng=3)).noise
    for term in ("gain", "read_noise", "background"):
        assert getattr(found, term) == pytest.approx(NOISES[name].get(term, 0), rel=0.25, abs=1e-9)


@pytest.mark.parametrize("name", ["poisson", "gaussian", "camera"])
def test_a_stated_noise_is_kept(name):
    A, x, _ = gaussian()
    y = simulate.measure(A, x, **NOISES["camera"], rng=3)
    found = assert_recovers(A, y, x, 0.06, noise=name).noise
    assert (found.gain > 0, found.read_noise > 0) == (name != "gaussian", name != "poisson")


def test_exact_data_pay_nothing_for_the_noise_model(domain):
    A, _, y = gaussian(domain)
    assert solve(A, y).passes == solve(A, y, noise="poisson", background=0, saturation=None).passes


@pytest.mark.parametrize("top", [0.2, 1, 1e12])
@pytest.mark.parametrize(("share", "noise"), [(0.01, "auto"), (0.2, "auto"), (0.3, "outliers")])
def test_outliers_are_found_and_left_out(domain, top, share, noise, rng):
    A, x, y = gaussian(domain, m=600, n=60)
    wild = rng.permutation(len(y)) < share * len(y)
    result = assert_recovers(
        A, np.where(wild, top * y.max() * rng.random(len(y)), y), x, noise=noise
    )
    assert np.array_equal(result.used, ~wild)


def test_outliers_in_noisy_data(domain):
    A, x, _ = gaussian(domain, m=600, n=60)
    result = assert_recovers(A, simulate.measure(A, x, gain=0.1, outliers=0.1, rng=4), x, 0.025)
    assert 50 <= result.noise.outliers <= 62


def test_a_background_is_fitted_or_given(domain, rng):
    A, x, y = gaussian(domain)
    for level in (0.01, 20, 2000):
        assert assert_recovers(A, y + level, x).noise.background == pytest.approx(level)
    pattern = 50 * rng.random(len(y))
    given = assert_recovers(A, y + pattern, x, background=pattern)
    np.testing.assert_allclose(given.predicted, y + pattern, atol=1e-6)


def test_weights_are_inverse_variances(rng):
    A, x, y = gaussian(batch=(6,))
    spread = np.where(np.arange(len(y)) % 2, 0.1, 3)
    y += spread[:, None] * rng.standard_normal(y.shape)
    weighted = assert_recovers(A, y, x, 0.002, noise=Noise(weights=spread**-2))
    assert weighted.error(x).mean() < solve(A, y, noise="gaussian").error(x).mean() / 5


def test_noise_is_judged_before_rows_are_scaled():
    A, x, _ = gaussian(batch=(20,))
    A *= np.geomspace(0.3, 10, len(A))[:, None]
    result = assert_recovers(A, simulate.measure(A, x, gain=1, rng=0), x, 0.03)
    bounds = [cramer_rao(A, column).relative_error for column in x.T]
    assert result.error(x).mean() < 1.1 * np.mean(bounds)
    assert np.median(result.noise.gain) == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["real", "complex"])
def test_a_background_that_drowns_the_dim_rows(kind, seed):
    rng = np.random.default_rng(seed)
    A = simulate.matrix(480, 60, kind, rng) * np.exp(rng.standard_normal((480, 1)))
    x = 5 * simulate.signal(60, rng=rng)
    y = simulate.measure(A, x, gain=1, background=0.3 * np.mean(abs(A @ x) ** 2), rng=rng)
    assert_recovers(A, y, x, 0.08)
