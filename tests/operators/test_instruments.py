import numpy as np
import pytest
from problems import assert_recovers, failed

from phaseless import InputError, SamplingWarning, Status, relative_error, simulate, solve
from phaseless.operators import FourierPtychography, Multiplane, Ptychography, check_adjoint
from phaseless.strategy import Strategy

RADIUS = np.hypot(*np.mgrid[-8:8, -8:9])
PROBE = np.exp(-((RADIUS / 7) ** 2) + 1j * simulate.signal((16, 17), "real", rng=0))
SCAN = 4 * np.indices((6, 6)).reshape(2, -1).T + 2 * np.random.default_rng(1).random((36, 2))
LEDS = FourierPtychography.led_illumination((7, 7), pitch=4, height=80, rotation=0.1)
NEAR = {"distance": 12, "wavelength": 0.5}

INSTRUMENTS = {
    "multiplane": Multiplane((20, 23), [0, 4, -9, 15, -24], 0.5, 1),
    "fourier": FourierPtychography((19, 20), LEDS, 0.5, 1.6, 0.1),
    "far field": Ptychography((16, 17), SCAN, probe=PROBE),
    "near field": Ptychography((16, 17), SCAN, probe=PROBE, **NEAR),
    "two modes": Ptychography((16, 17), SCAN, probe=[PROBE, 0.4 * PROBE[::-1]]),
}


def faint_edged():
    radius = np.hypot(*np.mgrid[-16:17, -16:17])
    probe = np.exp(-((radius / 10) ** 4) + 0.03j * radius**2)
    return Ptychography((33, 33), 1.3 * SCAN, probe=probe)


def specimen(shape):
    picture = simulate.photograph(shape)
    return (0.5 + 0.5 * picture) * np.exp(1j * picture[::-1])


@pytest.mark.parametrize("name", INSTRUMENTS)
def test_adjoint(name, rng):
    A, count = INSTRUMENTS[name], len(INSTRUMENTS[name].in_use)
    check_adjoint(A.replace(shifts=rng.standard_normal((count, 2)), gains=1 + rng.random(count)))


def test_multiplane_follows_the_angular_spectrum():
    A = Multiplane((20, 23), [-7.0], 0.5, 1.5, na=0.12)
    x = simulate.signal(A.input_shape, rng=0)
    f = np.hypot(*np.ix_(*(np.fft.fftfreq(size, 1.5) for size in x.shape)))
    transfer = (f <= 0.12 / 0.5) * np.exp(-14j * np.pi * (np.sqrt(4 - f**2) - 2))
    np.testing.assert_allclose(
        (A @ x)[0], A.crop(np.fft.ifft2(transfer * np.fft.fft2(x))), atol=1e-12
    )
    assert Multiplane((256, 256), [0], 1, 1).input_shape == (320, 320)


def test_fourier_ptychography_takes_windows_of_the_centred_spectrum():
    A = INSTRUMENTS["fourier"]
    x = simulate.signal(A.input_shape, rng=0)
    top, left = (
        np.array(x.shape) // 2 + np.rint(LEDS[3] / 0.5 * 1.6 * (19, 20)).astype(int) - (9, 10)
    )
    window = np.fft.fftshift(np.fft.fft2(x))[top : top + 19, left : left + 20]
    expected = np.fft.ifft2(A.parameters["pupil"] * window) * 19 * 20 / x.size
    np.testing.assert_allclose((A @ x)[3], expected, atol=1e-12)
    np.testing.assert_allclose(abs(A @ np.ones(x.shape))[24], 1)


def test_ptychography_at_whole_pixels():
    A = Ptychography((16, 17), [[1, 1], [4, 6]], probe=PROBE)
    x = simulate.signal((19, 22), rng=0)
    expected = np.fft.fftshift(np.fft.fft2(PROBE * x[3:, 5:], norm="ortho"))
    np.testing.assert_allclose((A @ x)[1], expected, atol=1e-12)


@pytest.mark.parametrize("name", ["fourier", "far field", "near field", "two modes"])
def test_exact_frames_with_some_held_out(name):
    A = INSTRUMENTS[name]
    x, mask = specimen(A.input_shape), np.arange(len(A.in_use)) % 9 != 4
    result = assert_recovers(A, A.intensity(x), x, 1e-5, mask=mask, tol=1e-6)
    assert result.status is Status.EXACT and result.seen.mean() > 0.5


def test_a_rim_that_descent_leaves_wrong_is_not_accepted():
    A, by_descent = faint_edged(), Strategy().without("scan")
    x = specimen(A.input_shape)
    result = failed(A, A.intensity(x), init=np.ones(x.shape), tol=1e-6, method=by_descent)
    assert 1e-5 < result.error(x) < 3 * result.error_estimate


def test_multiplane_finds_even_its_coarsest_phase():
    A = INSTRUMENTS["multiplane"]
    x = specimen(A.input_shape)
    result = assert_recovers(A, abs(A @ x) ** 2, x, 1e-6, tol=1e-7)
    assert result.seen.sum() == 20 * 23


def test_a_larger_multiplane_says_how_far_its_coarse_phase_is_off(monkeypatch):
    monkeypatch.setattr("phaseless.methods.newton.MOST_UNKNOWNS", 0)
    A = INSTRUMENTS["multiplane"]
    x = specimen(A.input_shape)
    result = failed(A, abs(A @ x) ** 2)
    assert result.error(x) < min(0.02, 3 * result.error_estimate)


