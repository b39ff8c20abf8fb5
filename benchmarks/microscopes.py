"""Fourier ptychography beside PtyLab, and holograms beside Gerchberg–Saxton.

The contrast error is 1 for a blank picture. PtyLab fits its pupil, and the better of two engines,
with and without its calibration of the LEDs, counts at the pass where it is closest to the truth.
`PHASELESS_PEERS` names a Python that has it.
"""

import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.microscope_rig import Holograms, Leds, contrast_error
from benchmarks.timing import show
from phaseless import solve
from phaseless.operators import FourierPtychography, Multiplane

COLUMNS = ("frames", "contrast error", "status", "time", "the other")


def rows(options):
    python = None if options.no_peer else os.environ.get("PHASELESS_PEERS")
    for label, flaws in {
        "LEDs as stated": {},
        "LEDs, a lens with 1 rad rms": {"flaws": 1},
        "LEDs, a lens with 3 rad rms": {"flaws": 3},
        "LEDs a fifth of a pitch and 2° off": {"offset": 0.2, "degrees": 2},
        "LEDs that flicker, 500 photons": {"flicker": 0.1, "photons": 500},
    }.items():
        yield label, partial(leds, python, flaws)
    for label, flaws in {
        "four holograms": {},
        "four holograms of 1024²": {"n": 1024},
        "four holograms, 5% further and adrift": {"stretch": 1.05, "drift": 1},
        "two holograms": {"distances": (90, 165)},
    }.items():
        yield label, partial(holograms, {"n": 256} | flaws)


def timed(A, rig, **options):
    began = time.perf_counter()
    result = solve(A, rig.y, **options)
    took = show(time.perf_counter() - began)
    return f"{contrast_error(A.crop(result.x), rig.x):.3f}", result.status.name, took


def holograms(flaws):
    A = Multiplane(*(rig := Holograms(**flaws)).stated)
    return *timed(A, rig), timed(A, rig, method="alt_min", max_iter=100)[0]


def leds(python, flaws):
    rig = Leds(64, **flaws)
    return *timed(FourierPtychography(*rig.stated), rig), ptylab(python, rig) if python else ""


def ptylab(python, rig):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(told := Path(folder, "told.npz"), rig.y, *rig.stated[1:])
        command = python, Path(__file__).with_name("peer_ptylab.py"), told, folder + "/x.npz"
        subprocess.run(command, check=True, capture_output=True)
        with np.load(folder + "/x.npz") as found:
            errors = [contrast_error(x, rig.x) for x in found["x"]]
            return f"{min(errors):.3f} in {show(found['seconds'][np.argmin(errors)])}"
