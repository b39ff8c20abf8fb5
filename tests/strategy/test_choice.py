"""What the default finds out by itself about x and about a batch."""

import numpy as np
import pytest
from problems import assert_recovers, failed, gaussian

from phaseless import Status, simulate, solve


@pytest.mark.parametrize("kind", ["real", "binary", "sign"])
@pytest.mark.parametrize("seed", range(3))
def test_a_complex_x_behind_a_real_matrix(kind, seed):
    A, x = simulate.matrix(480, 60, kind, seed), simulate.signal(60, rng=seed + 10)
    result = assert_recovers(A, abs(A @ x) ** 2, x)
    assert "conjugation" in result.message and result.up_to_conjugation


def test_a_real_matrix_in_a_complex_type():
    A, x = np.exp(1j * np.pi * simulate.matrix(400, 40, "binary", 0)), simulate.signal(40, rng=1)
    assert assert_recovers(A, abs(A @ x) ** 2, x).up_to_conjugation


@pytest.mark.parametrize("noise", [{}, {"gain": 0.2}, {"gain": 0.2, "background": 20}])
def test_a_real_x_stays_real(noise):
    for seed in range(5):
        A, x, _ = gaussian("real", seed=seed)
        assert (
            assert_recovers(A, simulate.measure(A, x, **noise, rng=seed), x, 0.04).x.dtype == float
        )


def test_a_forced_domain():
    A, x, y = gaussian("real")
    assert assert_recovers(A, y, x, domain="complex").x.dtype == complex
    y = abs(A @ simulate.signal(40, rng=5)) ** 2
    assert "domain='complex'" in failed(A, y, domain="real").message


def test_one_complex_system_makes_the_batch_complex():
    A, x, _ = gaussian("real", batch=(30,))
    x = x + 1j * np.roll(x, 1, axis=0) * (np.arange(30) == 11)
    assert_recovers(A, abs(A @ x) ** 2, x, 1e-8)


def test_a_fibre_calibration_with_dark_pixels(rng):
    A, lit = simulate.matrix(1024, 128, "binary", rng), rng.random((6, 6)) < 0.7
    x = simulate.signal((128, 6, 6), rng=rng) * lit * 2
    for dark in ({"background": 0.1}, {"background": 100, "read_noise": 3}):
        result = solve(A, simulate.measure(A, x, gain=1, **dark, rng=rng).round().astype(np.uint16))
        assert result.converged[lit].all() and result.error(x)[lit].max() < 0.2
        assert (result.status[~lit] == Status.NO_SIGNAL).all() and not result.x[:, ~lit].any()


@pytest.mark.parametrize(("gain", "error"), [(0, 1e-8), (0.1, 0.03)])
def test_drift_of_the_source(domain, gain, error, rng):
    A, x, exact = gaussian(domain, batch=(30,))
    drift = np.exp(0.1 * rng.standard_normal(len(A)))
    drift /= drift.mean()
    y = gain * rng.poisson(exact * drift[:, None] / gain) if gain else exact * drift[:, None]
    result = assert_recovers(A, y, x, error)
    assert np.std(result.noise.drift - drift) < error
    assert np.linalg.norm(result.predicted - y) < 2 * error * np.linalg.norm(y)


@pytest.mark.parametrize(("gain", "error"), [(0, 1e-8), (0.1, 0.04)])
@pytest.mark.parametrize("kind", ["phase", "sign"])
def test_a_static_reference_field(kind, gain, error, rng):
    A, x = simulate.matrix(480, 40, kind, rng), simulate.signal((40, 12), rng=rng)
    reference = 4 * simulate.signal(12, rng=rng)
    result = assert_recovers(
        A, simulate.measure(A, x, reference=reference, gain=gain, rng=rng), x, error
    )
    np.testing.assert_allclose(abs(result.noise.reference), abs(reference), atol=10 * error)


def test_nothing_is_fitted_that_is_not_there(domain, rng):
    A, x, _ = gaussian(domain, batch=(20,))
    noise = assert_recovers(A, simulate.measure(A, x, gain=0.2, rng=rng), x, 0.05).noise
    assert noise.drift is None and not noise.reference.any() and not noise.background.any()
    copies = np.tile(simulate.measure(A, x[:, :1], gain=0.2, rng=rng), 20)
    assert solve(A, copies).noise.drift is None


@pytest.mark.parametrize("seed", [8, 9, 14, 25])
def test_outliers_do_not_hide_that_x_is_complex(seed):
    rng = np.random.default_rng(seed)
    A, x = simulate.matrix(480, 60, "binary", rng), 0.25 + simulate.signal(60, rng=rng)
    y = abs(A @ x) ** 2
    assert_recovers(A, np.where(rng.random(480) < 0.05, y.max() * rng.random(480), y), x)


@pytest.mark.filterwarnings("ignore::phaseless.ConvergenceWarning")
@pytest.mark.parametrize("photons", [30, 300, 3000])
def test_the_estimate_holds_where_all_patterns_share_a_strong_field(photons, rng):
    A, x = simulate.matrix(1200, 60, "binary", rng), 1 + simulate.signal((60, 10), rng=rng)
    y = simulate.measure(A, x, gain=np.mean(abs(A @ x) ** 2) / photons, rng=rng)
    result = solve(A, y, domain="complex")
    assert 0.6 < np.median(result.error(x) / result.error_estimate) < 1.3
    assert result.error(x)[result.converged].max(initial=0) < 0.5
    assert result.converged.all() == (photons == 3000)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("shape", ["bright", "nearly real", "spikes"])
def test_a_faint_imaginary_part_of_exact_data_is_found(shape, seed):
    rng = np.random.default_rng(seed)
    A, x = simulate.matrix(500, 100, "binary", rng), simulate.signal(100, rng=rng)
    x = {
        "bright": x + 1.5,
        "nearly real": x.real + 0.2j * x.imag,
        "spikes": x * np.where(np.arange(100) < 3, 1, 0.03),
    }[shape]
    assert_recovers(A, abs(A @ x) ** 2, x, 1e-5, tol=1e-6)


def test_a_positive_x_behind_0_1_patterns_takes_few_passes(rng):
    A, x = simulate.matrix(500, 100, "binary", rng), 1 + rng.random(100)
    assert assert_recovers(A, (A @ x) ** 2, x).passes < 15
