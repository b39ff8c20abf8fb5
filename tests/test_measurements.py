"""y as cameras and users really give it."""

import numpy as np
import pytest
from problems import assert_recovers, gaussian

from phaseless import Status, simulate, solve
from phaseless.operators import CodedDiffraction


def test_nan_infinite_and_masked_entries_are_left_out(domain):
    A, x, y = gaussian(domain, batch=(3,))
    spoilt = y.copy()
    spoilt[::17, 0], spoilt[5, 1] = np.nan, np.inf
    assert "NaN" in assert_recovers(A, spoilt, x).message
    hidden = np.arange(y.size).reshape(y.shape) % 7 == 0
    result = assert_recovers(A, np.ma.array(np.where(hidden, 1e3, y), mask=hidden), x)
    assert np.array_equal(result.used, ~hidden)
    np.testing.assert_allclose(result.predicted, y, atol=1e-6)


@pytest.mark.parametrize("shape", [(400,), (400, 1, 1), (2, 3), (1, 2, 3), (400, 2, 3)])
def test_a_mask_repeats_along_missing_axes(shape, rng):
    A, x, y = gaussian(batch=(2, 3))
    mask = rng.random(shape) < 0.8
    mask.flat[0] = False
    full = np.broadcast_to(mask[:, None, None] if mask.ndim == 1 else mask, y.shape)
    result, lit = solve(A, np.where(full, y, 77), mask=mask), full.any(axis=0)
    assert result.error(x)[lit].max() < 1e-9
    assert (result.status[~lit] == Status.NO_SIGNAL).all()


def test_negative_values_from_background_subtraction(domain, rng):
    A, x, y = gaussian(domain)
    noisy = y + 2 * rng.standard_normal(len(y))
    assert (noisy < 0).any()
    assert_recovers(A, noisy, x, 0.02)
    assert assert_recovers(A, y - 3, x).noise.background == pytest.approx(-3)


@pytest.mark.parametrize("amplitudes", [False, True])
def test_uint16_does_not_overflow(amplitudes):
    A, x, y = gaussian()
    values = np.sqrt(y) if amplitudes else y
    scale = 60_000 / values.max()
    truth = x * (scale if amplitudes else np.sqrt(scale))
    assert_recovers(
        A, np.rint(values * scale).astype(np.uint16), truth, 1e-4, amplitudes=amplitudes
    )


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.uint32])
@pytest.mark.parametrize("count", [1, 30])
def test_detector_markers_are_left_out(dtype, count, rng):
    A, x, _ = gaussian()
    y = simulate.measure(A, 4 * x, gain=1, rng=rng).astype(dtype)
    y[:count] = np.iinfo(dtype).max
    assert f"{count} detector markers" in assert_recovers(A, y, 4 * x, 0.02).message


def test_clipped_values_mean_at_least(domain):
    A, x, y = gaussian(domain)
    ceiling = np.quantile(y, 0.85)
    assert "60 values are clipped" in assert_recovers(A, np.minimum(y, ceiling), x).message
    assert_recovers(A, np.where(y > ceiling, ceiling + y / 100, y), x, saturation=ceiling)


def test_small_counts_are_not_taken_for_clipped_ones(rng):
    A, x, _ = gaussian(m=8000, n=4)
    result = assert_recovers(A, simulate.measure(A, x / 4, gain=1, rng=rng), x / 4, 0.2)
    assert "clipped" not in result.message


@pytest.mark.parametrize("fault", ["empty", "nan", "wild", "bright"])
def test_one_bad_frame_does_not_wreck_the_solve(fault, rng):
    A, x = CodedDiffraction.random((16, 17), 12, rng), simulate.signal((16, 17), rng=rng)
    y = abs(A @ x) ** 2
    y[4] = {"empty": 0, "nan": np.nan, "wild": 1e6 * rng.random(x.shape), "bright": 9 * y[4]}[fault]
    result = assert_recovers(A, y, x)
    assert "left out" in result.message
    assert not result.used[4].any()


def test_a_dropped_frame_of_a_batch_is_left_out():
    A, x, y = gaussian(batch=(4, 4))
    y[[7, 200]] = 0
    assert "32 in empty frames" in assert_recovers(A, y, x).message
