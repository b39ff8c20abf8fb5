"""Limited-memory BFGS for a batch, at one sweep a step.

The inverse Hessian is applied in the compact form of Byrd, Nocedal and Schnabel (1994), so that a
step is a few matrix products whatever the memory. There is no inner line search, which would hold
a batch up for its slowest system: a step that goes uphill is not taken, but its curvature is kept.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from phaseless import likelihoods
from phaseless.arrays import (
    Array,
    beside,
    copy_of,
    download,
    dtype_of,
    each,
    flat_real,
    namespace,
    norms,
    unflattened,
    zeros,
)
from phaseless.methods.base import Method, State, StoppingRule
from phaseless.methods.preconditioners import Preconditioner, weak_modes
from phaseless.problems.linear import Problem
from phaseless.runtime.pointwise import Pointwise

Sweep: TypeAlias = Callable[[Problem, Array, Pointwise], tuple[Array, Array]]


@dataclass
class QuasiNewton(State):
    stage: Pointwise
    lever: Array | None  # how far the last unknown moves the loss's first parameter
    point: Array  # the unknowns as one real vector for each system
    gradient: Array
    descent: Array  # the next step is minus this
    steps: Array  # (systems, memory, unknowns), a ring
    changes: Array  # of the gradient over each step
    curvatures: Array  # step · change
    triangle: Array  # the inverse of triu(steps @ changes.T)
    # Those arrays lie where z does. The numbers below, one for each system, are NumPy's.
    scale: Array  # of the inverse Hessian outside the memory
    nominal: Array  # that scale for a Gaussian A
    preconditioner: Preconditioner | None
    trust: Array | None = None  # shortens the steps of systems that have just failed one

    @property
    def parameter(self) -> Array:
        """How far the loss's first parameter has moved."""
        if self.lever is None:
            return np.zeros(len(self.rss))
        return self.lever * download(self.point[:, -1])

    @property
    def softness(self) -> Array:
        """The largest inverse curvature among the remembered steps."""
        lengths = download(namespace(self.steps).vecdot(self.steps, self.steps))
        inverse = np.diagonal(download(self.triangle), axis1=1, axis2=2)
        return np.maximum((lengths * inverse).max(axis=1), self.scale)


@dataclass(frozen=True)
class LBFGS(Method):
    """L-BFGS on any smooth loss (Liu and Nocedal 1989)."""

    loss: Callable[[Problem], Pointwise] = likelihoods.amplitude
    memory: int | None = None
    """By default 8 pairs, or 4 where they would not stay in cache."""
    slack: float = 3e-4
    """Stop once the next step promises less than this share of the loss."""
    lever: Callable[[Problem], Array] | None = None
    """Fit the loss's first parameter too, in these units."""
    sweep: Sweep | None = None
    """Gives the loss and its gradient, in place of the problem's own sweep."""

    steady: bool = False
    """Keep the scale of a Gaussian A while the steps bear it out, as conjugate gradients would."""
    preconditioner: Preconditioner | None = None
    rounds_to = 0

    @property
    def portable(self) -> bool:  # type: ignore[override]
        return self.sweep is None

    def init(self, problem: Problem, z: Array) -> QuasiNewton:
        point, lever = flat_real(z), None
        if self.lever is not None:
            lever = self.lever(problem)
            point = namespace(z).concat([point, zeros((len(lever), 1), point)], axis=1)
        k, width = point.shape
        memory = self.memory or (8 if k * width <= 1 << 16 else 4)
        ring = zeros((k, memory, width), point), zeros((k, memory, width), point)
        history = *ring, zeros((k, memory), point), zeros((k, memory, memory), point)
        scale = (problem.parts / np.maximum(problem.used, 1)).astype(dtype_of(point))
        stage = self.loss(problem)
        z, rss, gradient = _evaluate(self.sweep, problem, stage, lever, point)
        vectors = point, gradient, each(scale, gradient) * gradient
        preconditioner = self.preconditioner or (weak_modes(problem) if problem.modes > 1 else None)
        return QuasiNewton(z, rss, stage, lever, *vectors, *history, scale, scale, preconditioner)

    def step(self, problem: Problem, state: QuasiNewton, iteration: int) -> QuasiNewton:
        steps, changes, triangle = state.steps, state.changes, state.triangle
        xp, slot, step = namespace(steps), iteration % steps.shape[1], state.descent
        step *= -1 if state.trust is None else each(-state.trust, step)
        point = state.point + step
        z, rss, gradient = _evaluate(self.sweep, problem, state.stage, state.lever, point)
        change = gradient - state.gradient

        curvature = xp.vecdot(step, change)
        inverse, scale = 1 / curvature, download(curvature / xp.vecdot(change, change))
        downhill = rss <= state.rss
        if np.count_nonzero(downhill * scale > 0) == len(rss):
            state.trust = None
        else:
            convex = (scale > 0) & np.isfinite(scale * download(inverse))
            scale, rss = np.where(convex, scale, state.scale), np.where(downhill, rss, state.rss)
            flat, uphill = beside(~convex, step), beside(~downhill, step)
            for part in (step, change, inverse):
                part[flat] = 0
            for new, old in ((point, state.point), (gradient, state.gradient), (z, state.z)):
                new[uphill] = old[uphill]
            trust = np.ones_like(scale) if state.trust is None else state.trust
            state.trust = np.where(downhill, 1, trust * 0.4)
        if self.steady:
            scale = np.where(abs(scale / state.nominal - 1) < 0.6, state.nominal, scale)
        state.z, state.rss, state.point, state.gradient = z, rss, point, gradient
        state.scale, steps[:, slot, :], changes[:, slot, :] = scale, step, change

        # The slot held the oldest pair, whose column is empty but for the diagonal.
        triangle[:, slot, :] = 0
        triangle[:, :, slot] = (triangle @ (steps @ change[..., None]))[..., 0] * -inverse[:, None]
        triangle[:, slot, slot], state.curvatures[:, slot] = inverse, curvature

        along = (triangle @ (steps @ gradient[..., None])).mT
        descent = gradient[:, None, :] - along @ changes
        if state.preconditioner is not None:
            _precondition(problem, state, descent[:, 0, :], change)
        descent *= each(scale, descent)
        along = along * state.curvatures[:, None, :] - descent @ changes.mT
        descent += (along @ triangle) @ steps
        state.descent = descent[:, 0, :]
        return state

    def stopping_rule(self, problem: Problem, state: QuasiNewton, goal: Array) -> StoppingRule:
        return _Descended(goal**2 * problem.m / 2, goal, self.slack, state.rss)


