"""Microscopes that calibrate themselves, on simulators apart from the operators."""

import numpy as np
import pytest

from benchmarks.microscope_rig import Holograms, Leds, contrast_error
from phaseless import InputError, Status, load_result, priors, relative_error, simulate, solve
from phaseless.methods import AltMin
from phaseless.operators import FourierPtychography, Multiplane

unfinished = pytest.mark.filterwarnings("ignore::phaseless.ConvergenceWarning")


def solved(rig, y=None, **options):
    A = (FourierPtychography if isinstance(rig, Leds) else Multiplane)(*rig.stated)
    result = solve(A, rig.y if y is None else y, **options)
    return result, contrast_error(A.crop(result.x), rig.x)


def assert_good(rig, limit, **options):
    result, error = solved(rig, **options)
    relative = error * rig.x.std() / abs(rig.x).mean()
    assert result.converged and error < limit, (error, result)
    assert relative / 3 < result.error_estimate < 5 * relative + 0.01
    return result


def test_a_lens_a_board_and_the_gains_are_found_together(tmp_path):
    rig = Leds(48, offset=0.2, degrees=3, flaws=2.5, flicker=0.1)
    found = (result := assert_good(rig, 0.25)).calibration
    assert found["board_rotation"].after == pytest.approx(-3, abs=0.5)
    assert np.linalg.norm(found["aberrations"].after) == pytest.approx(2.5, rel=0.1)
    assert abs(np.median(result.operator.illumination - rig.sines, axis=0)).max() < 0.002
    assert np.median(abs(found["gains"].after / rig.gains - 1)) < 0.04
    assert result.x.shape == result.operator.input_shape == (96, 96)
    inner = np.hypot(*rig.sines.T) < 0.08
    assert relative_error(result.predicted[inner], rig.y[inner]) < 0.04
    result.save(tmp_path / "result.npz")
    assert load_result(tmp_path / "result.npz").calibration.keys() == found.keys()


def test_the_instrument_as_found_serves_the_next_solve():
    rig = Leds(flaws=1.5)
    first = assert_good(rig, 0.3)
    again = solve(first.operator, rig.y, refine=())
    assert again.converged and contrast_error(again.x, rig.x) < 0.3


def test_parameters_that_trade_with_x_do_no_harm():
    rig, names = Leds(flicker=0.05), ["pupil", "gains", "shifts", "illumination", "backgrounds"]
    assert solved(rig, refine=names)[1] < 1.1 * solved(rig, refine=())[1]


@unfinished
def test_outliers_priors_and_a_stop_keep_the_calibrated_picture(rng):
    rig = Leds(flaws=1)
    struck = rig.y + 1e5 * (rng.random(rig.y.shape) < 0.002)
    assert solved(rig, struck, noise="outliers")[1] < 0.2
    result, error = solved(rig, prior=priors.Bounds(0, 140), noise="poisson")
    assert error < 0.2 and abs(result.x).max() < 140.01
    result, error = solved(rig, max_iter=45)
    assert error < 0.3 and result.status is Status.MAX_ITER
    assert solved(Holograms(48, drift=1), prior=priors.Bounds(0, 80))[1] < 0.3


def test_noise_outside_a_given_pupil_is_no_light(rng):
    rig = Leds()
    A = FourierPtychography(*rig.stated)
    noisy = np.where(A.aperture, 1, 0.05 * rng.standard_normal(A.aperture.shape))
    x = simulate.signal(A.input_shape, rng=0)
    np.testing.assert_array_equal(FourierPtychography(*rig.stated, noisy) @ x, A @ x)


def test_the_bowl_of_a_near_led_is_no_part_of_x():
    wide = FourierPtychography(*Leds().stated).widened()
    squares = np.sum((np.indices(wide.input_shape) - (wide.input_shape[0] - 1) / 2) ** 2, axis=0)
    bowl = np.exp(1j * np.pi * squares * wide.pixel_size**2 / (0.5 * 2000))
    found, x = wide.with_beam_of(bowl).narrowed(bowl)
    assert found.beam_curvature == pytest.approx(1 / 2000, rel=0.03) and np.angle(x).std() < 0.03
    np.testing.assert_allclose(found @ x, wide @ bowl, atol=1e-5)
    assert wide.with_beam_of(bowl.conj()).beam_curvature is None  # that is a lens on the slide


