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
from phaseless.arrays import Array, each, flat_real, norms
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
    scale: Array  # of the inverse Hessian outside the memory
    nominal: Array  # that scale for a Gaussian A
    preconditioner: Preconditioner | None
    trust: Array | None = None  # shortens the steps of systems that have just failed one

    @property
    def parameter(self) -> Array:
        """How far the loss's first parameter has moved."""
        return np.zeros(len(self.z)) if self.lever is None else self.lever * self.point[:, -1]

    @property
    def softness(self) -> Array:
        """The largest inverse curvature among the remembered steps."""
        lengths = np.vecdot(self.steps, self.steps)
        inverse = np.diagonal(self.triangle, axis1=1, axis2=2)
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

    def init(self, problem: Problem, z: Array) -> QuasiNewton:
        point, lever = flat_real(z), None
        if self.lever is not None:
            lever = self.lever(problem)
            point = np.pad(point, ((0, 0), (0, 1)))
        (k, width), real = point.shape, point.dtype
        memory = self.memory or (8 if point.size <= 1 << 16 else 4)
        steps, changes = np.zeros((2, k, memory, width), real)
        triangle = np.zeros((k, memory, memory), real)
        scale = (problem.parts / np.maximum(problem.used, 1)).astype(real)
        stage = self.loss(problem)
        z, rss, gradient = _evaluate(self.sweep, problem, stage, lever, point)
        history = steps, changes, np.zeros((k, memory), real), triangle
        descent = scale[:, None] * gradient
        preconditioner = self.preconditioner or (weak_modes(problem) if problem.modes > 1 else None)
        return QuasiNewton(
            z, rss, stage, lever, point, gradient, descent, *history, scale, scale, preconditioner
        )

    def step(self, problem: Problem, state: QuasiNewton, iteration: int) -> QuasiNewton:
        steps, changes, triangle = state.steps, state.changes, state.triangle
        slot = iteration % steps.shape[1]
        step = np.negative(state.descent, out=steps[:, slot])
        if state.trust is not None:
            step *= state.trust[:, None]
        point = state.point + step
        z, rss, gradient = _evaluate(self.sweep, problem, state.stage, state.lever, point)
        change = np.subtract(gradient, state.gradient, out=changes[:, slot])

        overlaps = np.matvec(steps, change)
        curvature = overlaps[:, slot]
        inverse, scale = np.reciprocal(curvature), curvature / np.vecdot(change, change)
        downhill = rss <= state.rss
        if np.count_nonzero(downhill * scale > 0) == len(rss):
            state.trust = None
        else:
            convex = (scale > 0) & np.isfinite(scale * inverse)
            inverse, scale = np.where(convex, inverse, 0), np.where(convex, scale, state.scale)
            for part in (step, change, overlaps):
                part[~convex] = 0
            for new, old in ((point, state.point), (gradient, state.gradient), (rss, state.rss)):
                new[~downhill] = old[~downhill]
            z[~downhill] = state.z[~downhill]
            trust = np.ones_like(scale) if state.trust is None else state.trust
            state.trust = np.where(downhill, 1, trust * 0.4)
        if self.steady:
            scale = np.where(abs(scale / state.nominal - 1) < 0.6, state.nominal, scale)
        state.z, state.rss, state.point, state.gradient = z, rss, point, gradient
        state.scale = scale

        # The slot held the oldest pair, whose column is empty but for the diagonal.
        triangle[:, slot] = 0
        np.multiply(np.matvec(triangle, overlaps), -inverse[:, None], out=triangle[:, :, slot])
        triangle[:, slot, slot], state.curvatures[:, slot] = inverse, curvature

        along = np.matvec(triangle, np.matvec(steps, gradient))
        descent = gradient - np.vecmat(along, changes)
        if state.preconditioner is not None:
            _precondition(problem, state, descent, change)
        descent *= scale[:, None]
        along *= state.curvatures
        along -= np.matvec(changes, descent)
        descent += np.vecmat(np.vecmat(along, triangle), steps)
        state.descent = descent
        return state

    def stopping_rule(self, problem: Problem, state: QuasiNewton, goal: Array) -> StoppingRule:
        return _Descended(goal**2 * problem.m / 2, goal, self.slack, state.rss)


def _precondition(problem: Problem, state: QuasiNewton, descent: Array, change: Array) -> None:
    """In place, and scaled to leave the curvature of the last step as it was."""
    assert state.preconditioner is not None
    apply = state.preconditioner(state.z if problem.origin is None else problem.origin, state.rss)
    shape, width = state.z.shape, flat_real(state.z).shape[1]
    direction, last = (v[:, :width].view(problem.dtype).reshape(shape) for v in (descent, change))
    gain = np.vecdot(flat_real(last), flat_real(apply(last))) / norms(last) ** 2
    known = each(gain > 0, direction)
    direction[:] = np.where(known, apply(direction) / each(gain, direction), direction)


def _evaluate(
    own: Sweep | None, problem: Problem, stage: Pointwise, lever: Array | None, point: Array
) -> tuple[Array, Array, Array]:
    k, sweep = len(point), own or type(problem).sweep
    if lever is None:
        z = point.view(problem.dtype).reshape(k, problem.modes, -1)
        gradient, sums = sweep(problem, z, stage)
        return z, sums[0], gradient.reshape(k, -1).view(point.dtype)
    assert stage.parameters is not None
    parameters = stage.parameters.copy()
    parameters[:, 0] += lever * point[:, -1]
    z = point[:, :-1].copy().view(problem.dtype).reshape(k, problem.modes, -1)
    gradient, sums = sweep(problem, z, stage._replace(parameters=parameters))
    slope = (lever * sums[1] / 2).astype(point.dtype)
    return z, sums[0], np.column_stack([flat_real(gradient), slope])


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
        promise = np.vecdot(state.gradient, state.descent)
        going = promise > self.slack * rss
        if state.trust is not None:
            going &= state.trust > 1e-3
        if np.count_nonzero(going & (state.rss > self.near)) == len(going):
            return None
        # Slow progress means soft directions that the memory has not seen.
        margin = (1.4 + 8 / problem.unknowns) * max(1, iteration / 20)
        return ~going | (margin * np.sqrt(state.rss * state.softness) <= self.goal)
