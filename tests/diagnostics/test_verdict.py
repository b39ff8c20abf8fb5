"""A solve that failed never says otherwise, and says why."""

import warnings

import numpy as np
import pytest
from problems import failed, gaussian
from scipy.linalg import block_diag

from phaseless import Noise, Status, simulate, solve
from phaseless.operators import CodedDiffraction


def test_no_false_accepts_from_scarce_to_ample_measurements():
    accepted = 0
    for seed in range(120):
        rng = np.random.default_rng(seed)
        A, x, _ = gaussian(("real", "complex")[seed % 2], rng.integers(24, 130), 24, seed=seed)
        with warnings.catch_warnings(action="ignore"):
            result = solve(A, simulate.measure(A, x, gain=0.02 * (seed % 3), rng=rng))
        if result.converged:
            accepted += 1
            assert result.error(x) <= min(max(1e-4, 3 * result.error_estimate), 0.7), seed
    assert accepted > 90


@pytest.mark.parametrize("method", ["auto", "twf", "wf"])
@pytest.mark.parametrize("m", [1, 20, 40])
def test_too_few_measurements(domain, m, method):
    A, _, y = gaussian(domain, m=m)
    assert "too few measurements" in failed(A, y, method=method).message


@pytest.mark.parametrize("m", [400, 8000])
def test_data_that_do_not_belong_to_the_matrix(domain, m, rng):
    A, _, y = gaussian(domain, m=m)
    assert failed(A, rng.permutation(y)).status is Status.STALLED
    assert failed(A, 100 + rng.standard_normal(m)).status is Status.STALLED


AMBIGUOUS = {
    "repeated column": lambda A: np.column_stack([A[:, :-1], A[:, 0]]),
    "repeated rows": lambda A: np.tile(A[:60], (7, 1)),
    "unlinked blocks": lambda A: block_diag(A[:200, :20], A[200:, 20:]),
    "Fourier transform": lambda A: np.fft.fft(np.eye(100))[:, :10],
    "real but for row phases": lambda A: A.real * np.exp(1j * np.arange(len(A)))[:, None],
}


@pytest.mark.parametrize("structure", AMBIGUOUS)
def test_an_exact_fit_that_does_not_determine_x(structure):
    A = AMBIGUOUS[structure](gaussian()[0])
    result = failed(A, abs(A @ simulate.signal(A.shape[1], rng=7)) ** 2)
    assert result.status is Status.AMBIGUOUS and result.error_estimate > 0.01


def test_amplitudes_and_intensities_mixed_up(domain, rng):
    A, x, y = gaussian(domain)
    for values in (y, simulate.measure(A, x, gain=0.1, rng=rng)):
        assert "pass amplitudes=True" in failed(A, np.sqrt(values)).message
        assert "leave amplitudes=True out" in failed(A, values, amplitudes=True).message


def test_reordered_rows():
    A, _, y = gaussian(batch=(12,))
    assert "reverse order" in failed(A, y[::-1]).message
    assert "lags one row" in failed(A, np.roll(y, 1, axis=0)).message


@pytest.mark.parametrize("centered", [False, True])
def test_conjugated_masks_and_transposed_frames(centered, rng):
    masks = simulate.signal((8, 12, 12), rng=rng)
    y = abs(CodedDiffraction(masks, centered) @ simulate.signal((12, 12), rng=rng)) ** 2
    assert "masks.conj()" in failed(CodedDiffraction(masks.conj(), centered), y).message
    assert "transposed" in failed(CodedDiffraction(masks, centered), y.mT).message


def test_a_misfit_above_the_stated_noise_widens_the_estimate(rng):
    A, x, _ = gaussian()
    y = simulate.measure(A + 0.1 * simulate.matrix(400, 40, rng=rng), 30 * x, gain=1, rng=rng)
    stated = solve(A, y, noise=Noise(gain=1, read_noise=0))
    assert "model is off" in stated.message
    assert stated.error_estimate > max(stated.error(30 * x), stated.residual)


@pytest.mark.parametrize("kind", ["sign", "phase"])
def test_a_constant_y_does_not_say_which_entry_is_lit(kind):
    assert failed(simulate.matrix(400, 40, kind, rng=0), np.ones(400)).error_estimate >= 0.1


@pytest.mark.parametrize("hop", [4, 8])
def test_the_close_fitting_local_minima_of_a_spectrogram_are_not_accepted(hop):
    piece = np.fft.fft(np.diag(np.hamming(32)), axis=0)
    A = np.vstack([np.pad(piece, ((0, 0), (at, 224 - at))) for at in range(0, 225, hop)])
    x = simulate.signal((256, 6), rng=0)
    with warnings.catch_warnings(action="ignore"):
        result = solve(A, abs(A @ x) ** 2)
    assert (result.error(x) > 0.01).any()
    assert (result.error(x)[result.converged] < 1e-4).all()


def test_noisy_fits_through_a_sparse_matrix_are_confirmed(domain, rng):
    A, x, _ = gaussian(domain, m=800, n=80, batch=(10,))
    A *= rng.random(A.shape) < 0.15
    result = solve(A, simulate.measure(A, x, gain=0.05, rng=rng))
    assert result.converged.all() and result.error(x).max() < 0.05


def test_a_local_minimum_does_not_pass_by_disowning_what_it_misses():
    A, x = simulate.matrix(750, 300, "real", rng=0), simulate.signal((300, 60), "real", rng=77)
    with warnings.catch_warnings(action="ignore"):
        result = solve(A, (A @ x) ** 2, tol=1e-5, init="optimal")
    assert result.converged.mean() > 0.9 and result.error(x)[result.converged].max() < 1e-4


@pytest.mark.parametrize(("tilt", "gain"), [(0.01, 0), (0.03, 0), (0.03, 1e-3)])
def test_the_error_of_a_nearly_real_x_behind_patterns_is_not_played_down(tilt, gain):
    A, x = simulate.matrix(512, 64, "binary", rng=1), simulate.signal((64, 20), rng=51)
    x = x.real + 1j * tilt * x.imag
    result = solve(A, simulate.measure(A, x, gain=gain, rng=0), tol=1e-5, domain="complex")
    assert (result.error(x) < 3.5 * result.error_estimate).all()
