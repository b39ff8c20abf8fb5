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
from scipy.signal import get_window

from benchmarks.timing import median_times, seconds, show
from phaseless import Operator, SamplingWarning, operators, priors, simulate, solve
from phaseless.estimators import MixedLinearRegression, QuadraticNetwork

COLUMNS = (
    "work, at its usual size",
    "small",
    "usual",
    "noisy",
    "ten times",
    "growth: time, memory",
)
GAPS = {}


def side(usual, scale, power=0.5):
    """Odd, so that no size is a convenient one."""
    return max(int(usual * scale**power), 7) | 1


def matrix(scale, kind="complex", ratio=8, n=700, batch=(), order="C", x_kind=None, **options):
    n = side(n, scale)
    A = np.asarray(simulate.matrix(ratio * n + 1, n, kind, rng=21), order=order)
    x_kind = x_kind or ("complex" if kind == "complex" else "real")
    return A, simulate.signal((n, *batch), x_kind, rng=22), options


def sparse_matrix(scale):
    n, rng = side(10_000, scale, 1), np.random.default_rng(23)
    places = np.repeat(np.arange(8 * n), 30), rng.integers(n, size=240 * n)
    A = scipy.sparse.csr_array((simulate.signal(240 * n, rng=rng), places), (8 * n, n))
    return A, simulate.signal(n, rng=rng), {}