@pytest.mark.parametrize("name", ["fourier", "near field"])
def test_gains_and_shifts_are_found(name, rng):
    A = INSTRUMENTS[name]
    count = len(A.in_use)
    drift = np.sin(np.linspace(0, 2 * np.pi, count))
    gains, shifts = np.exp(0.2 * drift), 0.4 * np.outer(drift, (1, -0.5))
    x, mask = specimen(A.input_shape), np.arange(count) != 15
    y = abs(A.replace(gains=gains, shifts=shifts) @ x) ** 2
    result = solve(A, y, mask=mask, refine=["gains", "shifts"], tol=1e-4)
    found = result.operator.parameters
    assert (
        np.std(found["gains"] / gains) < 0.01
        and np.std(found["shifts"] - shifts, axis=0).max() < 0.02
    )
    assert relative_error(result.predicted[15], y[15]) < 0.02 and result.error(x) < 0.05


def test_an_unknown_defocus_is_found():
    blurred = FourierPtychography((19, 20), LEDS, 0.5, 1.6, 0.1, defocus=15)
    x = specimen(blurred.input_shape)
    result = solve(INSTRUMENTS["fourier"], abs(blurred @ x) ** 2, refine="pupil", tol=1e-4)
    assert relative_error(result.operator.parameters["pupil"], blurred.parameters["pupil"]) < 0.02
    assert result.error(x) < 0.02


def test_an_unknown_probe_is_found():
    probe = np.exp(-((RADIUS / 7) ** 2) + 0.03j * RADIUS**2)
    A = Ptychography((16, 17), SCAN, probe=probe, **NEAR)
    x = specimen(A.input_shape)
    result = solve(Ptychography((16, 17), SCAN, **NEAR), abs(A @ x) ** 2, tol=1e-4)
    scale = np.linalg.norm(result.operator.parameters["probe"]) / np.linalg.norm(probe)
    assert relative_error(result.operator.parameters["probe"], scale * probe) < 0.02
    assert (
        result.error(x) < 0.02
        and relative_error(*(a[result.seen] for a in (result.x, x / scale))) < 0.02
    )


def test_the_incoherent_modes_of_an_unknown_probe_are_found():
    first = np.exp(-((RADIUS / 5) ** 4) + 0.06j * RADIUS**2)
    modes = np.array([first, 0.15 * first * np.arange(-8, 8)[:, None]])
    true = Ptychography((16, 17), 0.75 * SCAN, probe=modes)
    x = specimen(true.input_shape)
    y = true.intensity(x)
    np.testing.assert_allclose(y, sum(abs(true @ x) ** 2))
    result = solve(Ptychography((16, 17), 0.75 * SCAN, modes=2), y, tol=1e-2)
    found, wanted = (
        np.linalg.norm(p, axis=(1, 2)) for p in (result.operator.parameters["probe"], modes)
    )
    assert found[1] / found[0] == pytest.approx(wanted[1] / wanted[0], rel=0.05)
    assert result.error(x) < 0.1 and relative_error(result.predicted, y) < 0.01


def test_a_real_specimen_a_batch_and_a_named_method():
    A = INSTRUMENTS["fourier"]
    x = specimen(A.input_shape)
    batch = np.stack([x, x[::-1]])
    assert_recovers(A, abs(A @ batch) ** 2, batch, 1e-5, tol=1e-6)
    assert_recovers(A, abs(A @ x) ** 2, x, 1e-4, tol=1e-5, method="lbfgs", init=np.ones(x.shape))
    A = INSTRUMENTS["far field"]
    x = abs(specimen(A.input_shape))
    assert_recovers(A, abs(A @ x) ** 2, x, 1e-5, tol=1e-6, domain="real")


@pytest.mark.parametrize(
    "make",
    [
        lambda: Multiplane((8, 8), [500], 0.5, 1),
        lambda: FourierPtychography((8, 8), LEDS, 0.5, 4, 0.1),
        lambda: Ptychography((16, 17), 5 * SCAN),
        lambda: Ptychography((16, 17), SCAN, distance=500, wavelength=1),
    ],
)
def test_an_undersampled_geometry_is_pointed_out(make):
    with pytest.warns(SamplingWarning):
        make()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Multiplane((5, 8, 8), [1], 1, 1), "one frame"),
        (lambda: Multiplane((8, 8), [1], -1, 1), "wavelength"),
        (lambda: FourierPtychography((8, 8), 100 * LEDS, 0.5, 1, 0.1), "not degrees"),
        (lambda: FourierPtychography((8, 8), LEDS, 5e-7, 1.6, 0.1), "one unit"),
        (lambda: Ptychography((16, 17), SCAN * 1e-6), "one unit"),
        (lambda: Ptychography((16, 17), SCAN, distance=1), "wavelength"),
        (lambda: Ptychography((16, 16), SCAN, probe=PROBE), "probe"),
        (lambda: solve(np.eye(3), np.ones(3), refine=["gains"]), "no parameters"),
        (lambda: solve(INSTRUMENTS["fourier"], np.ones((49, 19, 20)), refine="probe"), "pupil"),
        (lambda: solve(INSTRUMENTS["fourier"], np.ones((49, 19, 20)), domain="real"), "spectrum"),
    ],
)
def test_bad_geometry(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_a_probe_with_a_faint_edge_leaves_no_twist_at_the_rim():
    A = faint_edged()
    x = specimen(A.input_shape)
    assert assert_recovers(A, A.intensity(x), x, 1e-5, tol=1e-5).passes < 800
