"""10 s at 22 kHz in single precision, Hann window of 2,048, hop 512, beside librosa's griffinlim.

Each cell has the misfit of the magnitudes and the time. librosa takes 100 iterations, and
`PHASELESS_PEERS` names a Python that has it. The error is that of the default's waveform.
"""

import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import get_window

from benchmarks.sounds import magnitudes, music, spectral_error, speech, through_mel
from benchmarks.timing import show
from phaseless import solve
from phaseless.operators import ShortTimeFourier

COLUMNS = ("sound", "librosa", "`griffin_lim`", "`max_iter=80`", "default", "status", "error")
WINDOW, HOP = get_window("hann", 2048), 512


def rows(options):
    python = None if options.no_peer else os.environ.get("PHASELESS_PEERS")
    row = partial(partial, inverted, python)
    yield "speech", row(speech)
    yield "music", row(music)
    yield "speech, through 80 mel bands", row(speech, through_mel)
    yield "speech, with 10% of noise on each bin", row(speech, noisy)
    yield "music, with a box erased", row(music, erased)


def noisy(amplitudes):
    return amplitudes * np.exp(0.1 * np.random.default_rng(0).standard_normal(amplitudes.shape))


def erased(amplitudes):
    amplitudes[100:200, 30:80] = 0
    return amplitudes


def inverted(python, sound, edit=np.asarray):
    x = sound(10, np.random.default_rng(2027))  # the paces were tuned on other seeds
    wanted = edit(magnitudes(x, WINDOW, HOP)).astype(np.float32)
    A = ShortTimeFourier(len(x), WINDOW, HOP, onesided=True, center=True)
    solve(A, wanted, amplitudes=True, max_iter=0)  # imports
    ends = [peer(python, wanted, len(x))] if python else []
    for options in ({"method": "griffin_lim"}, {"max_iter": 80}, {}):
        began = time.perf_counter()
        result = solve(A, wanted, amplitudes=True, **options)
        ends.append((result.x, time.perf_counter() - began))
    cells = [f"{spectral_error(z, wanted, WINDOW, HOP):.1f} dB in {show(took)}" for z, took in ends]
    return *[""] * (not python), *cells, result.status.name, f"{result.error(x):.2f}"


def peer(python, wanted, length):
    with tempfile.TemporaryDirectory() as folder:
        np.save(given := Path(folder, "magnitudes.npy"), wanted)
        script, answer = Path(__file__).with_name("peer_audio.py"), Path(folder, "x.npz")
        subprocess.run([python, script, given, str(length), answer], check=True)
        with np.load(answer) as found:
            return found["x"], float(found["seconds"])
