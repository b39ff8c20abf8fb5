"""What happened and what to try next, in words."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from phaseless.arrays import Array
from phaseless.diagnostics.verdict import Status

if TYPE_CHECKING:
    from phaseless.jobs.job import Job
    from phaseless.jobs.solutions import Solutions

_ADVICE = {
    "dependent": "The columns of A are not independent, so a part of x is not determined: "
    "add other rows, or remove the repeated columns.",
    "unlinked": "x falls into parts that no row of A sees together, so their relative phase is "
    "lost: add rows that span the parts.",
    "many": "In one dimension, many x have this Fourier modulus: add a mask, or a reference.",
    "lost": "No two searches ended in the same place. A guess as init, a tighter support or "
    "domain='nonnegative' would help.",
    "unfounded": "With the freedom that the prior leaves, a wrong x could fit as well as this: "
    "add measurements, or check that x is as the prior says.",
    "rival": "A different x fits as well, as happens with repeated rows or a plain Fourier "
    "transform: add measurements of another kind.",
    "symmetric": "Different starts end at different x that fit alike, so the model has a symmetry, "
    "such as a shift, or a parameter that trades with x. This x is one of them.",
    "misfit": "The residual is far above the noise, so the model is off: check the calibration "
    "of A. The error estimate allows for that.",
    "slow": "The fit was still improving, but very slowly: this geometry hardly senses a part of "
    "x, usually its coarsest phase. Add larger distances, or more overlap.",
    "loose": "x still moves while the fit hardly changes, so the data do not pin all of it down. "
    "That is usually its coarsest phase, or its dim rim; fine detail is then better than the "
    "error estimate says.",
    "patchy": "The fit is close but for a few places, which is the mark of a local minimum: a "
    "patch of x, often at its rim, is wrong. Give another init, or add overlap.",
    "negative": "The best real x has negative entries beyond its error: try domain='real'.",
}


def compose(job: "Job", solutions: "Solutions") -> str:
    counts = Counter(solutions.status.tolist())
    parts = [
        _headline(solutions, counts),
        *_causes(job, solutions, counts),
        *(
            text
            for key, text in _ADVICE.items()
            if key in solutions.findings and not solutions.mixup
        ),
        *_remarks(job, solutions),
    ]
    return " ".join(parts)


def _headline(solutions: "Solutions", counts: Counter[Status]) -> str:
    if len(solutions.status) > 1:
        tally = ", ".join(f"{counts[status]} {status.name}" for status in Status if counts[status])
        return f"Of {len(solutions.status)} systems: {tally}."
    return f"{solutions.status[0].value.capitalize()}."


def _causes(job: "Job", solutions: "Solutions", counts: Counter[Status]) -> Iterator[str]:
    if solutions.mixup:
        yield f"The data fit far better if {solutions.mixup}."
        return
    if counts[Status.MAX_ITER]:
        yield (
            "The solve was stopped, by the callback or by Ctrl-C."
            if job.monitor.stopped
            else "Raise max_iter."
        )
    if {"slow", "patchy", "lost", "unfounded", "many"} & solutions.findings or not (
        counts[Status.STALLED] or counts[Status.AMBIGUOUS]
    ):
        return
    failed = (solutions.status == Status.STALLED) | (solutions.status == Status.AMBIGUOUS)
    unknowns = np.count_nonzero(solutions.seen) * (1 if solutions.hypothesis.real else 2)
    if job.knowledge.support is not None:
        unknowns = unknowns * job.knowledge.support.sum() // job.knowledge.support.size
    unknowns *= solutions.hypothesis.rank or 1
    have = int(np.median(solutions.used[failed]))
    real_matrix = not job.prepared.core.is_complex
    if have < 2 * unknowns + 10:
        yield (
            f"There are too few measurements: {have} for {unknowns} real unknowns. Aim for "
            f"{max(3 * unknowns, unknowns + 30)} or more"
            + ("." if solutions.hypothesis.real else ", or pass domain='real' if x is real.")
        )
    elif not counts[Status.STALLED]:
        if not solutions.findings & _ADVICE.keys():
            yield "A is so ill-conditioned that the noise hides a part of x."
    elif job.method is None and not job.prepared.generic:
        yield (
            "A has structure, and no two starts ended in the same place. Give a guess as init, "
            "or check that y belongs to this A."
        )
    elif job.method is not None:
        yield "Try method='auto', which whitens A, models the noise and retries."
    else:
        yield (
            "Either the noise is too strong for this many measurements, or y does not belong to "
            "this A: check the order of the rows, and the calibration of A."
        )
    forced = job.domain in ("real", "nonnegative") or (job.method is not None and real_matrix)
    if counts[Status.STALLED] and solutions.hypothesis.real and forced:
        yield "If x may be complex, pass domain='complex'."


def _remarks(job: "Job", solutions: "Solutions") -> Iterator[str]:
    yield from solutions.remarks
    if solutions.hypothesis.rank:
        rank = solutions.hypothesis.rank
        yield f"x has rank {rank}, and is found up to a unitary mix of its last axis."
    elif solutions.hypothesis.conjugates(job):
        yield "A is real, so x is found only up to complex conjugation, in each system."
    if job.operator.faint:
        yield "Only the part of x that the instrument sees well is judged."
    elif unseen := np.count_nonzero(~solutions.seen):
        total = len(solutions.seen)
        yield f"No measurement reaches {unseen} of the {total} entries of x, left at 0."
    found = job.measurements.irregularities()
    if clipped := found.pop("clipped", 0):
        yield f'{clipped} values are clipped, and were read as "at least".'
    if outliers := int(solutions.outliers.sum()):
        found["outliers"] = outliers
    if found:
        yield "Values left out: " + ", ".join(f"{n} {kind}" for kind, n in found.items()) + "."
    if solutions.mixup:
        return
    fitted = solutions.status == Status.FITTED
    if fitted.any():
        chosen = job.domain == "auto" and not (
            job.prepared.core.is_complex or solutions.hypothesis.rank
        )
        if chosen and solutions.hypothesis.real:
            yield "x is taken to be real. To allow a faint imaginary part, pass domain='complex'."
        terms = {
            "shot noise at a gain of": solutions.gain[fitted],
            "read noise of": solutions.read_noise[fitted],
            "relative noise of": solutions.relative[fitted],
        }
        if named := [f"{name} {size:.3g}" for name, v in terms.items() if (size := _typical(v))]:
            yield f"Found {' and '.join(named)}."
    if solutions.background.any() and (size := _typical(solutions.background)):
        yield f"Fitted a background of {size:.3g}."
    if solutions.hypothesis.drift is not None:
        yield f"Fitted a gain for each row, which varies by {solutions.hypothesis.drift.std():.1%}."
    if solutions.hypothesis.reference:
        yield "Fitted a static reference field."


def _typical(values: Array) -> float:
    return float(np.median(values))
