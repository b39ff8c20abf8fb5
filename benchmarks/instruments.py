"""Instruments on laboratory data, with default settings: the correlation r of held-out frames."""

import time
from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.timing import show
from phaseless import solve
from phaseless.operators import Multiplane

COLUMNS = ("data", "r", "target", "status", "passes", "time")


def rows(options):
    if not datasets.FOLDER.exists():
        yield "no data: set PHASELESS_DATA", lambda: [""] * 5
        return
    for label, score, target in (
        ("cell", cell, "mean ≥ 0.95"),
        ("blood smear, no defocus given", blood, "median ≥ 0.94"),
        ("near-field star", star, "median ≥ 0.94"),
        ("near-field star, probe unknown", partial(star, probe_known=False), "median ≥ 0.95"),
        ("far-field star, probe unknown", partial(star, datasets.far_star), "median ≥ 0.965"),
    ):
        yield label, partial(row, score, target)


def row(score, target):
    r, result, took = score()
    status = result.status.name
    if isinstance(result.operator, Multiplane):
        status += f", {vortices(result.operator.crop(result.x))} vortices"
    return f"{r:.3f}", target, status, f"{result.passes}", show(took)


def vortices(x):
    """Squares of four pixels around which the phase makes a whole turn."""
    ring = x[:-1, :-1], x[1:, :-1], x[1:, 1:], x[:-1, 1:]
    turn = sum(np.angle(ring[i] * ring[i - 1].conj()) for i in range(4))
    return np.count_nonzero(abs(turn) > np.pi)


def timed(A, y, held, **options):
    start = time.perf_counter()
    return solve(A, y, mask=~held[:, None, None], **options), time.perf_counter() - start


def by_frame(predicted, measured):
    return datasets.correlations(
        *(frames.reshape(len(frames), -1).T for frames in (predicted, measured))
    )


def cell(**options):
    A, y, held = datasets.cell()
    result, took = timed(A, y, held, **options)
    scored = held, slice(64, 192), slice(48, 208)
    return by_frame(result.predicted[scored], y[scored]).mean(), result, took


def blood(**options):
    A, y, held = datasets.blood(in_focus=True)
    result, took = timed(A, y, held, amplitudes=True, **options)
    return np.median(by_frame(result.predicted[held], y[held] ** 2)), result, took


def star(load=datasets.star, **options):
    """With the mean training frame taken off, which alone would score 0.97."""
    A, y, held = load(**options)
    result, took = timed(A, y, held)
    mean = y[~held].mean(axis=0)
    good = np.isfinite(mean)
    pair = ((frames[held] - mean)[:, good] for frames in (result.predicted, y))
    return np.median(by_frame(*pair)), result, took
