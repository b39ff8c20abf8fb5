"""Some systems of a job, searched under one model, and written down."""

from dataclasses import replace

import numpy as np

from phaseless.answers import Answers, Model
from phaseless.arrays import TINY, Array, norms, take
from phaseless.auto.rivals import challenge
from phaseless.auto.search import Search
from phaseless.diagnostics.darkness import is_empty, looks_like_noise
from phaseless.diagnostics.verdict import Status, is_accepted, judge
from phaseless.initializers import Start
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.meter import Budget, Meter
from phaseless.operators.coordinates import DiagonalInSpectrum
from phaseless.problem import Problem


def lit_part(job: Job, systems: Array) -> Chunk | None:
    chunk = job.measurements.chunk(systems)
    empty = is_empty(chunk, job.measurements.systems > 1)
    return chunk if not empty.any() else None if empty.all() else take(chunk, ~empty)


class Run:
    def __init__(
        self, job: Job, model: Model, chunk: Chunk, budget: Budget, start: Start | None = None
    ) -> None:
        self.job, self.model, self.chunk, self.budget = job, model, chunk, budget
        self.prepared = job.prepared.with_reference if model.reference else job.prepared
        self._begin(start or job.start, white=False)

    def _begin(self, start: Start, white: bool) -> None:
        job, model, modes = self.job, self.model, self.model.modes(self.job)
        frame = self.prepared.frame(model.real, job.measurements.systems * modes, white)
        if model.drift is not None:
            frame = replace(
                frame, rows=(1 if frame.rows is None else frame.rows) / model.drift**0.5
            )
        meter = Meter(self.chunk.systems, self.budget)
        meter.passes += frame.passes
        self.problem = Problem.pose(frame, self.chunk, model.real, modes, meter)
        self.search = Search(self.problem, job.assumed, start, job.rng)
        self.dark = np.zeros(len(self.chunk.y), bool)
        lost = np.flatnonzero(self.search.fit.error > 0.3)
        if len(lost) and job.measurements.systems > 1:
            bright = np.quantile(job.measurements.sample[1], 0.95)
            dim = job.measurements.contrast(self.chunk.systems[lost]) <= 0.2 * bright
            self.dark[lost] = dim & looks_like_noise(self.chunk, lost)
            self.search.hopeless |= self.dark

    @property
    def accepted(self) -> Array:
        return is_accepted(self.search.fit)

    @property
    def settled(self) -> bool:
        return bool((self.accepted | self.dark).all())

    def escalate(self, effort: int = 2) -> None:
        if effort and not self.problem.frame.white and self.prepared.can_whiten:
            self.search.escalate(1)
            if self.search.doubtful().any() and not self.search.cut_short:
                x = np.nan_to_num(self.estimates())
                self._begin(lambda problem, rng: problem.to_z(x), white=True)
        self.search.escalate(effort)

    def estimates(self) -> Array:
        return self.problem.to_x(self.search.fit.z)

    def write(self, answers: Answers) -> None:
        search, problem, systems = self.search, self.problem, self.chunk.systems
        determined = problem.frame.determined and self.prepared.linked
        if (
            determined and not self.prepared.core.faint
        ):  # other starts mean nothing to an instrument
            challenge(search, self.prepared.generic)
        fit, n = search.fit, answers.x.shape[1]
        error = search.sharpen()
        status = judge(fit, determined, search.cut_short)
        x = np.nan_to_num(self.estimates()) if not np.isfinite(fit.z).all() else self.estimates()
        if not fit.exact.all():
            error = np.hypot(error, self._note_noise(answers))
            status[(error > 0.5) & (status == Status.FITTED)] = Status.AMBIGUOUS
        if not problem.frame.determined:
            error = np.maximum(error, np.sqrt(1 - problem.n / problem.frame.columns.seen.sum()))
            answers.findings.add("dependent")
        elif not determined:
            error = np.maximum(error, 1)
            answers.findings.add("unlinked")
        elif fit.rival.any():
            error = np.maximum(error, fit.rival * 0.1)
            answers.findings.add("rival")
        if fit.background.any() or fit.outlier.any():
            real = abs(fit.background) > 30 * fit.exact * fit.residual  # else only rounding
            answers.background[systems] = real * fit.background * problem.unit
            answers.outliers[systems] = fit.outlier.sum(axis=1)
            which, rows = np.nonzero(fit.outlier)
            answers.junk.append((systems[which], rows))
        if self.dark.any():
            status[self.dark], x[self.dark] = Status.NO_SIGNAL, 0
        answers.x[systems], answers.seen = x[:, :n], problem.frame.seen[:n]
        if isinstance(problem.frame.columns, DiagonalInSpectrum):
            answers.passband = problem.frame.columns
        if self.model.reference:
            answers.reference[systems] = x[:, n]
        answers.status[systems], answers.used[systems] = status, problem.used
        answers.residual[systems] = fit.residual
        answers.error[systems] = np.fmin(error, 2**0.5)
        self.budget.book(answers.iterations, answers.passes)

    def _note_noise(self, answers: Answers) -> Array:
        """Record the noise in the units of y. Returns the error that no averaging removes."""
        fit, unit, systems = self.search.fit, self.problem.unit, self.chunk.systems
        constant, linear, quadratic = (fit.variance * ~fit.exact[:, None]).T
        stated = self.job.assumed.noise
        pedestal = self.problem.pedestal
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
        off = (found > 3 * noise) & (fit.residual > 1e-3) & self.accepted
        if off.mean() > 0.25:
            answers.findings.add("misfit")
        return off * fit.residual * np.sqrt(np.maximum(1 - noise / found, 0))
