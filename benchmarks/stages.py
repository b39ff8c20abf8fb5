"""The default strategy without each of its stages, on the trials in which that stage ran.

An answer is lost if it is no longer accepted, or if its error grows by a fifth. A false accept has
an error of over three times its estimate.
"""

import warnings
from collections import Counter
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from benchmarks.hard_problems import FAMILIES
from phaseless import SamplingWarning, solve
from phaseless.strategy import Effort, Strategy

COLUMNS = ("without", "trials", "lost", "gained", "false accepts", "passes", "most losses")


class Outcome(NamedTuple):
    converged: bool
    error: float
    false: bool
    passes: float

    def is_worse_than(self, other):
        worse = not self.converged or self.error > 1.2 * other.error + 1e-6
        return other.converged and not other.false and worse


def rows(options):
    warnings.simplefilter("ignore", SamplingWarning)
    for stage in Strategy().stages:
        if stage.effort != Effort.DESCENT:
            yield stage.name, partial(row, stage.name)


def outcome(family, seed, strategy):
    A, y, x, options = FAMILIES[family][0](np.random.default_rng([seed, 11]))
    result = solve(A, y, method=strategy, **options)
    error = result.error(x)
    false = result.converged and (error > max(1e-4, 3 * result.error_estimate) or error > 0.7)
    return Outcome(result.converged, error, false, result.passes)


@cache
def with_all_stages():
    """For each trial, its outcome and the names of the stages that ran."""

    def trial(family, seed):
        names = set()

        def noted(stage):
            return replace(stage, run=lambda *given: names.add(stage.name) or stage.run(*given))

        return outcome(family, seed, Strategy(tuple(map(noted, Strategy().stages)))), names

    return {(f, s): trial(f, s) for f, (_, count) in FAMILIES.items() for s in range(count)}


def row(name):
    pairs = [
        (trial[0], whole, outcome(*trial, Strategy().without(name)))
        for trial, (whole, names) in with_all_stages().items()
        if name in names
    ]
    if not pairs:
        return "0", "", "", "", "", ""
    families, whole, less = zip(*pairs, strict=True)
    lost = Counter(f for f, w, short in pairs if short.is_worse_than(w))
    false = Counter(f for f, w, short in pairs if short.false and not w.false)
    return (
        f"{len(families)}",
        f"{lost.total()}",
        f"{sum(w.is_worse_than(short) for _, w, short in pairs)}",
        f"{sum(o.false for o in less) - sum(o.false for o in whole):+d}",
        f"{sum(o.passes for o in less) / sum(o.passes for o in whole):.2f} ×",
        ", ".join(family for family, _ in (lost + false).most_common(2)),
    )
