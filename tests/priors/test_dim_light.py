"""Priors under the likelihood of the noise."""

import numpy as np
import pytest
import torch
from problems import assert_recovers, failed
from scipy.ndimage import gaussian_filter
from skimage.restoration import denoise_wavelet

from phaseless import InputError, Noise, Status, simulate, solve
from phaseless.likelihoods import Likelihood
from phaseless.operators import CodedDiffraction
from phaseless.priors import Denoiser, TotalVariation

PICTURE = simulate.photograph((48, 48))
PICTURE /= np.sqrt(np.mean(PICTURE**2))
A = CodedDiffraction.random(PICTURE.shape, 4, rng=0)
SMOOTH = {"prior": TotalVariation(), "domain": "nonnegative"}


def counted(photons, background=0, seed=1):
    x = PICTURE * photons**0.5
    spectra = np.fft.fft2(A.masks * x, norm="ortho")
    return np.random.default_rng(seed).poisson(abs(spectra) ** 2 + background), x


@pytest.mark.parametrize(("photons", "error"), [(2, 0.22), (20, 0.08)])
def test_a_denoiser_keeps_the_brightness_in_few_calls(photons, error):
    (y, x), calls = counted(photons), []

    def wavelets(picture, sigma):
        calls.append(sigma)
        return denoise_wavelet(picture, sigma, "db2", rescale_sigma=False)

    result = assert_recovers(A, y, x, error, prior=Denoiser(wavelets), domain="nonnegative")
    assert len(calls) <= 40 and result.x.mean() == pytest.approx(x.mean(), rel=0.02)
    assert 1 / 1.5 < result.error_estimate / result.error(x) < 1.5


def test_the_weight_is_about_the_best_in_any_units():
    y, x = counted(2)
    result = assert_recovers(A, y * 1e-12, x * 1e-6, 0.17, **SMOOTH)
    for weight in (0.05, 0.08, 0.13):
        stated = solve(A, y, prior=TotalVariation(weight), domain="nonnegative")
        assert result.error(x * 1e-6) < 1.03 * stated.error(x)


def test_a_background_and_outliers_are_found(rng):
    y, x = counted(20, background=20)
    wild = rng.random(y.shape) < 0.02
    result = assert_recovers(A, y + wild * rng.integers(200, 2000, y.shape), x, 0.11, **SMOOTH)
    assert result.noise.background == pytest.approx(20, rel=0.05)
    assert np.mean(result.used != ~wild) < 0.002 and not result.used[wild].any()


def test_outliers_are_left_out_where_there_is_no_spare_equation():
    one, x = CodedDiffraction(A.masks[:1]), 20 * PICTURE
    y = simulate.measure(one, x, gain=1, outliers=0.02, rng=0)
    assert assert_recovers(one, y, x, 0.06, **SMOOTH).noise.outliers > 30


def test_stated_noise_shows_that_a_noisy_picture_is_right(rng):
    x = PICTURE * 20**0.5
    y = A.intensity(x) + 18 * rng.standard_normal(A.output_shape)
    assert_recovers(A, y, x, 0.2, noise=Noise(gain=0, read_noise=18), **SMOOTH)


def test_dim_counts_of_something_else_are_not_accepted():
    failed(A, counted(2)[0][::-1], **SMOOTH)


def test_a_fit_that_is_stopped_says_so():
    result = failed(A, counted(20)[0], max_iter=5, **SMOOTH)
    assert result.status is Status.MAX_ITER and result.iterations == 5


def test_a_likelihood_of_the_users_own(rng):
    class Gamma(Likelihood):
        def deviance(self, y, mean):
            return 2 * (y / mean - 1 - np.log(y / mean))

    y = A.intensity(PICTURE) * rng.gamma(30, 1 / 30, A.output_shape)
    assert_recovers(A, y, PICTURE, 0.07, noise=Gamma(), **SMOOTH)


def blurring_network():
    network = torch.nn.Conv2d(1, 1, 3, padding=1, padding_mode="replicate", bias=False)
    taps = torch.tensor([1.0, 4, 1]) / 6
    network.weight.data = torch.outer(taps, taps)[None, None]
    return network


@pytest.mark.parametrize(
    ("f", "kind", "domain"),
    [
        (blurring_network(), np.asarray, "complex"),
        (lambda x: blurring_network()(x[None])[0], np.asarray, "real"),
        (lambda x: blurring_network().double()(x[None])[0], torch.asarray, "real"),
        (lambda x: gaussian_filter(x.astype(float), 0.6), torch.asarray, "real"),
    ],
)
def test_denoisers_on_tensors_and_on_arrays(f, kind, domain):
    y, x = counted(20)
    result = assert_recovers(A, kind(y), x, 0.11, prior=Denoiser(f), domain=domain)
    assert type(result.x) is type(kind(y))


def test_a_denoiser_gets_what_y_is_and_its_failure_is_named():
    y, kinds = torch.asarray(counted(20)[0]), []

    def broken(x):
        kinds.append(type(x))
        raise RuntimeError("no weights were loaded")

    with pytest.raises(InputError, match="no weights were loaded"):
        solve(A, y, prior=Denoiser(broken))
    assert kinds[0] is torch.Tensor
