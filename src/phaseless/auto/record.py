"""From a finished search to the verdict and the figures of each system, in the user's units."""

import numpy as np

from phaseless.answers import Answers
from phaseless.arrays import TINY, Array, norms
from phaseless.auto.rivals import challenge
from phaseless.auto.run import Run
from phaseless.diagnostics.verdict import Status, judge
from phaseless.operators.coordinates import DiagonalInSpectrum


def record(run: Run, answers: Answers) -> None:
    search, problem, systems = run.search, run.problem, run.chunk.systems
    unique = run.job.operator.is_unique() or run.job.knowledge.sparse is not None
    determined = problem.frame.determined and unique and run.prepared.linked
    if determined and not run.job.assumed.instrument:  # other starts mean nothing to an instrument
        challenge(search, run.prepared.generic)
    fit, n = search.fit, answers.x.shape[-1]
    error = search.sharpen()
    status = judge(fit, determined, search.cut_short)
    x = np.nan_to_num(run.estimates()) if not np.isfinite(fit.z).all() else run.estimates()
    if not fit.exact.all():
        error = np.hypot(error, _note_noise(run, answers))
        status[(error > 0.5) & (status == Status.FITTED)] = Status.AMBIGUOUS
    if not problem.frame.determined:
        error = np.maximum(
            error,
            np.sqrt(
                1 - problem.n / min(problem.frame.columns.seen.sum(), run.prepared.core.shape[1])
            ),
        )
        answers.findings.add("dependent")
    elif not determined:
        error = np.maximum(error, 1)
        answers.findings.add("unlinked" if unique else "many")
    elif fit.rival.any():
        error = np.maximum(error, fit.rival * 0.1)
        answers.findings.add("rival")
    if fit.background.any() or fit.outlier.any():
        real = abs(fit.background) > 30 * fit.exact * fit.residual  # else only rounding
        answers.background[systems] = real * fit.background * problem.unit
        answers.outliers[systems] = fit.outlier.sum(axis=1)
        which, rows = np.nonzero(fit.outlier)
        answers.junk.append((systems[which], rows))
    if run.dark.any():
        status[run.dark], x[run.dark] = Status.NO_SIGNAL, 0
    answers.set_x(systems, x[..., :n])
    answers.seen = problem.frame.seen[:n]
    if isinstance(problem.frame.columns, DiagonalInSpectrum):
        answers.passband = problem.frame.columns
    if run.model.reference:
        answers.reference[systems] = x[:, n]
    answers.status[systems], answers.used[systems] = status, problem.used
    answers.residual[systems] = fit.residual
    answers.error[systems] = np.fmin(error, 2**0.5)
    run.budget.book(answers.iterations, answers.passes)


def _note_noise(run: Run, answers: Answers) -> Array:
    """Record the noise in the units of y. Returns the error that no averaging removes."""
    fit, unit, systems = run.search.fit, run.problem.unit, run.chunk.systems
    constant, linear, quadratic = (fit.variance * ~fit.exact[:, None]).T
    stated = run.job.assumed.noise
    pedestal = run.problem.pedestal
    flat = fit.background + (0 if pedestal is None else pedestal.min(axis=1))
    shot = linear * np.maximum(flat, 0)
    constant = constant + shot * (stated.read_noise == 0)
    answers.flat_variance[systems] = (constant + linear * fit.floor) * unit**2
    constant = np.maximum(constant - shot, 0)
    answers.read_noise[systems] = np.sqrt(constant) * unit
    answers.gain[systems], answers.relative[systems] = linear * unit, np.sqrt(quadratic)

    # A wrong model's misfit is no noise: it may lie wholly along x.
    level = norms(fit.z) ** 2
    found = constant + linear * level + quadratic * level**2 + TINY
    noise = found - quadratic * level**2 * (not stated.relative)
    if stated.gain or stated.read_noise:
        constant = constant if stated.read_noise is None else (stated.read_noise / unit) ** 2
        linear = linear if stated.gain is None else stated.gain / unit
        noise = constant + linear * level + (stated.relative or 0) ** 2 * level**2
    off = (found > 3 * noise) & (fit.residual > 1e-3) & run.accepted
    if off.mean() > 0.25:
        answers.findings.add("misfit")
    return off * fit.residual * np.sqrt(np.maximum(1 - noise / found, 0))
