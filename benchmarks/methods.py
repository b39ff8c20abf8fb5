"""Every method with its defaults, on complex Gaussian problems (real ones after the slash).

Passes and time, the start included, are to an error of 1e-5 at n = 100, m = 10n. The fewest m/n
solves 9 of 10 such problems, in steps of 0.5. The excess over the Cramér–Rao bound is on Poisson
data at 30 dB. A pass of a step is timed on a real 16,000 × 2,000 matrix, against a bare pass:
two NumPy products.
"""

import time
from functools import partial

import numpy as np

from benchmarks.timing import median_times
from phaseless import cramer_rao, relative_error, simulate
from phaseless.methods import METHODS
from phaseless.studies.comparison import estimate

COLUMNS = ("method", "passes", "ms", "fewest m/n", "excess (dB)", "time of a large pass")
N, DOMAINS = 100, ("complex", "real")


def rows(options):
    A = simulate.matrix(16_000, 2_000, "real", rng=0)
    large = A, simulate.measure(A, simulate.signal(2_000, "real", rng=1))
    for name in ("auto", *METHODS):
        yield f"`{name}`", partial(row, name, large)


def row(name, large):
    work = [to_solution(name, domain) for domain in DOMAINS]
    cells = (
        [f"{passes:.0f}" for passes, _ in work],
        [f"{1e3 * seconds:.1f}" for _, seconds in work],
        [fewest(name, domain) for domain in DOMAINS],
        [excess(name, domain) for domain in DOMAINS],
    )
    A, y = large
    (bare,) = median_times(lambda: (A @ A[0]) @ A)
    ratio = "" if name == "phaselift" else f"{pass_time(name, A, y) / bare:.1f} ×"
    return *(" / ".join(pair) for pair in cells), ratio


def problem(ratio, domain, count=10):
    rng = np.random.default_rng([round(10 * ratio), 7])
    return simulate.matrix(round(ratio * N), N, domain, rng), simulate.signal(
        (N, count), domain, rng
    )


def steps_of(name, A, y, **options):
    steps, start = [], time.perf_counter()

    def note(state):
        steps.append((state.passes, time.perf_counter() - start))

    estimate(A, y, name, tol=1e-5, callback=note, **options)
    return np.array(steps)


def to_solution(name, domain):
    A, x = problem(10, domain, 5)
    return np.median([steps_of(name, A, y)[-1] for y in simulate.measure(A, x).T], axis=0)


def fewest(name, domain):
    """Down from 6, while it works."""
    best = "> 6"
    for ratio in np.arange(6, 1, -0.5):
        A, x = problem(ratio, domain)
        z = estimate(A, simulate.measure(A, x), name, tol=1e-5, domain=domain, max_iter=1000)
        if np.sum(relative_error(z, x, axis=0) <= 1e-4) < 9:
            break
        best = f"{ratio:g}"
    return best


def excess(name, domain):
    A, x = problem(10, domain, 20)
    x = np.column_stack([simulate.at_snr(column, 30) for column in x.T])
    z = estimate(
        A, simulate.measure(A, x, gain=1, rng=0), name, tol=1e-4, domain=domain, max_iter=300
    )
    bound = cramer_rao(A, x[:, 0]).relative_error
    return f"{10 * np.log10(np.mean(relative_error(z, x, axis=0) ** 2) / bound**2):.1f}"


def pass_time(name, A, y):
    steps_of(name, A, y, max_iter=1, init="random")  # compiles
    passes, seconds = np.diff(steps_of(name, A, y, max_iter=8, init="optimal"), axis=0).T
    return np.median(seconds / passes)
