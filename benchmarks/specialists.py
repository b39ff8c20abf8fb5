"""Beside packages that do one instrument: PtyLab's mPIE, and solvephase's HIO.

Both are told the truth, and stop as soon as they reach the error. On the scan so do we, and PtyLab
gets our first probe.
"""

import contextlib
import io
import logging
import tempfile
import time
from functools import partial

import numpy as np

from benchmarks.timing import seconds, show
from phaseless import relative_error, simulate, solve
from phaseless.operators import OversampledFourier, Ptychography

COLUMNS = ("work", "error", "ours", "passes", "peer", "its passes", "peer / ours")


def rows(options):
    if not options.no_peer:
        yield "far-field ptychography, 225 × 64 × 64, probe unknown, exact", partial(scan, 0, 0.02)
        yield "the same, 10⁶ photons a frame", partial(scan, 1e6, 0.04)
        yield "Fourier modulus of a 128 × 128 photograph, median of 5", partial(modulus, False)
        yield "the same of a complex object", partial(modulus, True)


def cells(error, ours, passes, theirs, steps):
    reached = np.isfinite(theirs)
    ratio = f"{theirs / ours:.1f} ×" if reached else ""
    peer = show(theirs) if reached else "does not get there"
    return f"{error:.0e}", show(ours), f"{passes:.0f}", peer, f"{steps:.0f}", ratio


def scan(photons, goal):
    rng, radius = np.random.default_rng(3), np.hypot(*np.mgrid[-32:32, -32:32])
    places = 8 * np.indices((15, 15)).reshape(2, -1).T + rng.integers(0, 5, (225, 2))
    true = Ptychography((64, 64), places, probe=np.exp(-((radius / 15) ** 4) + 0.005j * radius**2))
    picture = simulate.photograph(true.input_shape)
    x = (0.4 + picture) * np.exp(1j * picture[::-1])
    x *= np.sqrt(225 * (photons or 1e6) / true.intensity(x).sum())
    y, A = simulate.measure(true, x, gain=bool(photons), rng=rng), Ptychography((64, 64), places)
    # The dim rim is left out, which is where mPIE is slowest.
    light = true.column_energy(np.ones(1))
    lit = light > 0.1 * light.mean()

    fitted = true.with_fitted({})  # so that it allows for what a fitted probe can take over

    def is_close(estimate):
        twin = fitted.nearest_twin(estimate, x.ravel() * lit)
        return relative_error(twin[lit], x.ravel()[lit]) <= goal

    for steps in (60, 80, 100, 120, 140, 170, 200, 250, 300, 400, 600):
        if is_close((result := solve(A, y, max_iter=steps)).x):
            break
    ours = np.median([seconds(lambda: solve(A, y, max_iter=steps)) for _ in range(3)])
    probe = A.guessed(y, np.ones(y.shape, bool)).parameters["probe"]
    return cells(goal, ours, result.passes, *mpie(A, y, probe, is_close))


def mpie(A, y, probe, is_close):
    import h5py
    import PtyLab

    logging.disable(logging.INFO)
    with tempfile.NamedTemporaryFile(suffix=".hdf5") as file:
        with h5py.File(file.name, "w") as data:
            encoder = (A.corners - A.corners.max(axis=0) // 2) * 1.0
            data.update(ptychogram=y, wavelength=1.0, encoder=encoder, dxd=1.0, zo=float(len(y[0])))
        _, state, _, _, engine = PtyLab.easyInitialize(
            file.name, PtyLab.Engines.mPIE, dummyMonitor=True
        )
    state.probe[:] = probe
    top, left = (state.positions - A.corners)[0]
    window = ..., slice(top, top + A.input_shape[0]), slice(left, left + A.input_shape[1])
    clock = {"checks": 0.0, "steps": 0}

    def check(step, state):
        began, clock["steps"] = time.perf_counter(), step + 1
        close = is_close(state.object[window].ravel())
        clock["checks"] += time.perf_counter() - began
        if close:
            raise StopIteration

    engine.numIterations, began = 600, time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            engine.reconstruct(vis_after_each_iteration=check)
        except StopIteration:
            return time.perf_counter() - began - clock["checks"], clock["steps"]
    return np.inf, clock["steps"]


def modulus(is_complex):
    import solvephase

    picture, A = simulate.photograph((128, 128)), OversampledFourier((256, 256))
    x = (0.3 + picture) * np.exp(1j * picture[::-1]) if is_complex else picture
    y, box = A.intensity(x), (slice(64, 192),) * 2
    support = np.pad(np.ones(x.shape, bool), 64)

    def ours(seed):
        began = time.perf_counter()
        result = solve(A, y, tol=1e-5, rng=seed)
        return (time.perf_counter() - began if result.error(x) <= 1e-5 else np.inf), result.passes

    def theirs(seed, beta):
        def run(steps, **more):
            constraint = "complex" if is_complex else "positive"
            options = {"constraint": constraint, "precision": "single", "seed": seed, "beta": beta}
            solvephase.cdi(np.sqrt(y), support, schedule=f"hio:{steps}", tol=0, **options, **more)

        def watch(step, estimate, residual):
            twins = estimate[box], np.flip(estimate[box]).conj()
            reached.extend([step] * (min(relative_error(twin, x) for twin in twins) <= 1e-5))
            return bool(reached)

        reached = []
        run(4000, callback=watch, check_every=50)
        if not reached:
            return np.inf, 4000
        return seconds(lambda: run(reached[0], check_every=reached[0])), reached[0]

    mine = np.median([ours(seed) for seed in range(5)], axis=0)
    peer = min(tuple(np.median([theirs(seed, b) for seed in range(5)], axis=0)) for b in (0.5, 0.9))
    return cells(1e-5, *mine, *peer)
