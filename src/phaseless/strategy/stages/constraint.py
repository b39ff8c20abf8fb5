"""What is known of x, as a projection for reflections."""

import numpy as np

from phaseless.arrays import Array, power_of
from phaseless.conditioning import Prepared
from phaseless.conditioning.subspace import on_support
from phaseless.data.measurements import Chunk
from phaseless.jobs.job import Job
from phaseless.priors.sparse import largest
from phaseless.priors.support import wrapped
from phaseless.problems.linear import Problem

_WRAP_EVERY = 20  # steps
# Blurs in pixels, and shares of the peak above which an entry belongs to the object.
_OF_AUTOCORRELATION = 1, 0.02  # so low that the object lies within it wherever it sits
_FIRST_BLUR, _SHARPENING, _LAST_BLUR, _SHARE = 3, 0.9, 1.5, 0.08  # after Marchesini et al. (2003)
_WITH_MARGIN = 2, 0.003  # holds the object's faint edge


class Constraint:
    """Projects z onto what is known of it, and draws a shrink-wrap tighter on the way."""

    def __init__(self, job: Job, problem: Problem, chunk: Chunk) -> None:
        self.job, self.problem, sparse = job, problem, job.knowledge.sparse
        self.k = None if sparse is None or sparse.basis is not None else sparse.k
        self.wraps = job.knowledge.shrink_wrap is not None
        self.allowed: Array | None = None
        if self.wraps and job.knowledge.support is None:
            autocorrelation = job.operator.autocorrelation(
                chunk.y.reshape(job.operator.output_shape)
            )
            assert autocorrelation is not None
            self.allowed = wrapped(autocorrelation, *_OF_AUTOCORRELATION).ravel()

    def __call__(self, z: Array, iteration: int) -> Array:
        if self.problem.nonnegative:
            z = np.maximum(z, 0)
        if self.k is not None:
            z = z * largest(power_of(z), self.k)[:, None]
        if (given := self.job.knowledge.shrink_wrap) and iteration % _WRAP_EVERY == 0:
            blur = max(_FIRST_BLUR * _SHARPENING ** (iteration / _WRAP_EVERY), _LAST_BLUR)
            x = self.problem.to_x(z if self.allowed is None else z * self.allowed)
            x = x.reshape(self.job.operator.input_shape)
            flags = wrapped(x, given.blur or blur, given.threshold or _SHARE)
            self.allowed = self.problem.to_z(flags.reshape(1, -1) * 1.0)[0, 0] != 0
        return z if self.allowed is None else z * self.allowed

    def around(self, x: Array) -> Prepared:
        """Return the operator on the support of x, with a margin."""
        prepared = self.job.prepared
        flags = wrapped(x.reshape(self.job.operator.input_shape), *_WITH_MARGIN)
        return on_support(prepared, prepared.coordinates_of(flags.ravel() * 1.0) > 0)
