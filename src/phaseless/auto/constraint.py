"""What is known of x, as a projection for reflections."""

import numpy as np

from phaseless.arrays import Array, power_of
from phaseless.conditioning import Prepared
from phaseless.conditioning.subspace import Within, on_support
from phaseless.job import Job
from phaseless.measurements import Chunk
from phaseless.priors.sparse import largest
from phaseless.priors.support import wrapped
from phaseless.problem import Problem

_WRAP_EVERY = 20


class Constraint:
    """Projects z onto what is known of it, and draws a shrink-wrap tighter on the way."""

    def __init__(self, job: Job, problem: Problem, chunk: Chunk) -> None:
        self.job, self.problem, sparse = job, problem, job.knowledge.sparse
        self.k = None if sparse is None or sparse.basis is not None else sparse.k
        self.wraps = job.knowledge.shrink_wrap
        self.allowed: Array | None = None
        if self.wraps and job.knowledge.support is None:
            outline = job.operator.outline(chunk.y.reshape(job.operator.output_shape))
            assert outline is not None
            self.allowed = wrapped(outline, 1, 0.02).ravel()

    def __call__(self, z: Array, iteration: int) -> Array:
        if self.problem.nonnegative:
            z = np.maximum(z, 0)
        if self.k is not None:
            z = z * largest(power_of(z), self.k)[:, None]
        if self.wraps and iteration % _WRAP_EVERY == 0:
            blur = max(3 * 0.9 ** (iteration / _WRAP_EVERY), 1.5)
            x = self.problem.to_x(z if self.allowed is None else z * self.allowed)
            flags = wrapped(x.reshape(self.job.operator.input_shape), blur, 0.08)
            self.allowed = self.problem.to_z(flags.reshape(1, -1) * 1.0)[0, 0] != 0
        return z if self.allowed is None else z * self.allowed

    def around(self, x: Array) -> Prepared:
        """With a margin, which must hold the object's faint edge."""
        prepared = self.job.prepared
        flags = wrapped(x.reshape(self.job.operator.input_shape), 2, 0.003)
        if isinstance(prepared, Within):
            flags = prepared.subspace.expand_adjoint(flags.ravel() * 1.0) > 0
        return on_support(prepared, flags)
