"""Speed, with default settings but for `tol`, set-up included, as medians of alternating runs."""

import tracemalloc
from functools import partial

import numpy as np
import scipy.fft

from benchmarks import peers
from benchmarks.timing import (
    beside_baseline,
    conjugate_gradients,
    fused_conjugate_gradients,
    median_times,
    show,
)
from phaseless import Status, simulate, solve
from phaseless.operators import CodedDiffraction

COLUMNS = (
    "work",
    "time",
    "passes",
    "error",
    "ratio to baseline",
    "target",
    "solvephase, DeepInverse / ours",
)


def rows(options):
    peer = peers.not_run if options.no_peer else peers.ratios
    for kind, target in (("real", 0.5), ("complex", 0.75)):
        for tol in (1e-5, 1e-10):
            yield f"{kind} 16,000 × 2,000, to {tol:g}", partial(dense, kind, tol, target, peer)
    yield "320 × 1280 complex image, 12 masks, to 1e-5", partial(masks, "complex", peer)
    yield "320 × 1280 photograph, 12 masks, to 1e-5", partial(masks, "photograph", peer)
    yield "2,000 complex systems, 2,048 × 256, to 1e-5", partial(batch, peer)
    yield "fibre: boolean 8,192 × 1,024, 256 pixels, Poisson", partial(fibre, peer)
    yield "complex 800 × 100, to 1e-10", partial(small, peer)
    for kind in ("real", "complex", "masks"):
        yield f"Poisson at 30 dB, {kind}", partial(noisy, kind)
    yield "peak memory, real 16,000 × 2,000", memory


def cells(duration, result, x):
    return show(duration), f"{np.mean(result.passes):.0f}", f"{np.max(result.error(x)):.1e}"


def gaussian(m, n, kind, *batch):
    A, x = simulate.matrix(m, n, kind, rng=11), simulate.signal((n, *batch), kind, rng=12)
    return A, x, abs(A @ x) ** 2


def coded(kind):
    shape = 320, 1280
    x = simulate.photograph(shape) if kind == "photograph" else simulate.signal(shape, rng=12)
    A = CodedDiffraction.random(shape, 12, rng=11)
    return A, x, abs(A @ x) ** 2


def dense(kind, tol, target, peer):
    A, x, y = gaussian(16_000, 2_000, kind)
    b = A @ x
    steps = conjugate_gradients(
        A, b, 99, lambda z: np.linalg.norm(z - x) <= tol * np.linalg.norm(x)
    )
    ours, cg = beside_baseline(
        lambda: solve(A, y, tol=tol), lambda: conjugate_gradients(A, b, steps)
    )
    (fused,) = median_times(lambda: fused_conjugate_gradients(A, b, steps))
    ratio = f"{ours / cg:.2f} × NumPy CG ({steps} passes); {ours / fused:.2f} × fused CG"
    return *cells(ours, solve(A, y, tol=tol), x), ratio, f"≤ {target}", peer(ours, A, y, x, tol)


def masks(kind, peer):
    A, x, y = coded(kind)
    frames = (A.masks * x).astype(np.complex64)
    ours, pair = beside_baseline(
        lambda: solve(A, y, tol=1e-5),
        lambda: scipy.fft.ifft2(scipy.fft.fft2(frames, workers=-1), workers=-1),
    )
    ratio, target = f"{ours / pair:.1f} × an FFT pair", "≤ 28"
    return *cells(ours, solve(A, y, tol=1e-5), x), ratio, target, peer(ours, A, y, x, 1e-5)


def batch(peer):
    A, x, y = gaussian(2048, 256, "complex", 2000)
    B, X = A.astype(np.complex64), x.astype(np.complex64)
    adjoint = B.conj().T.copy()
    ours, pair = beside_baseline(lambda: solve(A, y, tol=1e-5), lambda: adjoint @ (B @ X))
    ratio, theirs = (
        f"{ours / pair:.1f} × a product pair",
        peer(ours, A, y[:, 0], x[:, 0], 1e-5, 2000, (y.T[:400], x.T[:400])),
    )
    return *cells(ours, solve(A, y, tol=1e-5), x), ratio, "≤ 22", theirs


def fibre(peer):
    """A round core of about 200 counts a pixel, in a dark frame."""
    A = simulate.matrix(8192, 1024, "binary", rng=11)
    lit = np.hypot(*np.mgrid[-7.5:8, -7.5:8]) < 8
    x = simulate.signal((1024, 16, 16), rng=12) * lit * np.sqrt(200 / 512)
    y = simulate.measure(A, x, gain=1, background=0.05, rng=13).astype(np.uint16)
    B, X = A.astype(np.float32), x.astype(np.complex64).reshape(1024, -1).view(np.float32)
    ours, pair = beside_baseline(lambda: solve(A, y), lambda: B.T @ (B @ X), repeats=3)
    result = solve(A, y)
    assert result.converged[lit].all() and (result.status[~lit] == Status.NO_SIGNAL).all()
    error = result.error(x)
    theirs = peer(ours, A, y[:, 8, 8], x[:, 8, 8], 1.2 * error[8, 8], np.count_nonzero(lit))
    facts = show(ours), f"{result.passes[lit].mean():.0f}", f"{error[lit].max():.1e}"
    return *facts, f"{ours / pair:.1f} × a product pair", "≤ 60", theirs


def small(peer):
    A, x, y = gaussian(800, 100, "complex")
    (ours,) = median_times(lambda: solve(A, y), repeats=51)
    return *cells(ours, solve(A, y), x), "", "≥ 10 × a peer", peer(ours, A, y, x, 1e-10)


def noisy(kind):
    A, x, y = coded("complex") if kind == "masks" else gaussian(16_000, 2_000, kind)
    bright = x * np.sqrt(10**3 / 3 / y.mean())
    counts = simulate.measure(A, bright, gain=1, rng=13)
    ours, exact = median_times(lambda: solve(A, counts), lambda: solve(A, y, tol=1e-5))
    ratio = f"{ours / exact:.2f} × the exact solve"
    return *cells(ours, solve(A, counts), bright), ratio, "≤ 1.5", ""


def memory():
    A, _, y = gaussian(16_000, 2_000, "real")
    solve(A, y)
    tracemalloc.start()
    solve(A, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return "", "", "", f"{peak / A.nbytes:.2f} × A", "≤ 0.6", ""
