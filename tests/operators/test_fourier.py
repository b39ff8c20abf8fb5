"""The plain Fourier modulus, the spectrogram and the metasurface."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import assert_recovers, failed
from scipy.signal import ShortTimeFFT, get_window

from phaseless import InputError, SamplingWarning, Status, cramer_rao, simulate, solve
from phaseless.instruments.half_spectrum import HalfSpectrum
from phaseless.operators import (
    Convolution,
    Metasurface,
    OversampledFourier,
    ShortTimeFourier,
    check_adjoint,
)
from phaseless.priors import Sparse, Support

HANN = get_window("hann", 32)
DISC = np.hypot(*np.mgrid[-16:17, -15:15]) < 11
ISOLATED = (0.1 + simulate.photograph(DISC.shape)) * DISC
HERTZ, SCENE = np.linspace(18e9, 26e9, 41), ([-0.02, 0, 0.02], [-0.02, 0, 0.02], [0.4, 0.45])


@given(st.lists(st.integers(2, 7), min_size=1, max_size=3), st.booleans())
def test_the_stated_transform_and_its_symmetries(shape, centered):
    A = OversampledFourier([2 * size + 1 for size in shape], shape, centered)
    x = simulate.signal(tuple(shape), rng=0)
    spectrum = np.fft.fftn(x, A.output_shape, range(x.ndim), "ortho")
    np.testing.assert_allclose(
        A @ x, np.fft.fftshift(spectrum) if centered else spectrum, atol=1e-12
    )
    np.testing.assert_allclose(A.conjugated(A.intensity(x)), A.intensity(x.conj()), atol=1e-12)
    assert any(np.allclose(twin, x) for twin in A.twins(np.flip(np.roll(x, 1, 0)).conj(), x))
    check_adjoint(A)


@pytest.mark.parametrize(
    "x",
    [
        simulate.photograph((31, 24)),
        simulate.signal((16, 19), rng=5),
        simulate.signal((8, 7, 9), "nonnegative", rng=5),
        ISOLATED,
    ],
    ids=["photograph", "complex", "3-D", "loose box"],
)
def test_an_object_from_its_modulus_alone(x):
    A = OversampledFourier([2 * size for size in x.shape])
    result = assert_recovers(A, A.intensity(x), x, 1e-8)
    assert result.status is Status.EXACT and result.x.dtype == x.dtype


@pytest.mark.parametrize("support", [Support(DISC), Support(), Support(np.ones_like(DISC), True)])
def test_a_support_and_a_beamstop(support):
    A = OversampledFourier((66, 61), DISC.shape)
    mask = np.hypot(*np.mgrid[-33:33, -30:31]) > 1.2
    result = assert_recovers(
        A, A.intensity(ISOLATED) * mask, ISOLATED, 1e-8, prior=support, mask=mask
    )
    assert np.allclose(result.aligned(ISOLATED), ISOLATED, atol=1e-7)


def test_a_noisy_pattern_gets_an_honest_error():
    A, x = OversampledFourier((66, 60)), 300 * ISOLATED
    y = simulate.measure(A, x, gain=1, rng=0)
    result = assert_recovers(A, y, x, 0.05, prior=Support(DISC), domain="nonnegative")
    assert result.error(x) < 3 * result.error_estimate and result.x.min() >= 0


def test_one_dimension_is_ambiguous_unless_x_is_sparse():
    A, x = OversampledFourier(64), simulate.signal(32, rng=0)
    assert "one dimension" in failed(A, A.intensity(x)).message
    x = np.zeros(32)
    x[[3, 4, 10, 22]] = 1, 2, 0.7, 1.5
    assert_recovers(A, A.intensity(x), x, 1e-8, prior=Sparse(4))


def test_a_pattern_of_no_object_is_not_accepted(rng):
    failed(OversampledFourier((20, 20)), rng.exponential(size=(20, 20)))


@pytest.mark.parametrize(("width", "hop", "n_fft"), [(32, 8, None), (21, 5, 26), (16, 3, 17)])
@pytest.mark.parametrize("mode", ["twosided", "onesided"])
def test_the_spectrogram_is_scipys(width, hop, n_fft, mode):
    window, x = get_window("hann", width), simulate.signal(101, "real", rng=0)
    A = ShortTimeFourier(101, window, hop, n_fft, onesided=mode == "onesided")
    theirs = ShortTimeFFT(window, hop, 1, fft_mode=mode, mfft=n_fft).spectrogram(x)
    np.testing.assert_allclose(A.intensity(x), theirs.T, atol=1e-10)
    np.testing.assert_allclose(A.column_energy(np.ones(1)), np.sum(abs(A.to_matrix()) ** 2, axis=0))
    check_adjoint(A)


@pytest.mark.parametrize("length", [75, 1501])
@pytest.mark.parametrize(
    ("kind", "onesided"), [("complex", False), ("real", False), ("real", True)]
)
def test_a_signal_from_its_spectrogram(length, kind, onesided):
    A, x = (
        ShortTimeFourier(length, HANN, 8, onesided=onesided),
        simulate.signal(length, kind, rng=3),
    )
    assert_recovers(A, A.intensity(x), x, 1e-5, tol=1e-6)


def test_a_metasurface_sums_single_scattering_from_its_aperture():
    places = np.array([[0, 0, 0], [0.1, 0, 0.0]])
    sent, heard = simulate.signal((2, 41, 2, 2), rng=0)
    A = Metasurface.from_apertures(HERTZ, SCENE, sent, places, heard)
    x = np.zeros((3, 3, 2))
    x[2, 0, 1] = 1
    r = np.linalg.norm(places - [0.02, -0.02, 0.45], axis=1)
    green = np.exp(-2j * np.pi * HERTZ[:, None] / 299_792_458 * r) / r
    np.testing.assert_allclose(A @ x, np.einsum("ftp,fp,frq,fq->ftr", sent, green, heard, green))


def test_a_metasurface_scene_is_exact_or_on_its_bound():
    A = Metasurface.random(HERTZ, SCENE, 0.5, rng=0)
    x = simulate.signal(A.input_shape, rng=1)
    noise = {"read_noise": 0.03 * np.sqrt(np.mean(A.intensity(x) ** 2))}
    assert_recovers(A, A.intensity(x), x)
    batch = np.broadcast_to(x, (40, *x.shape))
    errors = solve(A, simulate.measure(A, batch, **noise, rng=2)).error(batch)
    assert np.mean(errors**2) < 10**0.1 * cramer_rao(A, x, **noise).relative_error ** 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: OversampledFourier((12, 12), (10, 10)),
        lambda: ShortTimeFourier(200, HANN, 16),
        lambda: Convolution(simulate.signal((1, 9), rng=0)),
        lambda: Metasurface.random(HERTZ[:3], SCENE, 0.5),
        lambda: Metasurface.random(HERTZ, ([0, 1e-3], [0], [0.4]), 0.5),
    ],
)
def test_undersampling_is_pointed_out(make):
    with pytest.warns(SamplingWarning):
        make()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: OversampledFourier((8, 8), (9, 4)), "does not lie within"),
        (lambda: ShortTimeFourier(20, HANN, 8), "longer than"),
        (lambda: Metasurface(np.ones((5, 4))), "one antenna"),
        (lambda: Metasurface.random(HERTZ, ([-0.25], [-0.25], [0]), 0.5), "on the aperture"),
        (
            lambda: solve(OversampledFourier(8), np.ones(8), prior=Support(np.ones(8))),
            "object_shape",
        ),
    ],
)
def test_bad_geometry(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_a_batch_is_real_only_if_all_its_patterns_say_so():
    A, real = OversampledFourier((20, 20)), simulate.photograph((10, 10))
    x = np.stack([real, simulate.signal((10, 10), rng=5)])
    assert_recovers(A, A.intensity(x), x, 1e-6)


def test_two_starts_that_trip_in_one_place_are_no_agreement():
    rng = np.random.default_rng([7, 2])
    A, x = (
        ShortTimeFourier(4000, get_window("hann", 64), 16),
        simulate.signal(4000, rng.choice(["real", "complex"]), rng),
    )
    assert_recovers(A, A.intensity(x), x, 1e-5, tol=1e-6)


def test_a_longer_spectrogram_takes_hardly_more_steps():
    steps = []
    for length in (500, 4000):
        A, x = ShortTimeFourier(length, get_window("hann", 48), 6), simulate.signal(length, rng=1)
        steps.append(assert_recovers(A, A.intensity(x), x, 1e-5, tol=1e-5).iterations)
    assert steps[1] < 2 * steps[0]


@pytest.mark.parametrize("shape", [(9,), (8, 7), (7, 10), (4, 5, 6)])
@pytest.mark.parametrize("centered", [True, False])
def test_half_a_spectrum_stands_for_the_whole(shape, centered, rng):
    whole = OversampledFourier(shape, centered=centered)
    half = HalfSpectrum(shape, whole.input_shape, centered)
    x = rng.standard_normal((1, 1, whole.shape[1])) + 0j
    y, known = half.fold(abs(whole.apply(x)[0]) ** 2, np.ones((1, whole.shape[0])))
    assert known.all() and np.allclose(y, abs(half.apply(x)[0]) ** 2, atol=1e-5)
    back = half.apply_adjoint(half.apply(x)) * whole.shape[0] / half.shape[0]
    np.testing.assert_allclose(back, x, atol=1e-5)


def test_the_stripes_of_a_large_photograph_are_freed():
    A, x = OversampledFourier((256, 256)), simulate.photograph((128, 128))
    assert assert_recovers(A, A.intensity(x), x, 1e-5, tol=1e-5, rng=2).passes < 3000
