"""Synthetic speech and music, and their spectrograms as librosa makes them. Needs only SciPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

RATE = 22050
_VOWELS = (730, 1090, 2440), (270, 2290, 3010), (300, 870, 2240), (530, 1840, 2480)  # formants


def _resonance(source, hertz, width):
    radius = np.exp(-np.pi * width / RATE)
    poles = [1, -2 * radius * np.cos(2 * np.pi * hertz / RATE), radius**2]
    return lfilter([sum(poles)], poles, source)


def speech(seconds, rng, hiss=1e-3):
    """Vowels on a gliding pitch, fricatives and pauses, over hiss of this share of the peak."""
    parts, length = [], round(seconds * RATE)
    while sum(map(len, parts)) < length:
        size, kind = round(rng.uniform(0.12, 0.35) * RATE), rng.random() * bool(parts)
        if kind < 0.65:
            pitch = np.linspace(*rng.uniform(100, 135) * rng.uniform(0.85, 1.15, 2), size)
            turns = 2 * np.pi * np.cumsum(pitch) / RATE
            part = sum(np.cos(k * turns) / k for k in range(1, 60))
            part += 0.05 * rng.standard_normal(size)  # breath
            for formant in _VOWELS[rng.integers(len(_VOWELS))]:
                part = _resonance(part, formant, 60 + formant / 30)
        else:
            part = _resonance(rng.standard_normal(size), rng.uniform(3500, 7000), 1500)
        loudness = 1 if kind < 0.65 else 0.2 if kind < 0.85 else 0
        parts.append(loudness * part / part.std() * np.hanning(size) ** 0.5)
    return _recorded(np.concatenate(parts)[:length], hiss, rng)


def music(seconds, rng, hiss=1e-3):
    """Struck strings, two at a time, and a drum."""
    x, time = np.zeros(round((seconds + 1.5) * RATE)), np.arange(round(1.5 * RATE)) / RATE
    for beat, start in enumerate(np.arange(0, seconds * RATE, RATE // 4, dtype=int)):
        sound = x[start : start + len(time)]
        for key in rng.choice([0, 2, 4, 7, 9], 2) + 12 * rng.integers(0, 3, 2):
            for k in range(1, 11):
                hertz = 130.8 * 2 ** (key / 12) * k * (1 + 2e-4 * k**2)
                decay = np.exp(-(4 + k) * time) * -np.expm1(-time / 0.004)
                sound += decay / k * np.sin(2 * np.pi * (hertz * time + rng.random()))
        sound += (beat % 2) * 0.4 * np.exp(-40 * time) * rng.standard_normal(len(time))
    return _recorded(x[: round(seconds * RATE)], hiss, rng)


def _recorded(x, hiss, rng):
    return x / abs(x).max() + hiss * rng.standard_normal(len(x))


def magnitudes(x, window, hop, pad_mode="constant"):
    """Return |STFT| as (frames, frequencies), of centred frames."""
    padded = np.pad(x, len(window) // 2, pad_mode)
    return abs(np.fft.rfft(sliding_window_view(padded, len(window))[::hop] * window))


def spectral_error(x, wanted, window, hop):
    """Return the spectral convergence, in dB."""
    miss = magnitudes(x, window, hop) - wanted
    return 20 * np.log10(np.linalg.norm(miss) / np.linalg.norm(wanted))


def through_mel(amplitudes, bands=80):
    """Return amplitudes that were summed into mel bands, and spread back by least squares."""
    mels = np.log1p(np.linspace(0, RATE / 2, amplitudes.shape[1]) / 700)
    centres = np.linspace(0, mels[-1], bands + 2)
    filters = np.maximum(1 - abs(mels[:, None] - centres[1:-1]) / centres[1], 0)
    return np.maximum(amplitudes @ filters @ np.linalg.pinv(filters), 0)