def test_the_gradients_in_the_angles_match_differences(rng):
    A = FourierPtychography(*Leds().stated, defocus=20).widened()
    x = simulate.signal(A.input_shape, rng=0).reshape(1, -1)
    u, pullback = A.linearize(x, slice(0, A.shape[0]), ["illumination"])
    v, step = simulate.signal(u.shape, rng=1), 1e-8 * rng.standard_normal((49, 2))
    pullback(v.copy(), out := {"x": np.zeros_like(x), "illumination": np.zeros((49, 2))})
    change = A.replace(illumination=A.illumination + step).apply(x) - u
    assert np.sum(out["illumination"] * step) == pytest.approx(np.vdot(v, change).real, rel=1e-3)


def test_an_exact_instrument_stays_as_it_is(rng):
    A = FourierPtychography(*Leds().stated)
    x = 100 * np.exp((1j - 0.5) * simulate.photograph(A.input_shape))
    result = solve(A, rng.poisson(A.intensity(x)))
    assert result.operator is A and not result.calibration and result.error(x) < 0.03


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_four_holograms_in_any_unit(unit):
    rig = Holograms()
    shape, distances, *lengths = rig.stated
    rig.stated = shape, np.multiply(distances, unit), *np.multiply(lengths, unit)
    assert not assert_good(rig, 0.2, y=rig.y * unit**2).calibration


def test_distances_and_drift_are_found():
    rig = Holograms(stretch=[1.2, 1.23, 1.18, 1.2], drift=0.8)
    found = assert_good(rig, 0.25).operator
    np.testing.assert_allclose(found.distances, rig.distances, rtol=0.05)
    assert np.std(found.parameters["shifts"] - rig.shifts, axis=0).max() < 0.15


@unfinished
def test_two_holograms_say_that_they_needed_a_prior():
    result, error = solved(Holograms(distances=(90, 165)))
    assert error < 0.4 and "need a prior" in result.message


@unfinished
@pytest.mark.parametrize("astigmatism", [0, 4e-3])
def test_a_vortex_is_found_and_its_sense_is_open_unless_the_beam_shows_it(astigmatism, rng):
    A = Multiplane((48, 48), [0, 100, 220, 350], 0.5, 2)
    v, u = np.indices(A.input_shape) - 30.3
    x = 10 * (u - 1j * v) * np.exp(-(u**2 + v**2) / 80 + 1j * astigmatism * (u**2 - v**2))
    result = solve(A, rng.poisson(A.intensity(x)))
    if astigmatism:
        assert result.converged and result.error(x) < 0.06
    else:
        assert result.status is Status.AMBIGUOUS
        assert min(result.error(x), result.error(x.conj())) < 0.06


@unfinished
def test_frames_of_a_mirrored_board_or_camera_are_not_accepted():
    rig = Leds()
    assert not solved(rig, rig.y.reshape(7, 7, 32, 32)[::-1])[0].converged
    rig = Holograms()
    assert not solved(rig, np.array([*rig.y[:2], *rig.y[2:, ::-1]]))[0].converged


@unfinished
def test_epry_finds_a_pupil():
    true = FourierPtychography(*(stated := Leds().stated), defocus=15)
    x = np.exp((1j - 0.5) * simulate.photograph(true.input_shape))
    result = solve(
        A := FourierPtychography(*stated), y := true.intensity(x), method="epry", max_iter=40
    )
    assert result.error(x) < 0.05 and result.iterations == 40
    assert relative_error(result.operator.parameters["pupil"], true.parameters["pupil"]) < 0.1
    with pytest.raises(InputError, match="only the pupil"):
        solve(A, y, method="epry", refine="gains")


@unfinished
@pytest.mark.parametrize("method", [AltMin(), "raar"])
def test_projections_run_on_a_microscope(method):
    assert solved(Holograms(48), method=method, max_iter=100)[1] < 0.6
    A = FourierPtychography(*Leds(16).stated)
    x = np.exp((1j - 0.5) * simulate.photograph(A.input_shape))
    assert solve(A, A.intensity(x), method=method, max_iter=150).error(x) < 0.05
