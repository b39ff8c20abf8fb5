"""Sound from its spectrogram. The magnitudes come from NumPy or PyTorch, not from the operator."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import assert_recovers, failed
from scipy.signal import get_window

from benchmarks.sounds import RATE, magnitudes, music, spectral_error, speech, through_mel
from phaseless import InputError, Status, load_result, solve
from phaseless.methods import GriffinLim
from phaseless.operators import ShortTimeFourier, check_adjoint

pytestmark = pytest.mark.filterwarnings("ignore::phaseless.SamplingWarning")


def voice(length, seed=0):
    rng = np.random.default_rng(seed)
    turns = np.cumsum(0.12 + 0.02 * np.sin(np.arange(length) / 900))
    harmonics = sum(np.cos(k * turns + rng.uniform(0, 7)) / k for k in range(1, 15))
    return harmonics + 0.1 * rng.standard_normal(length)


def recorded(x, width, pad_mode="constant"):
    """Return the operator and the magnitudes, under a Hann window with a hop of a quarter."""
    window, hop = get_window("hann", width), width // 4
    A = ShortTimeFourier(len(x), window, hop, onesided=True, center=True, pad_mode=pad_mode)
    return A, magnitudes(x, window, hop, pad_mode)


def decibels(A, x, wanted):
    return spectral_error(x, wanted, A.window, A.hop)


@given(
    st.integers(40, 60),
    st.integers(9, 20),
    st.integers(0, 5),
    st.integers(2, 4),
    st.sampled_from(["constant", "reflect", "replicate", "circular"]),
)
def test_centred_frames_are_pytorchs(length, width, more, hop, pad_mode):
    torch = pytest.importorskip("torch")
    window, x, n_fft = get_window("hamming", width), voice(length), width + more
    A = ShortTimeFourier(length, window, hop, n_fft, True, center=True, pad_mode=pad_mode)
    given = torch.tensor(x), n_fft, hop, width, torch.tensor(window)
    theirs = torch.stft(*given, pad_mode=pad_mode, return_complex=True).abs().numpy()
    np.testing.assert_allclose(abs(A @ x), theirs.T, atol=1e-10)
    check_adjoint(A)
    transform = A.transform(real=True)
    np.testing.assert_allclose(transform.inverse(transform.forward(x)), x, atol=1e-10)


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((33, 26), {"center": True}, "Transpose y"),
        ((26, 33), {}, "center=True"),
        ((33, 26), {}, "Transpose y.*center=True"),
        ((28, 33), {"center": True}, "center=False"),
        ((26, 64), {"center": True}, "onesided=False"),
        ((26, 12), {"center": True}, "mel"),
        ((40, 33), {"center": True}, "624 samples"),
    ],
)
def test_a_wrong_shape_is_explained(shape, options, cause):
    A = ShortTimeFourier(400, get_window("hann", 64), 16, onesided=True, **options)
    with pytest.raises(InputError, match=cause):
        solve(A, np.ones(shape))


def test_unknown_padding_and_other_operators_are_refused():
    with pytest.raises(InputError, match="reflect"):
        ShortTimeFourier(400, np.ones(64), 16, pad_mode="mirror")
    with pytest.raises(InputError, match="ShortTimeFourier"):
        solve(np.eye(4), np.ones(4), method="griffin_lim")


@pytest.mark.parametrize(("pad_mode", "unit"), [("constant", 1e-12), ("reflect", 1e12)])
def test_centred_frames_are_inverted_in_any_unit(pad_mode, unit):
    A, wanted = recorded(x := unit * voice(700), 64, pad_mode)
    assert_recovers(A, wanted, x, 1e-9, amplitudes=True)


def test_a_long_window_is_inverted_exactly():
    A, wanted = recorded(x := voice(4000), 1024)
    assert_recovers(A, wanted.astype(np.float32), x, 1e-4, amplitudes=True)


@pytest.mark.parametrize("sound", [speech, music])
def test_a_few_steps_beat_griffin_and_lim(sound):
    A, wanted = recorded(sound(1.5, np.random.default_rng(11)), 2048)
    given = wanted.astype(np.float32)
    start, quick, textbook = (
        decibels(A, failed(A, given, amplitudes=True, **options).x, wanted)
        for options in ({"max_iter": 0}, {"max_iter": 80}, {"method": "griffin_lim"})
    )
    assert start < -20 and quick < textbook - 8


def test_griffin_lim_is_the_published_iteration(rng):
    A, wanted = recorded(x := voice(600), 64)
    transform, start = A.transform(real=True), rng.standard_normal((2, 600))
    ahead = spectra = transform.forward(start[1])
    for _ in range(5):
        z = transform.inverse(wanted * ahead / abs(ahead))
        spectra, earlier = transform.forward(z), spectra
        ahead = spectra + 0.9 * (spectra - earlier)
    options = {"method": GriffinLim(0.9), "amplitudes": True, "max_iter": 5}
    batch = failed(A, np.stack([2 * wanted, wanted]), init=start, **options)
    np.testing.assert_allclose(batch.x[1], z, atol=1e-5 * abs(x).max())


def test_a_spectrogram_of_no_signal_ends_soon_and_says_so(tmp_path):
    A, true = recorded(speech(1, np.random.default_rng(3)), 2048)
    result = failed(A, wanted := through_mel(true), amplitudes=True)
    level = decibels(A, result.x, wanted)
    textbook = failed(A, wanted, amplitudes=True, method="griffin_lim")
    assert result.status is Status.STALLED and f"{level:.0f} dB" in result.message
    assert result.passes < 2500 and level < decibels(A, textbook.x, wanted)
    result.save(tmp_path / "sound.npz")
    assert load_result(tmp_path / "sound.npz").message == result.message


def test_a_lone_tone_has_no_phase():
    A, wanted = recorded(np.hanning(4000) ** 2 * np.sin(0.9 * np.arange(4000)), 1024)
    result = failed(A, wanted.astype(np.float32), amplitudes=True)
    assert result.status is Status.AMBIGUOUS and decibels(A, result.x, wanted) < -100


def test_both_sides_of_a_pause_are_found_but_for_their_signs():
    x = voice(1200) * (abs(np.arange(1200) - 600) > 150)
    A, wanted = recorded(x, 64)
    result = failed(A, wanted, amplitudes=True)
    assert result.status is Status.AMBIGUOUS and "pause" in result.message
    np.testing.assert_allclose(abs(result.x), abs(x), atol=0.01)


def test_the_error_estimate_covers_noise(rng):
    A, wanted = recorded(x := voice(700), 64)
    result = solve(A, abs(wanted + 0.02 * rng.standard_normal(wanted.shape)), amplitudes=True)
    assert result.error(x) < 0.02 and 1 / 4 < result.error_estimate / result.error(x) < 4


def test_masked_bins_are_filled_in(rng):
    A, wanted = recorded(x := voice(700), 64)
    mask = rng.random(wanted.shape) > 0.1
    assert_recovers(A, wanted * mask, x, 1e-8, amplitudes=True, mask=mask)


def test_a_guess_is_used_and_a_callback_stops(rng):
    A, wanted = recorded(x := voice(RATE // 2), 1024)
    guess = x + 0.01 * rng.standard_normal(len(x))
    assert assert_recovers(A, wanted, x, 1e-5, amplitudes=True, init=guess, tol=1e-6).passes < 2000
    seen = []
    result = failed(A, wanted, amplitudes=True, callback=lambda s: seen.append(s.x) or seen[49:])
    assert result.status is Status.MAX_ITER and result.iterations == 50
    np.testing.assert_allclose(abs(seen[-1]), abs(result.x), atol=1e-6)
