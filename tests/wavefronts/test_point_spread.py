"""The forward model of `PointSpread`, and what it reads off a pupil."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from benchmarks.star_rig import WAVELENGTH, Star
from phaseless import InputError, relative_error
from phaseless.instruments import pupil
from phaseless.operators import PointSpread, check_adjoint

OPTICS = {"shape": (20, 24), "distances": [-2, 3], "wavelength": 0.5, "pixel_size": 0.2, "na": 0.6}


def pupil_of(A, terms):
    phase = np.tensordot(terms, pupil.terms(len(terms), A.input_shape[0]), 1)
    return np.exp(2j * np.pi * phase / A.wavelength)


@pytest.mark.parametrize(
    "optics",
    [
        {"sampling": 2.2},
        {"sampling": 0.8},
        {"na": 1.3, "index": 1.5, "blur": 1.0, "sampling": 3},
        {"bandwidth": 0.1},
        {"obscuration": 0.3, "spiders": 0.06},
    ],
    ids=str,
)
def test_frames_are_those_of_a_direct_sum(optics):
    star = Star(size=25, **optics)
    stated = {"bandwidth": star.bandwidth, "blur": star.blur * star.pixel_size}
    A = star.operator(aperture=star.aperture, **stated)
    x = pupil_of(A, star.zernikes) * np.sqrt(star.photons / star.aperture.mean()) / A.input_shape[0]
    assert relative_error(A.intensity(x)[:, 3:-3, 3:-3], star.clean[:, 3:-3, 3:-3]) < 0.02


def test_the_linear_map_has_the_same_frames_and_an_adjoint():
    A = PointSpread(**OPTICS, blur=0.05).replace(shifts=[[1.5, 0], [0, -2]], gains=[1, 2])
    x = pupil_of(A, [0, 0.1, 0, 0, 0.05, 0, 0.03])
    assert relative_error(np.sum(abs(A @ x) ** 2, axis=0), A.intensity(x)) < 1e-3
    check_adjoint(A)


def test_a_positive_tilt_moves_the_star_to_higher_pixels():
    A = PointSpread(**OPTICS | {"distances": [0]})
    tilt = 0.2 * 0.6 / 2  # for one pixel
    frame = A.intensity(pupil_of(A, [0, 3 * tilt, -2 * tilt]))[0]
    assert np.unravel_index(frame.argmax(), frame.shape) == (10 - 2, 12 + 3)


def test_the_pullback_and_the_tangents_are_the_derivatives():
    A, rng = PointSpread(**OPTICS, bandwidth=0.1), np.random.default_rng(0)
    amplitude, phase, way = 1 + 0.2 * rng.standard_normal((3, 32, 32))
    camera, v = A.camera(32), rng.standard_normal(A.output_shape).astype("f4")
    image, tangents = A.image(amplitude, phase, camera), np.zeros((2, 2, 20, 24), "f4")
    image.add_tangents(way[None].astype("f4"), way[None].astype("f4"), tangents)
    changes = (lambda t: (amplitude, phase + t * way), lambda t: (amplitude * (1 + t * way), phase))
    for kind, (change, factor) in enumerate(zip(changes, (1, image.amplitude), strict=True)):
        ahead, behind = (A.image(*change(t), camera).frames for t in (0.01, -0.01))
        assert_allclose(tangents[:, kind], (ahead - behind) / 0.02, atol=1e-3 * ahead.max())
        pulled = np.sum(image.pullback(v)[kind] * factor * way)
        assert pulled == pytest.approx(np.vdot(v, tangents[:, kind]), rel=1e-2)


@settings(max_examples=6, deadline=None)
@given(st.integers(0, 1000), st.floats(0, 1.5), st.floats(-3, 3))
def test_zernike_terms_come_back_across_spiders_at_any_global_phase(seed, waves, piston):
    star = Star(rms=waves, seed=seed, obscuration=0.3, spiders=0.08)
    A = star.operator(aperture=star.aperture)
    x = pupil_of(A, star.zernikes) * np.exp(1j * piston)
    assert_allclose(A.zernikes(x, 21)[1:], star.zernikes[1:], atol=1e-5 * WAVELENGTH)


def test_rms_and_strehl_ratio_leave_tilt_out():
    A = PointSpread(**OPTICS)
    x = pupil_of(A, [0, 0.33, -0.1, 0, 0.012, 0, 0.016])
    assert A.rms(x) == pytest.approx(0.02, rel=0.01)
    assert A.strehl(x) == pytest.approx(np.exp(-((2 * np.pi * 0.04) ** 2)), abs=2e-3)
    assert A.wavefront([x, x]).shape == (2, *A.input_shape) and A.rms([x, x]).shape == (2,)


def test_a_diversity_may_be_maps_or_terms():
    terms = np.array([[0, 0, 0, 0, 0.1, 0], [0, 0, 0, 0, 0, -0.1]])
    maps = np.tensordot(terms, pupil.terms(6, 90), 1)
    one, other = (PointSpread(**OPTICS, diversity=known) for known in (terms, maps))
    flat = np.ones(one.input_shape)
    assert relative_error(one.intensity(flat), other.intensity(flat)) < 0.01


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"na": 1.2}, "immersion"),
        ({"pixel_size": 200}, "unit of the wavelength"),
        ({"bandwidth": 30}, "share of the wavelength"),
        ({"blur": -1}, "0 or more"),
        ({"aperture": np.zeros((8, 8))}, "no light"),
        ({"aperture": 1j * np.ones((8, 8))}, "diversity"),
        ({"diversity": np.zeros((3, 6))}, "diversity must be"),
        ({"distances": [0, np.nan]}, "distances must be finite"),
    ],
)
def test_bad_optics_are_named(change, cause):
    with pytest.raises(InputError, match=cause):
        PointSpread(**OPTICS | change)


def test_readings_check_their_arguments():
    A = PointSpread(**OPTICS)
    flat = np.ones(A.input_shape)
    for call, cause in [
        (lambda: A.wavefront(flat[:5]), "shape"),
        (lambda: A.zernikes(flat, 0), "count"),
        (lambda: A.zernike_errors(flat), "result.operator"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
