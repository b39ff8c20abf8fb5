"""The verdict in words: the status, the one thing to try, and what was found."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from phaseless.diagnostics.verdict import Status

if TYPE_CHECKING:
    from phaseless.jobs.job import Job
    from phaseless.jobs.solutions import Solutions

_MOST_LISTED = 5  # frames or pixels
_NO_ROTATION = 0.5  # degrees, which jitter in the positions can make by chance
_FAILURES = {
    "dependent": "Remove the repeated columns of A, or add rows: they are not independent.",
    "unlinked": "Add rows that span the parts of x: no row of A ties their phases together.",
    "many": "Add a mask or a reference: in one dimension, many x have this Fourier modulus.",
    "negative": "Try domain='real': the best real x has negative entries beyond its error.",
    "symmetric": "Fix the symmetry of the model, such as a shift, if x must be unique. "
    "This x is one of several that fit alike.",
    "parts": "Solve the parts of x one by one: only zeros, such as a pause, lie between them, so "
    "their relative phase is lost.",
    "rival": "Add measurements of another kind: a different x fits as well.",
    "unpredicted": "{advice} This x predicts the frames little better than a blank picture does.",
    "lost": "{advice} No two searches ended in the same place.",
    "waveform": "Use x for its sound, but not for its waveform: others fit about as well.",
    "unfounded": "Add measurements, or check that x is as the prior says: a wrong x could fit too.",
    "patchy": "Give another init: the fit misses only in a few places, as a local minimum does.",
    "slow": "Add frames of another kind, or raise tol: these barely sense a part of x.",
}
"""What to try for the findings that deny convergence, the most basic first."""
_DOUBTS = {
    "unsuited": "Relax the prior or the domain: the data show a part of x that it rules out.",
    "loose": "Add frames of another kind: an x with another coarse phase fits as well.",
    "misfit": "Check the calibration of A: the residual is no noise, so the model is off.",
    "imperfect": "{advice} The model is off.",
    "raster": "Jitter the positions: on an exact raster, x loses its own part of that period.",
    "moving": "Add frames of another kind: x still moves while the fit hardly changes.",
}
"""What to try for the findings that widen the error estimate."""
_NAMED = "positions", "gains", "background", "probe_drift", "shifts", "distances", "illumination"
# With these findings, the residual is mostly misfit.
_NO_NOISE = {"unpredicted", "imperfect", "approximate", "misfit", "unsuited"}


def compose(job: "Job", solutions: "Solutions") -> str:
    counts = Counter(solutions.status.tolist())
    advice = next(_advice(job, solutions, counts), "").replace("{advice}", job.operator.advice)
    parts = _headline(solutions, counts), advice, *_remarks(job, solutions), job.operator.convention
    return " ".join(filter(None, parts))


def _headline(solutions: "Solutions", counts: Counter[Status]) -> str:
    if len(solutions.status) > 1:
        tally = ", ".join(f"{counts[status]} {status.name}" for status in Status if counts[status])
        return f"Of {len(solutions.status)} systems: {tally}."
    return f"{solutions.status[0].value.capitalize()}."


def _advice(job: "Job", solutions: "Solutions", counts: Counter[Status]) -> Iterator[str]:
    """Yield the things to try, the most promising first."""
    found = solutions.findings
    if solutions.mixup:
        yield f"It looks as if {solutions.mixup}."
    if counts[Status.MAX_ITER]:
        stopped = "The solve was stopped, by the callback or by Ctrl-C."
        yield stopped if job.monitor.stopped else "Raise max_iter."
    failed = bool(counts[Status.STALLED] or counts[Status.AMBIGUOUS])
    if failed and not found & {"many", "unfounded", "lost", "parts", "symmetric", "negative"}:
        yield from _too_few(job, solutions)
    if failed:
        yield from (text for key, text in _FAILURES.items() if key in found)
    if counts[Status.STALLED]:
        yield from _after_a_stall(job, solutions)
    yield from (text for key, text in _DOUBTS.items() if key in found)
    if "hidden" in found and not solutions.hypothesis.rank:
        yield "Pass domain='real' if x is real: the estimate allows for a hidden phase."
    if counts[Status.AMBIGUOUS]:
        yield "Add light or measurements: the noise hides as much of x as the data show."


def _too_few(job: "Job", solutions: "Solutions") -> Iterator[str]:
    failed = (solutions.status == Status.STALLED) | (solutions.status == Status.AMBIGUOUS)
    unknowns = np.count_nonzero(solutions.seen) * (1 if solutions.hypothesis.real else 2)
    if job.knowledge.support is not None:
        unknowns = unknowns * job.knowledge.support.sum() // job.knowledge.support.size
    unknowns *= solutions.hypothesis.rank or 1
    if (have := int(np.median(solutions.used[failed]))) < 2 * unknowns + 10:
        remedy = f"Aim for {max(3 * unknowns, unknowns + 30)} measurements or more"
        if not solutions.hypothesis.real and not job.operator.ill_conditioned:
            remedy += ", or pass domain='real' if x is real"
        yield f"{remedy}: there are too few measurements, {have} for {unknowns} real unknowns."


def _after_a_stall(job: "Job", solutions: "Solutions") -> Iterator[str]:
    if job.method is not None:
        yield "Try method='auto', which whitens A, models the noise and retries."
    if job.domain in ("real", "nonnegative") and not job.operator.takes_real:
        yield "{advice} If x may be complex, pass domain='complex'."
    yield "{advice}"


def _remarks(job: "Job", solutions: "Solutions") -> Iterator[str]:
    yield from solutions.remarks
    if found := [*_calibrated(solutions.calibration)]:
        yield f"Found {', '.join(found)}."
    if solutions.hypothesis.rank:
        rank = solutions.hypothesis.rank
        yield f"x has rank {rank}, and is found up to a unitary mix of its last axis."
    elif solutions.hypothesis.conjugates(job):
        yield "A is real, so x is found only up to complex conjugation."
    if not job.operator.faint and (unseen := np.count_nonzero(~solutions.seen)):
        total = len(solutions.seen)
        yield f"No measurement reaches {unseen} of the {total} entries of x, left at 0."
    yield from _left_out(job, solutions)
    fitted = solutions.status == Status.FITTED
    if fitted.any() and not solutions.findings & _NO_NOISE:
        terms = {
            "shot noise at a gain of": solutions.gain[fitted],
            "read noise of": solutions.read_noise[fitted],
            "relative noise of": solutions.relative[fitted],
        }
        sizes = {name: np.median(v) if len(v) > 1 else v[0] for name, v in terms.items()}
        if named := [f"{name} {size:.3g}" for name, size in sizes.items() if size]:
            yield f"Found {' and '.join(named)}."
    if not (fitted | (solutions.status == Status.EXACT)).any():
        return
    if solutions.background.any() and (size := np.median(solutions.background)):
        yield f"Fitted a background of {size:.3g}."
    if solutions.hypothesis.drift is not None:
        yield f"Fitted a gain for each row, which varies by {solutions.hypothesis.drift.std():.1%}."
    if solutions.hypothesis.reference:
        yield "Fitted a static reference field."


def _calibrated(calibration: dict[str, Any]) -> Iterator[str]:
    for name, (_, after, _) in calibration.items():
        if name == "rotation" and abs(after) > _NO_ROTATION:
            yield f"a rotation of the scan by {after:.1f}°"
        elif name == "mirrored":
            yield "that one axis of the scan is mirrored"
        elif name == "beam":
            yield f"the beam at pixel ({after[0]:g}, {after[1]:g})"
        elif name == "modes":
            yield f"{after} modes"
        elif name == "distance":
            yield f"a distance of {after:.4g}"
        elif name == "board_rotation" and abs(after) > _NO_ROTATION:
            yield f"a rotation of the LEDs by {after:.1f}°"
        elif name == "aberrations":
            yield f"aberrations of {np.linalg.norm(after):.2g} rad rms"
        elif name == "beam_curvature":
            yield f"light that diverges from a distance of {1 / after:.2g}"
        elif name in _NAMED:
            yield f"the {name.replace('_', ' ')}"


def _left_out(job: "Job", solutions: "Solutions") -> Iterator[str]:
    data, found = job.measurements, job.measurements.irregularities()
    if clipped := found.pop("clipped", 0):
        yield f'{clipped} values are clipped, and were read as "at least".'
    if outliers := int(solutions.outliers[[s.converged for s in solutions.status]].sum()):
        found["outliers"] = outliers
    places: dict[str, Any] = {
        "stuck or in gaps": data.stuck_pixels,
        "in odd frames": data.odd_frames,
    }
    if found:
        kinds = (f"{n} {kind}{_listed(places.get(kind, ()))}" for kind, n in found.items())
        yield f"Values left out: {', '.join(kinds)}."


def _listed(places: Iterable[Any]) -> str:
    names = [str(place) for place in sorted(places)]
    more = ", …" * (len(names) > _MOST_LISTED)
    return f" [{', '.join(names[:_MOST_LISTED])}{more}]" if names else ""
