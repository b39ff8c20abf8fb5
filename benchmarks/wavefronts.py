"""Wavefronts from frames of a star, beside solvephase and pyotf.

Errors are in nm at 600 nm, over Noll's terms 4 to 21. No flaw is stated to anyone, but the peers
are told the background or the noise, the number of terms and whether the star wanders, and the
best of two to four settings counts. In brackets is how much sooner we reach that error.
`PHASELESS_PEERS` names a Python that has both.
"""

import os
import subprocess
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.star_rig import TERMS, WAVELENGTH, Star
from benchmarks.timing import show
from phaseless import solve
from phaseless.instruments.zernike import zernikes

COLUMNS = ("star", "error", "error bar", "time", "solvephase", "pyotf")
FIVE = Star(rms=0.3, planes=(-3, -1.5, 0, 1.5, 3), size=96)
CASES = {
    "0.1 waves, three frames of 64²": Star(rms=0.1),
    "0.3 waves, five frames of 96²": FIVE,
    "a whole wave": replace(FIVE, rms=1),
    "two frames": Star(planes=(0, 1.5)),
    "3,000 photons a frame": Star(photons=3e3, background=2),
    "wander, flicker and a 5% band": Star(wander=1, flicker=0.05, bandwidth=0.05),
    "an obscuration and spiders": Star(obscuration=0.3, spiders=0.04),
    "a rough wavefront": Star(roughness=0.06),
    "a bead at NA 1.3, distances 8% off": Star(
        na=1.3, index=1.515, polarised=True, blur=1, stretch=1.08, sampling=2.6
    ),
}
_AS_GOOD = 1.1  # a quicker setting of a peer counts if its error is within this of its best


def rows(options):
    python = None if options.no_peer else os.environ.get("PHASELESS_PEERS")
    solve(Star(size=32).operator(), Star(size=32).frames)  # to import
    for label, star in CASES.items():
        yield label, partial(row, python, star)


def row(python, star):
    A, y, steps = star.operator(), star.frames, []
    began = time.perf_counter()
    result = solve(A, y, callback=lambda step: steps.append((time.perf_counter() - began, step)))
    took, found = time.perf_counter() - began, result.operator
    errors = [(when, error(star, A.zernikes(step.x, TERMS))) for when, step in steps]
    peers = [peer(python, name, star, errors) if python else "" for name in ("solvephase", "pyotf")]
    bar = 1e9 * np.linalg.norm(found.zernike_errors(result.x, TERMS)[3:])
    return f"{error(star, found.zernikes(result.x, TERMS)):.2f}", f"{bar:.2f}", show(took), *peers


def error(star, terms):
    return 1e9 * np.linalg.norm((terms - star.zernikes)[3:])


def peer(python, name, star, ours):
    names = "distances", "pixel_size", "na", "index", "background"
    told = {key: getattr(star, key) for key in names}
    told |= {"y": star.frames, "wavelength": WAVELENGTH}
    with tempfile.TemporaryDirectory() as folder:
        stack, out = Path(folder, "stack.npz"), Path(folder, "out.npz")
        np.savez(stack, **told, wanders=star.wander, rough=star.roughness, strong=star.rms > 0.5)
        script = Path(__file__).with_name("peer_wavefronts.py")
        subprocess.run([python, script, name, stack, out], check=True, capture_output=True)
        with np.load(out) as found:
            across, wavefronts, seconds = (found[k] for k in ("across", "wavefronts", "seconds"))
    v, u = np.meshgrid(across, across, indexing="ij")
    lit = (np.hypot(v, u) < 0.99) & (np.hypot(v, u) > star.obscuration)
    fit = np.linalg.pinv(zernikes(TERMS, v[lit], u[lit]).T)
    errors = np.array([error(star, fit @ wavefront[lit]) for wavefront in wavefronts])
    took = seconds[errors <= _AS_GOOD * errors.min()].min()
    sooner = [took / when for when, own in ours if own <= _AS_GOOD * errors.min()]
    return f"{errors.min():.2f} in {show(took)} ({f'{sooner[0]:.1f} ×' if sooner else 'never'})"
