"""`method="auto"` for a `PointSpread`, whose unknowns are few enough for a search of their own."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.data.measurements import Chunk
from phaseless.diagnostics.verdict import Evidence
from phaseless.errors import InputError
from phaseless.instruments.point_spread import PointSpread
from phaseless.jobs.batches import solve_parts
from phaseless.jobs.job import GivenStart, Job
from phaseless.jobs.solutions import Hypothesis, Solutions
from phaseless.problems.counters import Counters
from phaseless.wavefronts.evidence import Assessment
from phaseless.wavefronts.problem import StarProblem
from phaseless.wavefronts.search import Search
from phaseless.wavefronts.start import captured
from phaseless.wavefronts.unknowns import GROUPS

_IMPERFECT, _WRONG = 0.07, 0.11  # misfits of the amplitudes; measured beads leave 0.05
_WRONG_FRAME = 0.16  # the same for any one frame
_AT_ODDS = 0.07  # radians between frames: measured beads show 0.03, and shuffled ones 0.1 or more
_INTO_X = 1.5  # the error of x for each unit of misfit, as simulated with imperfect models


def is_plain(job: Job) -> bool:
    """With a prior, a rank or a real x, the pupil is fitted as any linear operator's x is."""
    return job.knowledge.is_empty and job.rank == 1 and job.domain in ("auto", "complex")


def solve_wavefronts(job: Job) -> Solutions:
    if job.start_is_given and not isinstance(job.start, GivenStart):
        raise InputError("PointSpread has starts of its own. Leave init out, or give a pupil.")
    solutions = Solutions.blank(job, Hypothesis(real=False))
    solutions.free = False
    list(solve_parts(job, solutions, list(np.arange(job.measurements.systems)[:, None]), _solve))
    return solutions


def _solve(job: Job, systems: Array, solutions: Solutions) -> None:
    chunk, is_batch = job.measurements.chunk(systems), bool(job.measurements.layout.batch)
    if chunk.used is not None and not chunk.used.any():
        return
    assert isinstance(job.operator, PointSpread)
    counters = Counters(systems, job.budget())
    problem = StarProblem(job.operator, chunk, counters, job.assumed.fit_background)
    solutions.used[systems] = problem.frames.used.sum()
    if not problem.frames.has_light:
        return

    if job.settings["refine"] == "auto":  # also in a batch, whose pupils must lie on one disc
        known = ["na"] * is_batch + ["background"] * (not problem.fits_level)
        wanted, open_ = [], [group for group in GROUPS if group not in known]
    else:
        wanted, open_ = [group for group, name in GROUPS.items() if name in job.refine], []
    given = job.start.guess[systems[0]] if isinstance(job.start, GivenStart) else None
    search = Search(problem, wanted, open_, job.assumed.noise, job.rng)
    search.run(captured(problem, [*wanted, *open_], given, job.rng))

    seen, x = Assessment(search), problem.x_of(search.point.at)
    solutions.set_x(systems, x.reshape(1, -1))
    found = job.operator if is_batch else _record_calibration(job, seen, x, solutions)
    solutions.seen = found.transmission(len(x)).ravel() > 0
    _record_noise(seen, chunk, solutions)
    if misplaced := problem.in_use[seen.misplaced() & problem.goes_on()].tolist():
        solutions.mixup = f"the frames {misplaced} are not at their stated distances"
    solutions.conclude(systems, _evidence(seen, bool(misplaced), not problem.goes_on()))
    counters.budget.book(solutions.iterations, solutions.passes)


def _record_calibration(job: Job, seen: Assessment, x: Array, solutions: Solutions) -> PointSpread:
    found = seen.problem.model_of(seen.point.at)
    found = found.replace(covariance=seen.covariance * (found.wavelength / (2 * np.pi)) ** 2)
    freed = tuple(sorted({GROUPS[group] for group in seen.search.choice.names}))
    job = replace(job, refine=freed, gains={name: seen.gain(name) for name in freed})
    solutions.calibrate(job.stated or job.operator, found, job)
    solutions.remarks = [*_remarks(found, x, seen.misfit(), freed)]
    return found


def _record_noise(seen: Assessment, chunk: Chunk, solutions: Solutions) -> None:
    problem, systems, (dark, gain) = seen.problem, chunk.systems, seen.law
    level = problem.frames.unit * problem.unknowns.of(seen.point.at, "level")[0]
    shot = gain * max(level + (0 if chunk.pedestal is None else chunk.pedestal.min()), 0)
    solutions.background[systems], solutions.residual[systems] = level, seen.residual
    solutions.gain[systems], solutions.flat_variance[systems] = gain, dark
    solutions.read_noise[systems] = max(dark - shot, 0) ** 0.5
    flags = np.zeros(problem.stated.output_shape, bool)
    flags[problem.in_use] = seen.outliers
    solutions.outliers[systems] = len(rows := np.flatnonzero(flags))
    solutions.outlier_places.append((systems.repeat(len(rows)), rows))


def _evidence(seen: Assessment, is_misplaced: bool, cut_short: bool) -> Evidence:
    misfit, limit = seen.misfit(), _IMPERFECT if seen.disagreement > _AT_ODDS else _WRONG
    worst = max(seen.misfit(slice(k, k + 1)) for k in range(len(seen.point.light)))
    accepted = np.array([misfit < limit and worst < _WRONG_FRAME and not cut_short])
    findings = {"imperfect" if misfit > _IMPERFECT else "excess": _INTO_X * misfit}
    findings |= {"rival": seen.twin} if seen.twin else {}
    findings |= {"mixup": 1} if is_misplaced else {}
    errors = {key: np.array([error]) for key, error in findings.items()}
    own = np.array([max(seen.error, seen.disagreement)])
    return Evidence(accepted, np.zeros(1, bool), own, np.inf, np.array([cut_short]), errors)


def _remarks(model: PointSpread, x: Array, misfit: float, found: Collection[str]) -> Iterator[str]:
    waves, strehl = model.rms(x) / model.wavelength, model.strehl(x)
    yield f"The wavefront has {waves:.3g} waves rms, and a Strehl ratio of {strehl:.3g}."
    yield f"Beyond the noise, it misses the frames' amplitudes by {misfit:.1%}."
    numbers = [
        f"{name} {v:.3g}" for name, v in model.parameters.items() if name in found and not v.ndim
    ]
    if named := numbers + [f"the {name}" for name in ("distances", "shifts") if name in found]:
        yield f"Refined {', '.join(named)}."
