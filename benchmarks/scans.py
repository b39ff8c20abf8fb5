"""Blind scans of 100 frames of 32 × 32, beside cdtools and Pty-Chi.

The peers are told the probe's main mode, the number of modes, the rotation and what to refine, and
the better of two settings counts. `PHASELESS_PEERS` names a Python that has both. Errors are
relative, in the lit area.
"""

import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.scan_rig import WAVELENGTH, N, Rig, error, focused, turned, two_modes
from benchmarks.timing import median_times, show
from phaseless import relative_error, solve
from phaseless.instruments.ptychography import with_modes
from phaseless.instruments.registration import registered
from phaseless.operators import Ptychography

COLUMNS = ("scan", "error", "estimate", "time", "cdtools", "Pty-Chi")
DEPTHS = [0, 60, 120]  # one and a half depths of field apart


def rows(options):
    python = None if options.no_peer else os.environ.get("PHASELESS_PEERS")
    row = partial(partial, blind, python)
    yield "defocused, 10⁶ photons a frame", row(Rig())
    yield "focused", row(Rig(lambda time: [focused(0)]))
    yield "weak object, 10⁷ photons", row(Rig(phase=0.05), photons=1e7)
    yield "3,000 photons", row(Rig(), photons=3e3)
    yield "positions 0.7 pixels off", row(Rig(jitter=0.7), shifts=True)
    yield "rotated by 35°", row(Rig(), degrees=35)
    yield "two modes", row(Rig(two_modes))
    yield "flicker and a background", row(Rig(), dirty=True)
    yield "three slices, each", row(Rig(slices=3, phase=0.3), photons=1e8)
    yield "the same, their product", partial(summed, DEPTHS)
    yield "the same, solved as one slice", partial(summed, None)
    yield "exact data", partial(exact, None)
    yield "exact data, two modes", partial(exact, two_modes)
    yield "exact data and probe: auto / refine=()", unrefined


def timed(A, y, **options):
    began = time.perf_counter()
    return solve(A, y, **options), show(time.perf_counter() - began)


def blind(python, rig, photons=1e6, degrees=0, shifts=False, dirty=False):
    flaws = {"gains": rig.rng.normal(1, 0.05, (100, 1, 1)), "glow": 30} if dirty else {}
    y, thick = rig.counts(photons, **flaws), rig.x.ndim == 3
    optics = {"wavelength": WAVELENGTH, "slices": DEPTHS} if thick else {}
    result, took = timed(Ptychography((N, N), rig.planned @ turned(-degrees), **optics), y)
    probes = np.array(rig.probes(0))
    told = {
        "y": y,
        "positions": rig.planned - rig.planned.min(axis=0),
        "probe": with_modes(probes[0], len(probes)) * y[0].sum() ** 0.5 / np.linalg.norm(probes[0]),
        "depths": DEPTHS if thick else [0],
        "wavelength": WAVELENGTH,
    } | {"shifts": shifts, "gains": dirty, "background": dirty}
    peers = [
        peer(python, name, told, rig) if python and (name == "ptychi" or not thick) else ""
        for name in ("cdtools", "ptychi")
    ]
    found = result.error(rig.x) if thick else error(result, rig.x)
    return f"{found:.3f}", f"{result.error_estimate:.3f}", took, *peers


def peer(python, name, told, rig):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(scan := Path(folder, "scan.npz"), **told)
        command = python, Path(__file__).with_name("peer_scans.py"), name, scan, folder + "/x.npz"
        subprocess.run(command, check=True, capture_output=True)
        with np.load(folder + "/x.npz") as found:
            errors = [_error(x, rig) for x in found["x"]]
            return f"{min(errors):.3f} in {show(found['seconds'][np.argmin(errors)])}"


def _error(x, rig):
    """Both peers pad x by eight pixels."""
    light = Ptychography((N, N), rig.planned, probe=rig.probes(0)[0]).light()
    lit, (height, width) = light > 0.2 * np.average(light, weights=light), light.shape
    x, truth = (
        a.reshape(-1, *a.shape[-2:]) for a in (x[..., 8 : 8 + height, 8 : 8 + width], rig.x)
    )
    laid = [registered(own, t, light * lit, True) for own, t in zip(x, truth, strict=True)]
    return relative_error(np.array(laid) * lit, truth * lit)


def summed(slices):
    rig = Rig(slices=3, phase=0.3)
    A = Ptychography((N, N), rig.planned, wavelength=WAVELENGTH, slices=slices)
    result, took = timed(A, rig.counts(1e8))
    rig.x = rig.x.prod(axis=0)
    return f"{_error(np.pad(A.projected(result.x), 8), rig):.3f}", "", took, "", ""


def exact(probes):
    rig = Rig(probes)
    result, took = timed(Ptychography((N, N), rig.planned), rig.clean, tol=1e-5)
    return f"{result.error(rig.x):.0e}", f"{result.error_estimate:.0e}", took, "", ""


def unrefined():
    rig = Rig()
    A = Ptychography((N, N), rig.planned, probe=N * focused())
    auto, none = median_times(*(partial(solve, A, rig.clean, refine=r) for r in ("auto", ())))
    return f"{solve(A, rig.clean).error(rig.x):.0e}", "", f"{auto / none:.2f} ×", "", ""
