"""What is known of each system of a batch, filled in chunk by chunk."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from phaseless.arrays import Array, floating, is_single
from phaseless.conditioning import Frame
from phaseless.diagnostics.verdict import Status
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.meter import Budget, Meter
from phaseless.operators import Operator
from phaseless.operators.coordinates import DiagonalInSpectrum
from phaseless.problem import Problem


@dataclass(frozen=True, eq=False)
class Model:
    """The choices that hold for a whole batch."""

    real: bool  # x is
    reference: bool = False
    drift: Array | None = None  # a gain for each row
    rank: int | None = None  # so many x add up in y; None where x has no axis for that

    def modes(self, job: Job) -> int:
        return self.rank or (1 if self.real or job.prepared.core.is_complex else 2)

    def pose(
        self, job: Job, frame: Frame, chunk: Chunk, budget: Budget, double: bool = False
    ) -> Problem:
        meter = Meter(chunk.systems, budget)
        meter.passes += frame.passes
        problem = Problem.pose(frame, chunk, self.real, self.modes(job), meter, double)
        if self.rank or job.assumed.nonnegative:
            return replace(problem, separate=bool(self.rank), nonnegative=job.assumed.nonnegative)
        return problem


@dataclass
class Answers:
    model: Model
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
    junk: list[tuple[Array, Array]] = field(default_factory=list)  # (systems, rows) of outliers
    findings: set[str] = field(default_factory=set)  # keys of `diagnostics.message.FINDINGS`
    remarks: list[str] = field(default_factory=list)
    mixup: str | None = None
    operator: Operator | None = None  # as refined
    passband: DiagonalInSpectrum | None = None  # the frequencies of x that are seen
    free: bool = True  # no prior or rank shapes x, so the Fisher information of A bounds its error

    @staticmethod
    def blank(job: Job, model: Model) -> "Answers":
        """As for systems without signal."""
        k, n = job.measurements.systems, job.operator.shape[1]
        types = job.operator.dtype, job.measurements.values.dtype
        floats = [is_single(dtype) for dtype in types if dtype.kind in "fc"]
        single = bool(floats) and all(floats) and job.assumed.tol >= 1e-6
        dtype = floating(single=single, is_complex=not model.real)
        arrays: dict[str, Any] = {f.name: np.zeros(k) for f in fields(Answers) if f.type is Array}
        arrays |= {
            "x": np.zeros((k, model.rank, n) if model.rank else (k, n), dtype),
            "reference": np.zeros(k, dtype),
        }
        arrays |= {"seen": np.ones(n, bool), "status": np.full(k, Status.NO_SIGNAL)}
        return Answers(model, **arrays, free=job.rank == 1 and job.knowledge.is_empty)
