"""Everything, at a hundredth of a usual size, that size, and ten times it; to an error of 1e-5.

In brackets is the gap: the time over that of as many bare passes as the solve made. A bare pass is
two BLAS or sparse products, or a `scipy.fft` pair on the frames, in single precision on all cores.
Noisy data have a thousand photons an entry. Growth is that of the time and of the peak memory, from
the usual size to ten times it, over that of a bare pass and of the data.
"""

import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.sparse

from benchmarks import peers
from benchmarks.timing import median_times, seconds, show
from benchmarks.workloads import WORK, masks, matrix, side
from phaseless import InputError, Operator, SamplingWarning, operators, simulate, solve
from phaseless.estimators import MixedLinearRegression, QuadraticNetwork

COLUMNS = (
    "work, at its usual size",
    "small",
    "usual",
    "noisy",
    "ten times",
    "growth: time, memory",
    "solvephase, DeepInverse / ours: usual; noisy",
)


def rows(options):
    warnings.simplefilter("ignore", SamplingWarning)
    for name, make in WORK.items():
        yield name, partial(row, make, options.no_peer)
    yield "mixture, 5,000 × 151", partial(estimator, MixedLinearRegression(), 1)
    yield "network of 4 units, 5,000 × 151", partial(estimator, QuadraticNetwork(4), 4)
    yield "the command, real 8,009 × 1,001", partial(command, partial(matrix, kind="real", n=1000))
    yield (
        "the command, 13 systems, complex 5,609 × 701",
        partial(command, partial(matrix, batch=(13,))),
    )
    yield "the command, 7 masks, 251 × 191", partial(command, masks)


def bare_pass(A, x):
    if isinstance(A, operators.Dense):
        A, x = A.matrix, x.ravel()
    if isinstance(A, operators.MatrixStack):
        B, X = A.matrices.astype(np.complex64), x.T.astype(np.complex64)
        return lambda: np.vecmat(np.matvec(B, X), B)
    if isinstance(A, Operator):
        frames = np.ones(A.output_shape, np.complex64)
        axes = tuple(range(-len(getattr(A, "parts", [A])[0].input_shape), 0))
        return lambda: scipy.fft.ifftn(
            scipy.fft.fftn(frames, axes=axes, workers=-1), axes=axes, workers=-1
        )
    B = A.astype(np.complex64 if A.dtype.kind == "c" else np.float32)
    X = (
        x.astype(B.dtype)
        if B.dtype.kind == x.dtype.kind
        else np.column_stack([x.real, x.imag]).astype(B.dtype)
    )
    transposed = B.T
    return lambda: transposed @ (B @ X)


def data(make, scale, noisy=False):
    A, x, options = make(scale)
    y = simulate.measure(A, x)
    y = y.sum(axis=-1) if "rank" in options else y
    if noisy:
        x, y = x * np.sqrt(1000 / y.mean()), np.random.default_rng(32).poisson(y * 1000 / y.mean())
    return A, x, y, options


class Run:
    def __init__(self, A, x, y, options):
        work = partial(solve, A, y, **{"tol": 1e-5} | options)
        tracemalloc.start()
        try:
            result = work()
            self.peak = tracemalloc.get_traced_memory()[1] / (y.size + getattr(A, "size", 0))
        finally:
            tracemalloc.stop()
        first = seconds(work)
        self.took = np.median([first, *(seconds(work) for _ in range(min(int(1 / first), 8)))])
        (self.bare,) = median_times(bare_pass(A, x))
        self.passes, self.error = np.mean(result.passes), np.max(result.error(x))
        self.note = "" if np.all(result.converged) else f", not converged at {self.error:.0e}"

    def __str__(self):
        gap = self.took / self.bare / self.passes
        return f"{show(self.took)} ({gap:.1f} × {self.passes:.0f}{self.note})"


def row(make, no_peer):
    runs = []
    for case in (0.01,), (1,), (1, True), (10,):
        try:
            runs.append(Run(*data(make, *case)))
        except InputError:
            runs.append("refused")
    usual, noisy, large = runs[1:]
    if "refused" in runs:
        return *map(str, runs), "", ""
    growth = (
        f"{large.took / usual.took / (large.bare / usual.bare):.1f}, {large.peak / usual.peak:.1f}"
    )
    theirs = () if no_peer else (beside_peers(make, usual, False), beside_peers(make, noisy, True))
    return *map(str, runs), growth, "; ".join(filter(None, theirs))


def beside_peers(make, ours, noisy):
    """Where they do the same job. On noisy data they need only come within a tenth of our error."""
    A, x, y, options = data(make, 1, noisy)
    if isinstance(A, operators.Dense):
        A, x, y = A.matrix, x.ravel(), y.ravel()
    if options or not isinstance(A, np.ndarray | operators.CodedDiffraction):
        return ""
    error, y = 1.1 * ours.error if noisy else 1e-5, y.astype(float)
    if isinstance(A, np.ndarray) and y.ndim > 1:
        return peers.ratios(ours.took, A, y[:, 0], x[:, 0], error, y.shape[1], (y.T, x.T))
    return peers.ratios(ours.took, A, y, x, error)


def estimator(model, units):
    times = []
    for scale, noise in ((0.01, 0), (1, 0), (1, 0.03), (10, 0)):
        rng, n = np.random.default_rng(33), side(150, scale)
        X = rng.standard_normal((33 * n + 17, n))
        u = X @ rng.standard_normal((n, units))
        y = np.sum(u**2, axis=1) if units > 1 else u[:, 0] * rng.choice([1, -1], len(X))
        y += noise * y.std() * rng.standard_normal(len(y))
        times += [*median_times(partial(model.fit, X, y), repeats=3)]
    return *map(show, times), f"{times[3] / times[1] / 10:.1f}", ""


def command(make):
    times = []
    for case in (0.01,), (1,), (1, True), (10,):
        A, _, y, _ = data(make, *case)
        line = [
            sys.executable,
            "-m",
            "phaseless",
            "solve",
            "A.npy",
            "y.npy",
            "--json",
            "--tol=1e-5",
        ]
        if isinstance(A, operators.CodedDiffraction):
            A, line = A.masks, [*line, "--kind=coded-diffraction"]
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder) / "A.npy", A)
            np.save(Path(folder) / "y.npy", y)
            run = partial(subprocess.run, line, cwd=folder, check=True, capture_output=True)
            times += [*median_times(run, repeats=3)]
    return *map(show, times), "", ""