def _precondition(problem: Problem, state: QuasiNewton, descent: Array, change: Array) -> None:
    """Precondition a descent in place, scaled to leave the last step's curvature as it was."""
    assert state.preconditioner is not None
    at = state.z if problem.origin is None else problem.origin
    apply, xp = state.preconditioner(at, state.rss), namespace(descent)
    own = slice(0, descent.shape[1] - (state.lever is not None))

    def applied(flat: Array) -> Array:
        return flat_real(apply(unflattened(flat[:, own], problem.modes, problem.dtype.kind == "c")))

    gain = download(xp.vecdot(change[:, own], applied(change))) / norms(change[:, own]) ** 2
    known = beside(gain[:, None] > 0, descent)
    descent[:, own] = xp.where(known, applied(descent) / each(gain, descent), descent[:, own])


def _evaluate(
    own: Sweep | None, problem: Problem, stage: Pointwise, lever: Array | None, point: Array
) -> tuple[Array, Array, Array]:
    """Return the z of a point, its loss, and the gradient in the point."""
    sweep, is_complex = own or type(problem).sweep, problem.dtype.kind == "c"
    if lever is None:
        z = unflattened(point, problem.modes, is_complex)
        gradient, sums = sweep(problem, z, stage)
        return z, sums[0], flat_real(gradient)
    assert stage.parameters is not None
    parameters = stage.parameters.copy()
    parameters[:, 0] += lever * download(point[:, -1])
    z = unflattened(copy_of(point[:, :-1]), problem.modes, is_complex)
    gradient, sums = sweep(problem, z, stage._replace(parameters=parameters))
    parts = flat_real(gradient), each(lever * sums[1] / 2, point)
    return z, sums[0], namespace(point).concat(parts, axis=1)


@dataclass
class _Descended(StoppingRule):
    near: Array  # no larger loss can be within the goal
    goal: Array
    slack: float
    rss: Array  # a step ago

    def finished(self, problem: Problem, state: QuasiNewton, iteration: int) -> Array | None:
        rss, earlier, self.rss = state.rss, self.rss, state.rss
        if np.count_nonzero((self.near < rss) & (rss + rss < earlier)) == len(rss):
            return None  # falling fast, and not yet near: the usual case, and quick to see
        promise = download(namespace(state.point).vecdot(state.gradient, state.descent))
        going = promise > self.slack * rss
        if state.trust is not None:
            going &= state.trust > 1e-3
        if np.count_nonzero(going & (state.rss > self.near)) == len(going):
            return None
        # Slow progress means soft directions that the memory has not seen.
        margin = (1.4 + 8 / problem.unknowns) * max(1, iteration / 20)
        return ~going | (margin * np.sqrt(state.rss * state.softness) <= self.goal)
