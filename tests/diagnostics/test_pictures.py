"""The verdict on pictures, their resolution, and the defects of their frames."""

import numpy as np
import pytest
from problems import failed
from scipy.ndimage import gaussian_filter
from scipy.signal import get_window

from phaseless import InputError, Status, operators, simulate, solve

RADIUS = np.hypot(*np.mgrid[-16:16, -16:16])
PROBE = np.exp(-((RADIUS / 8) ** 4) + 0.04j * RADIUS**2)


def scan(phase=0.5, photons=1e6, jitter=1, known=True):
    rng = np.random.default_rng(3)
    places = 5 * np.indices((8, 8)).reshape(2, -1).T + rng.integers(-jitter, jitter + 1, (64, 2))
    probe = PROBE * np.sqrt(photons) / np.linalg.norm(PROBE)
    true = operators.Ptychography((32, 32), places, probe=probe)
    relief = gaussian_filter(rng.standard_normal(true.input_shape), 1.5)
    x = np.exp((1j - 0.2) * phase * relief / relief.std())
    A = true if known else operators.Ptychography((32, 32), places)
    return A, x, rng.poisson(true.intensity(x))


@pytest.mark.parametrize("known", [True, False])
def test_the_estimate_and_the_error_are_of_the_same_lit_area(known):
    A, x, y = scan(known=known)
    result = solve(A, y)
    assert result.converged and result.seen[20:-20, 20:-20].all() and not result.seen[:4].any()
    assert 0.4 < result.error_estimate / result.error(x) < 3 and result.error(x) < 0.03


@pytest.mark.parametrize("phase", [0.02, 0.5])
def test_frames_in_the_wrong_order_are_no_better_than_a_blank(phase, rng):
    A, _, y = scan(phase, photons=1e8)
    result = failed(A, rng.permutation(y))
    assert "order" in result.message and "noise" not in result.message


def test_a_weak_object_that_drowns_in_noise_is_not_converged():
    A, x, y = scan(phase=0.01, photons=1e5)
    assert failed(A, y).error(x) < 0.1


def test_an_exact_raster_leaves_no_grid_and_an_estimate_that_covers_the_loss():
    A, x, y = scan(jitter=0, known=False)
    result = solve(A, y)
    assert result.error(x) < min(0.06, 2 * result.error_estimate) and "Jitter" in result.message


def gap(y, value):
    y[:, :, 20:22] = value


def two_markers(y):
    y[:, :, 20], y[5, 7, 9] = 2**32 - 1, 2**32 - 2


def scattered(y):
    y.flat[::97] = -1


def stuck(y):
    y[:, 3, 4] = y[:, 15, 17] = y.max() // 2


def frame(y, values):
    y[27] = values(y[27])


@pytest.mark.parametrize(
    ("dtype", "spoil"),
    [
        ("i4", lambda y: gap(y, -1)),
        ("f4", lambda y: gap(y, -999)),
        ("u4", lambda y: y[:, 14:18, 16].fill(0)),
        ("u4", two_markers),
        ("i4", scattered),
        ("i4", stuck),
        ("i4", lambda y: frame(y, lambda v: v // 3000)),
        ("i4", lambda y: frame(y, lambda v: v * 30)),
        ("i4", lambda y: frame(y, lambda v: np.roll(v, 16, axis=0))),
    ],
)
def test_exactly_the_bad_values_are_left_out(dtype, spoil):
    A, x, clean = scan()
    spoil(y := clean.astype(dtype))
    result, bad = solve(A, y), y != clean
    assert result.converged and result.error(x) < 0.04 and "left out" in result.message
    assert not result.used[bad].any() and (~result.used).sum() <= max(bad.sum(), 32 * 32) + 64


def test_clipping_that_shares_the_value_of_a_gap():
    A, x, y = scan()
    y = np.minimum(y, ceiling := int(np.quantile(y, 0.995)))
    gap(y, ceiling)
    result = solve(A, y)
    assert result.error(x) < 0.04 and "clipped" in result.message and "gaps" in result.message


@pytest.mark.parametrize("photons", [1e2, 1e4, 1e8])
@pytest.mark.parametrize("offset", [0, 1, 2.5])
def test_sound_frames_lose_nothing(photons, offset, rng):
    from phaseless.data.measurements import Measurements

    A, _, y = scan(photons=photons)
    y = y + rng.poisson(offset, y.shape) - offset
    assert Measurements(A, y, saturation="auto").chunk(np.arange(1)).used is None


def test_the_resolution_follows_the_light_and_is_in_the_users_unit():
    dim, bright = (solve(*scan(photons=photons)[::2]).resolution for photons in (1e4, 1e7))
    assert 2 <= bright < 0.8 * dim < 8 and dim.correlation[2] > 0.9 > 0.3 > dim.correlation[-1]

    leds = operators.FourierPtychography.led_illumination((3, 3), pitch=4e-3, height=80e-3)
    A = operators.FourierPtychography((32, 32), leds, wavelength=5e-7, pixel_size=1.6e-6, na=0.1)
    x = np.exp(0.3j * simulate.signal(A.input_shape, "real", rng=0))
    resolution = solve(A, simulate.measure(A, x, gain=1e-4, rng=0)).resolution
    assert resolution == pytest.approx(5e-7 / 0.16, rel=0.15)


def test_a_vector_has_no_resolution():
    A = simulate.matrix(80, 10, rng=0)
    with pytest.raises(InputError, match="picture"):
        _ = solve(A, abs(A @ np.ones(10)) ** 2).resolution


def test_a_pause_leaves_the_sign_of_what_follows_open(rng):
    A = operators.ShortTimeFourier(400, get_window("hann", 32), 8, onesided=True)
    x = rng.standard_normal(400) * (abs(np.arange(400) - 200) > 40)
    result = failed(A, A.intensity(x))
    assert result.status is Status.AMBIGUOUS and "pause" in result.message and result.used.all()


@pytest.mark.parametrize("centered", [False, True])
def test_a_pattern_in_the_other_order_is_named(centered):
    x = simulate.photograph((12, 12))
    y = operators.OversampledFourier((24, 24), centered=centered).intensity(x)
    result = failed(operators.OversampledFourier((24, 24), centered=not centered), y)
    assert f"centered={centered}" in result.message


def test_the_advice_for_one_hologram_can_be_followed():
    A = operators.Multiplane((24, 24), [20], 0.5, 1)
    message = failed(A, A.intensity(np.exp(1j * simulate.photograph(A.input_shape)))).message
    assert "too few" in message and "domain" not in message and "reverse" in message
