"""What is known of each system of a batch, filled in chunk by chunk."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from phaseless.arrays import SINGLE_TOL, TINY, Array, floating, is_single
from phaseless.conditioning import Preconditioned
from phaseless.data.layout import Layout
from phaseless.data.measurements import Chunk
from phaseless.diagnostics.rings import Resolution
from phaseless.diagnostics.verdict import Evidence, judge
from phaseless.errors import InputError
from phaseless.jobs.job import Job
from phaseless.operators import Operator
from phaseless.operators.coordinates import DiagonalInSpectrum
from phaseless.problems.counters import Budget, Counters
from phaseless.problems.linear import Problem


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """The choices that hold for a whole batch."""

    real: bool  # x is
    reference: bool = False
    drift: Array | None = None  # a gain for each row
    rank: int | None = None  # so many x add up in y; None where x has no axis for that

    def modes(self, job: Job) -> int:
        return self.rank or (1 if self.real or job.prepared.core.is_complex else 2)

    def conjugates(self, job: Job) -> bool:
        """Whether conj(x) fits as x does."""
        return not self.rank and self.modes(job) == 2

    def pose(
        self, job: Job, scaled: Preconditioned, chunk: Chunk, budget: Budget, double: bool = False
    ) -> Problem:
        if job.device is not None:
            scaled = replace(
                scaled, fast=scaled.fast.on(job.device), exact=scaled.exact.on(job.device)
            )
        counters = Counters(chunk.systems, budget)
        counters.passes += scaled.passes
        problem = Problem.pose(scaled, chunk, self.real, self.modes(job), counters, double)
        if self.rank or job.assumed.nonnegative or job.operator.parameters:
            more = {"nonnegative": job.assumed.nonnegative, "parameters": job.operator.parameters}
            return replace(problem, separate=bool(self.rank), **more)  # type: ignore[arg-type]
        return problem


class Refinement(NamedTuple):
    """One quantity of an instrument, in the user's units."""

    before: Any
    """As it was stated; NaN if it was not."""
    after: Any
    gain: float
    """The share of the held-out misfit that freeing it removed; NaN if that was not tested."""


@dataclass
class Solutions:
    hypothesis: Hypothesis
    x: Array
    seen: Array
    status: Array
    residual: Array
    error: Array
    iterations: Array
    passes: Array
    used: Array
    gain: Array
    read_noise: Array
    relative: Array
    background: Array
    outliers: Array
    flat_variance: Array  # of an entry without signal: read noise, and shot noise of any flat light
    reference: Array
    outlier_places: list[tuple[Array, Array]] = field(default_factory=list)  # systems, rows
    findings: set[str] = field(default_factory=set)  # keys of `verdict.FINDINGS`
    remarks: list[str] = field(default_factory=list)
    mixup: str | None = None
    operator: Operator | None = None  # as refined
    fitted: tuple[str, ...] = ()  # the names by which `with_fitted` makes it from the user's
    calibration: dict[str, Refinement] = field(default_factory=dict)
    passband: DiagonalInSpectrum | None = None  # the frequencies of x that are seen
    resolution: Resolution | None = None  # of a single x, if its search has found that
    free: bool = True  # no prior or rank shapes x, so the Fisher information of A bounds its error
    file: Any = None  # the memory map of which x is a view, if any

    @staticmethod
    def blank(job: Job, hypothesis: Hypothesis, count: int | None = None) -> "Solutions":
        """As for systems without signal: those of the whole batch, or so many."""
        k, n = count or job.measurements.systems, job.operator.shape[1]
        types = job.operator.dtype, job.measurements.dtype
        floats = [is_single(dtype) for dtype in types if dtype.kind in "fc"]
        single = bool(floats) and all(floats) and job.assumed.tol >= SINGLE_TOL
        dtype = floating(single=single, is_complex=not hypothesis.real)
        modes, layout = (hypothesis.rank,) if hypothesis.rank else (), job.measurements.layout
        arrays: dict[str, Any] = {name: np.zeros(k) for name in _PER_SYSTEM}
        arrays |= {"reference": np.zeros(k, dtype), "status": np.empty(k, object)}
        free = job.rank == 1 and job.knowledge.is_empty and job.operator.is_linear
        free &= job.operator.matrices is None
        solutions = Solutions(hypothesis, seen=np.ones(n, bool), free=free, **arrays)
        solutions.status[:] = _DARK
        if job.out is None or count:
            solutions.x = np.zeros((k, *modes, n), dtype)
        else:
            shape = *layout.shape_of(job.operator.input_shape), *modes
            solutions.keep_in(job.out.allocate(shape, dtype), layout)
        return solutions

    def calibrate(self, stated: Operator, found: Operator, job: Job) -> None:
        """Keep the model as it was found."""
        setup = {k: v for k, v in found.setup.items() if not np.array_equal(v, stated.setup[k])}
        values = {name: found.parameters[name] for name in job.refine} | setup
        if not values:
            return
        self.operator, self.fitted = found.with_fitted(values), tuple(values)
        gains = dict(job.gains)
        gains["positions"] = gains.get("shifts", gains.get("scan_map", np.nan))
        gains["rotation"] = gains["mirrored"] = gains.setdefault("scan_map", gains["positions"])
        changes = found.changes_from(stated, job.refine).items()
        self.calibration = {k: Refinement(*pair, gains.get(k, np.nan)) for k, pair in changes}

    def conclude(self, systems: Array, evidence: Evidence) -> None:
        """Store the verdict on some systems."""
        self.status[systems], self.error[systems], findings = judge(evidence)
        self.findings |= findings

    def keep_in(self, file: Array, layout: Layout) -> None:
        """Make x a view of a memory map that has the user's axes."""
        self.file = file
        self.x = (layout.stack_modes if self.hypothesis.rank else layout.stack)(np.asarray(file))

    def set_x(self, systems: Array, x: Array) -> None:
        """Store estimates, unless their size is beyond the precision of the result."""
        limits, size = np.finfo(self.x.dtype), abs(x).reshape(len(x), -1).max(axis=1)
        size = np.where(size < 1 / TINY, size, 0)  # a fit that diverged is the verdict's matter
        if (beyond := (size > limits.max) | ((size > 0) & (size < limits.tiny))).any():
            raise InputError(
                f"x is of size {size[beyond][0]:.0e}, which {limits.dtype} cannot hold. "
                "Give A in other units, or in double precision."
            )
        self.x[systems] = x

    def take(self, systems: Array) -> "Solutions":
        """Of some systems, in rising order."""
        outlier_places = [
            (np.searchsorted(systems, which[own]), rows[own])
            for which, rows in self.outlier_places
            if (own := np.isin(which, systems)).any()
        ]
        values = {name: getattr(self, name)[systems] for name in _PER_SYSTEM}
        return replace(self, outlier_places=outlier_places, file=None, **values)

    def put(self, systems: Array, part: "Solutions") -> None:
        for name in _PER_SYSTEM:
            getattr(self, name)[systems] = getattr(part, name)
        self.outlier_places += [(systems[which], rows) for which, rows in part.outlier_places]
        self.findings |= part.findings
        self.remarks, self.mixup = part.remarks or self.remarks, part.mixup or self.mixup
        self.operator, self.passband = (
            part.operator or self.operator,
            part.passband or self.passband,
        )
        self.fitted, self.calibration = part.fitted, part.calibration
        self.resolution = part.resolution
        if part.used.any():
            self.seen = part.seen


_DARK = judge(Evidence.of_nothing(1, dark=True)).status
_PER_SYSTEM = [f.name for f in fields(Solutions) if f.type is Array and f.name != "seen"]
