"""Laboratory data, with default settings: the correlation r on held-out measurements."""

import time
from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.timing import show
from phaseless import solve, validate

COLUMNS = ("data", "median r", "worst r", "target", "converged", "time")


def rows(options):
    if not datasets.FOLDER.exists():
        yield "no data: set PHASELESS_DATA", lambda: [""] * 5
        return
    yield "diffuser, m = 280", partial(diffuser, 280, "0.96, 0.88")
    yield "diffuser, m = 64", partial(diffuser, 64, "0.94, 0.65")
    yield "focus stack, raw counts", focus_stack


def cells(r, target, result, start):
    took, converged = time.perf_counter() - start, np.ravel(result.converged)
    share = f"{converged.sum()} of {converged.size}"
    return f"{np.median(r):.3f}", f"{r.min():.3f}", target, share, show(took)


def diffuser(m, target):
    A, y, held_A, held_y = datasets.diffuser(m)
    start = time.perf_counter()
    result = solve(A, y)
    return cells(datasets.correlations(abs(held_A @ result.x) ** 2, held_y), target, result, start)


def focus_stack():
    A, y = datasets.focus_stack()
    start = time.perf_counter()
    check = validate(A, y, by="frame", hold_out=[2, 7, 12, 17, 22])
    return cells(check.r, "worst 0.96", check.result, start)
