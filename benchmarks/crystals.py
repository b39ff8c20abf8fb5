"""Grains of unknown outline from one pattern, beside the textbook's shrink-wrap.

That is 900 steps of error reduction and hybrid input-output. Errors allow for the twin and a shift.
For the measured crystal they are the difference between two runs, and the residual is given in
place of the estimate. `PHASELESS_PEERS` names a Python that has cohere-core.
"""

import os
import subprocess
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import fft, ndimage

from benchmarks import datasets
from benchmarks.crystal_rig import counted, grain
from benchmarks.files import place_experiment
from benchmarks.timing import show
from phaseless import relative_error, solve
from phaseless.experiment.assembly import Experiment
from phaseless.experiment.settings import read
from phaseless.operators import OversampledFourier
from phaseless.priors import Support

COLUMNS = ("pattern", "status", "error", "estimate", "time", "other's error", "other's time")


def rows(options):
    yield "64³, 5 · 10⁷ photons", partial(simulated, grain(64), 5e7)
    yield "64³, phase over 6 rad", partial(simulated, grain(64, strain=6, rng=1), 5e7)
    yield "48³, blurred by 0.6 pixels", partial(simulated, grain(48, rng=2), 5e7, 0.6)
    yield "48³, 10⁵ photons", partial(simulated, grain(48, rng=3), 1e5)
    yield "128², 10⁷ photons", partial(simulated, grain(128, 2, 3), 1e7)
    yield "48³, speckle of no object", hopeless
    if datasets.FOLDER.exists():
        yield "measured", partial(measured, textbooks)
        if python := None if options.no_peer else os.environ.get("PHASELESS_PEERS"):
            yield "measured, beside cohere", partial(measured, partial(cohere, python))


def timed(work, *arguments, **options):
    began = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - began


def textbook(y, rng=0):
    amplitudes = np.sqrt(fft.ifftshift(np.nan_to_num(y))).astype("f4")
    support = np.pad(np.ones(np.array(y.shape) // 2, bool), [(0, n - n // 2) for n in y.shape])
    x = (np.random.default_rng(rng).random(y.shape) * support).astype("c8")
    for step in range(900):
        field = fft.fftn(x, norm="ortho")
        projected = fft.ifftn(amplitudes / (abs(field) + 1e-9) * field, norm="ortho")
        reduces = step % 200 < 20 or step >= 800
        x = np.where(support, projected, 0 if reduces else x - 0.9 * projected)
        if step > 20 and step % 10 == 0:
            support = (
                smooth := ndimage.gaussian_filter(abs(projected), 1, mode="wrap")
            ) > 0.12 * smooth.max()
    return x


def error(z, x, shape):
    z, x = (fft.ifftn(fft.fftn(a / np.linalg.norm(a), shape)) for a in (z, x))
    return relative_error(OversampledFourier(shape, shape).nearest_twin(z, x), x.ravel())


def simulated(x, photons, blur=0):
    y, x = counted(x, photons, blur)
    result, took = timed(solve, OversampledFourier(y.shape), y, prior=Support())
    theirs, their_time = timed(textbook, y)
    figures = (f"{e:.3f}" for e in (error(result.x, x, y.shape), result.error_estimate))
    return (
        result.status.name,
        *figures,
        show(took),
        f"{error(theirs, x, y.shape):.3f}",
        show(their_time),
    )


def hopeless():
    rng = np.random.default_rng(0)
    y = rng.poisson(
        1e5
        * rng.exponential(size=(48,) * 3)
        / (9 + np.sum((np.indices((48,) * 3) - 24) ** 2, 0)) ** 1.5
    )
    result, took = timed(solve, OversampledFourier(y.shape), y, prior=Support())
    return (
        result.status.name,
        "",
        f"{result.error_estimate:.2f}",
        show(took),
        "",
        show(timed(textbook, y)[1]),
    )


def textbooks(y):
    pair, took = timed(lambda: [textbook(y, rng) for rng in (0, 1)])
    return pair, took / 2


def cohere(python, y):
    with tempfile.TemporaryDirectory() as folder:
        np.save(frames := Path(folder, "frames.npy"), y)
        command = (
            python,
            Path(__file__).with_name("peer_crystal.py"),
            frames,
            folder + "/x.npz",
            "2",
        )
        subprocess.run(command, check=True, capture_output=True)
        with np.load(folder + "/x.npz") as found:
            return found["x"], float(found["seconds"])


@cache
def two_runs():
    with tempfile.TemporaryDirectory() as folder:
        found = Experiment.of(read(place_experiment("bragg_crystal", Path(folder))))
    return found.y, *timed(
        lambda: [solve(found.A, found.y, rng=k, **found.options) for k in (0, 1)]
    )


def measured(other):
    """Both get the frames as the experiment file prepares them."""
    y, ours, took = two_runs()
    theirs, their_time = other(y)
    fitted, known = abs(fft.fftshift(fft.fftn(theirs[0]))), np.isfinite(y)
    cosine = np.vdot(fitted[known] / np.linalg.norm(fitted[known].astype(float)), np.sqrt(y[known]))
    residual = np.sqrt(1 - cosine**2 / y[known].sum())  # at the best scale
    return (
        *(ours[0].status.name, f"{error(ours[0].x, ours[1].x, y.shape):.3f}"),
        *(f"residual {ours[0].residual:.3f}", show(took / 2)),
        *(f"{error(*theirs, y.shape):.3f}, residual {residual:.3f}", show(their_time)),
    )