def specimen(A):
    shape = A.input_shape
    picture = simulate.photograph((shape[0], A.shape[1] // shape[0])).reshape(shape)
    return (0.5 + picture) * np.exp(1j * picture[::-1])


def masks(scale, shape=None, count=7, **options):
    A = operators.CodedDiffraction.random(shape or (side(250, scale), side(190, scale)), count, 24)
    return A, specimen(A), options


def functions(scale):
    A, x, _ = masks(scale)
    return Operator.from_functions(A.forward, A.adjoint, A.input_shape, A.output_shape), x, {}


def convolution(scale):
    A = operators.Convolution(simulate.signal((7, side(250, scale), side(190, scale)), rng=25))
    return A, specimen(A), {}


def stacked(scale):
    A = masks(scale)[0]
    A = operators.Stacked(*map(operators.CodedDiffraction, (A.masks[:3], A.masks[3:])))
    return A, specimen(A), {}


def multiplane(scale):
    size = side(100, scale)
    A = operators.Multiplane((size, size), np.linspace(-size, size, 9), 0.5, 1)
    return A, specimen(A), {"tol": 1e-2}


def microscope(scale):
    leds = operators.FourierPtychography.led_illumination((9, 9), 4, 80)
    A = operators.FourierPtychography((side(50, scale),) * 2, leds, 0.5, 1.6, 0.1)
    return A, specimen(A), {}


def scan(scale):
    count, radius = side(13, scale) - 2, np.hypot(*np.mgrid[-22:23, -22:23])
    places = 7 * np.indices((count, count)).reshape(2, -1).T + 3 * np.random.default_rng(26).random(
        (count**2, 2)
    )
    A = operators.Ptychography(
        (45, 45), places, probe=np.exp(-((radius / 13) ** 4) + 0.02j * radius**2)
    )
    return A, specimen(A), {}


def modulus(scale):
    A = operators.OversampledFourier((2 * side(75, scale),) * 2)
    return A, abs(specimen(A)), {"domain": "nonnegative"}


def spectrogram(scale):
    A = operators.ShortTimeFourier(max(side(2000, scale, 1), 65), get_window("hann", 48), 6)
    return A, simulate.signal(A.input_shape, rng=27), {}


def metasurface(scale):
    across = np.arange(size := side(9, scale, 0.25)) * 0.016
    hertz = np.linspace(18e9, 26e9, 3 * size**2 // 2)
    A = operators.Metasurface.random(hertz, (across, across, (0.4, 0.45, 0.5)), 0.5, 4, 28)
    return A, simulate.signal(A.input_shape, rng=29), {}


def spikes(scale):
    n = side(3000, scale)
    x = simulate.signal(n, "real", rng=30) * (np.arange(n) % 150 == 0)
    return simulate.matrix(n // 4, n, "real", rng=31), x, {"prior": priors.Sparse()}


def smooth(scale):
    A, x, _ = masks(scale, count=1)
    return A, abs(x), {"prior": priors.TotalVariation(), "domain": "nonnegative"}


def supported(scale):
    A, x, _ = masks(scale, count=3)
    inside = np.hypot(*np.ix_(*(np.linspace(-1, 1, size) for size in x.shape))) < 0.8
    return A, x * inside, {"prior": priors.Support(inside)}


WORK = {
    "complex 5,609 × 701": matrix,
    "real 8,009 × 1,001": partial(matrix, kind="real", n=1000),
    "real 8,009 × 1,001, Fortran order": partial(matrix, kind="real", n=1000, order="F"),
    "very tall, real 130,001 × 65": partial(matrix, kind="real", ratio=2000, n=64),
    "0/1 patterns, complex x, 5,011 × 501": partial(
        matrix, kind="binary", ratio=10, n=500, x_kind="complex"
    ),
    "3 systems, complex 5,609 × 701": partial(matrix, batch=(3,)),
    "13 systems, complex 5,609 × 701": partial(matrix, batch=(13,)),
    "sparse A, 80,008 × 10,001, 30 a row": sparse_matrix,
    "7 masks, 251 × 191 (primes)": masks,
    "7 masks, as functions": functions,
    "7 masks, stacked": stacked,
    "convolution, 7 × 251 × 191": convolution,
    "multiplane, 9 × 101 × 101, to 1e-2": multiplane,
    "Fourier ptychography, 81 × 51 × 51": microscope,
    "ptychography, 121 × 45 × 45": scan,
    "Fourier modulus, 150 × 150": modulus,
    "spectrogram of 2,001 samples": spectrogram,
    "metasurface, 1,936 × 243": metasurface,
    "support, 3 masks": supported,
    "sparse x, 750 × 3,001": spikes,
    "total variation, 1 mask": smooth,
    "rank 3, complex 6,021 × 301": partial(matrix, ratio=20, n=300, batch=(3,), rank=3),
}


def rows(options):
    warnings.simplefilter("ignore", SamplingWarning)
    for name, make in WORK.items():
        yield name, partial(row, name, make)
    yield "mixture, 5,000 × 151", partial(estimator, MixedLinearRegression(), 1)
    yield "network of 4 units, 5,000 × 151", partial(estimator, QuadraticNetwork(4), 4)
    yield "the command, real 8,009 × 1,001 as .npy", command
    yield "the widest gaps", lambda: ["", ", ".join(sorted(GAPS, key=GAPS.get)[:-4:-1]), "", "", ""]


def bare_pass(A, x):
    if isinstance(A, operators.Dense):
        A, x = A.matrix, x.ravel()
    if isinstance(A, Operator):
        frames = np.ones(A.output_shape, np.complex64)
        axes = tuple(range(-len(A.input_shape), 0))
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


def measure(make, scale, noisy=False):
    """The time, the bare pass, the passes, the peak memory over the data's, and any failure."""
    A, x, options = make(scale)
    y = simulate.measure(A, x)
    y = y.sum(axis=-1) if "rank" in options else y
    if noisy:
        x, y = x * np.sqrt(1000 / y.mean()), np.random.default_rng(32).poisson(y * 1000 / y.mean())
    work = partial(solve, A, y, **{"tol": 1e-5} | options)
    tracemalloc.start()
    result = work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    took = np.median(
        [first := seconds(work), *(seconds(work) for _ in range(min(int(1 / first), 8)))]
    )
    (bare,) = median_times(bare_pass(A, x))
    note = "" if np.all(result.converged) else f", not converged at {np.max(result.error(x)):.0e}"
    return took, bare, np.mean(result.passes), peak / (y.size + getattr(A, "size", 0)), note


def row(name, make):
    runs = [measure(make, *case) for case in ((0.01,), (1,), (1, True), (10,))]
    cells = [
        f"{show(took)} ({took / bare / passes:.1f} × {passes:.0f}{note})"
        for took, bare, passes, _, note in runs
    ]
    usual, large = runs[1], runs[3]
    GAPS[name] = usual[0] / usual[1] / usual[2]
    return *cells, f"{large[0] / usual[0] / (large[1] / usual[1]):.1f}, {large[3] / usual[3]:.1f}"


def estimator(model, units):
    times = []
    for scale, noise in ((0.01, 0), (1, 0), (1, 0.03), (10, 0)):
        rng, n = np.random.default_rng(33), side(150, scale)
        X = rng.standard_normal((33 * n + 17, n))
        u = X @ rng.standard_normal((n, units))
        y = np.sum(u**2, axis=1) if units > 1 else u[:, 0] * rng.choice([1, -1], len(X))
        y += noise * y.std() * rng.standard_normal(len(y))
        times += [*median_times(partial(model.fit, X, y), repeats=3)]
    return *map(show, times), f"{times[3] / times[1] / 10:.1f}"


def command():
    times = []
    for scale, gain in ((0.01, 0), (1, 0), (1, 1), (10, 0)):
        A, x, _ = matrix(scale, "real", n=1000)
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder) / "A.npy", A)
            np.save(Path(folder) / "y.npy", simulate.measure(A, x, gain=gain, rng=34))
            line = [
                sys.executable,
                "-m",
                "phaseless",
                "solve",
                "A.npy",
                "y.npy",
                "--json",
                "--tol",
                "1e-5",
            ]
            run = partial(subprocess.run, line, cwd=folder, check=True, capture_output=True)
            times += [*median_times(run, repeats=3)]
    return *map(show, times), ""
