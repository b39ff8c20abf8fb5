"""A complex object of unknown outline, from one diffraction pattern."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from problems import failed
from scipy import fft, ndimage

from benchmarks.crystal_rig import counted, grain
from phaseless import InputError, Status, load_result, simulate, solve
from phaseless.instruments.far_field import partly_coherent
from phaseless.operators import OversampledFourier, check_adjoint
from phaseless.priors import Support

A = OversampledFourier((48, 48))
Y, X = counted(grain(48, 2), 3e6)


def assert_found(result, x, limit=0.04):
    error = result.error(x)
    assert result.status is Status.FITTED and error < limit
    assert error / 3 < result.error_estimate < 5 * error + 0.01


@given(st.lists(st.integers(2, 5), min_size=1, max_size=3), st.booleans(), st.floats(-3, 3))
def test_a_blur_damps_the_autocorrelation_by_a_gaussian(box, centered, offset):
    shape, blur = [2 * side + 1 for side in box], 0.3 + 0.2 * np.arange(len(box))
    sharp = OversampledFourier(shape, box, centered, offset)
    x = simulate.signal(tuple(box), rng=0)
    lags = np.ix_(*map(np.fft.fftfreq, shape))
    coherence = np.exp(-2 * np.pi**2 * sum((s * f) ** 2 for s, f in zip(blur, lags, strict=True)))
    expected = fft.fftn(fft.ifftn(sharp.intensity(x)) * coherence).real
    assert_allclose(sharp.replace(blur=blur).intensity(x), expected, atol=1e-10)
    check_adjoint(sharp)


def test_the_gradients_of_a_blurred_pattern(rng):
    x, change = simulate.signal((2, 4, 5), rng=0)
    shape, origin, variance, step = (9, 12), np.array([4, 5.5]), np.array([0.2, 0.4]), 1e-6
    slope, widening = rng.standard_normal(shape), np.array([1.0, -2.0])
    in_x, in_variance = partly_coherent(x, shape, origin, variance)[1](slope)
    ahead, behind = (
        partly_coherent(x + s * change, shape, origin, variance + s * widening)[0]
        for s in (step, -step)
    )
    expected = np.vdot(in_x, change).real + in_variance @ widening
    assert_allclose(np.vdot(slope, ahead - behind) / (2 * step), expected, rtol=1e-6)


def test_a_strained_grain_in_three_dimensions():
    y, x = counted(grain(28, strain=3), 1e7)
    result = solve(OversampledFourier(y.shape), y, prior=Support())
    assert_found(result, x, 0.05)
    assert not result.calibration and result.passes < 3000
    assert abs(result.noise.gain - 1) < 0.3


def test_no_prior_is_needed_and_the_unit_does_not_matter():
    assert_found(solve(A, 1e-12 * Y), 1e-6 * X)


def test_a_beamstop_a_hot_pixel_and_a_given_threshold():
    y, mask = Y.copy(), np.hypot(*np.mgrid[-24:24, -24:24]) > 0.5
    y[5, 9] = 50_000
    result = solve(A, y * mask, mask=mask, prior=Support(threshold=0.2, blur=1))
    assert_found(result, X)
    assert not result.used[5, 9] and result.noise.outliers == 1


def test_partial_coherence_is_found_and_saved(tmp_path):
    y, x = counted(grain(48, 2), 1e7, blur=(0, 0.7))
    result = solve(A, y, prior=Support())
    assert_found(result, x, 0.06)
    assert_allclose(result.operator.blur, (0, 0.7), atol=0.12)
    assert_allclose(
        np.linalg.norm(result.predicted**0.5 - y**0.5) / 1e7**0.5, result.residual, 0.01
    )
    result.save(tmp_path / "result.npz")
    loaded = load_result(tmp_path / "result.npz")
    assert loaded.calibration["blur"].gain > 0.1 and loaded.resolution == result.resolution
    assert_allclose(loaded.resolution.correlation, result.resolution.correlation)
    assert_found(solve(result.operator, y, prior=Support(), refine=()), x, 0.06)


def test_a_peak_off_centre_is_moved_or_else_named():
    y = np.roll(Y, (4, -3), (0, 1))
    result = solve(A, y, prior=Support())
    assert_allclose(result.calibration["offset"].after, (4, -3), atol=0.1)
    assert result.error(X) < 0.06
    held = solve(A, y, prior=Support(), refine=())
    assert "phase ramp" in held.message and not held.calibration
    assert held.error(X * A.carrier(np.array([4, -3]))) < 0.04


def test_less_light_gives_a_coarser_resolution_and_a_larger_error():
    dim, bright = (solve(A, counted(grain(48, 2), n)[0], prior=Support()) for n in (3e3, 1e7))
    assert dim.resolution > bright.resolution == 2
    assert dim.resolution.correlation[-4:].mean() < 0.6 < bright.resolution.correlation.min()
    assert dim.error_estimate > 3 * bright.error_estimate


def test_speckle_of_no_object_is_refused_within_the_budget(rng):
    envelope = 1e5 / (9 + np.hypot(*np.mgrid[-12:12, -12:12]) ** 2) ** 1.5
    y = rng.poisson(envelope * rng.exponential(size=envelope.shape))
    assert failed(OversampledFourier(y.shape), y, prior=Support()).passes < 10_000


def test_a_solve_can_be_watched_stopped_and_taken_up_again(tmp_path):
    seen = []

    def watch(snapshot):
        seen.append(snapshot.x.shape)
        return snapshot.iteration >= 200

    options = {"prior": Support(), "checkpoint": tmp_path}
    stopped = failed(A, Y, callback=watch, **options)
    assert stopped.status is Status.MAX_ITER and seen == [X.shape] * 200
    assert stopped.residual < 0.1
    assert_found(solve(A, Y, **options), X)
    assert failed(A, Y, prior=Support(), max_iter=0).iterations == 0


def test_a_start_settles_the_twin_the_place_and_the_phase():
    start = ndimage.gaussian_filter(twin := 1j * np.flip(X).conj(), 1)
    result = solve(A, Y, prior=Support(), init=start)
    assert np.linalg.norm(result.x - twin) < 0.1 * np.linalg.norm(twin)


def test_a_batch_is_solved_pattern_by_pattern():
    y, x = counted(grain(48, 2, rng=1), 3e6)
    result = solve(A, np.array([Y, y]), prior=Support())
    assert result.converged.all() and result.error(np.array([X, x])).max() < 0.05


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Support(threshold=10), "between 0 and 1"),
        (lambda: Support(blur=-1), "positive"),
        (lambda: OversampledFourier((8, 8), blur=-1), "0 or more"),
        (lambda: OversampledFourier((8, 8), offset=(1, 2, 3)), "offset"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
