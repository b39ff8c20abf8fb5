"""Descent on an ill-conditioned instrument, in ever longer rounds while they pay."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from phaseless.arrays import Array
from phaseless.methods.lbfgs import LBFGS
from phaseless.methods.loop import iterate
from phaseless.methods.refinement import descend
from phaseless.metrics import relative_error
from phaseless.operators.instrument import Instrument
from phaseless.operators.joint import PER_FRAME, Joint
from phaseless.problem import Problem

_ROUNDS = 20, 40, 80, 160, 320, 640, 1280, 1280  # each as long as all before it
_WORTHWHILE = 0.85  # of the loss, which a round must get below to earn another


def _movement(problem: Problem, x: Array, earlier: Array) -> float:
    return float(relative_error(earlier[:, problem.frame.seen], x[:, problem.frame.seen]))


def settle(problem: Problem, x: Array, tol: float) -> tuple[Array, float, bool]:
    """x, how far the last round moved it, and whether the loss has stopped falling."""
    z, goal, residual = problem.to_z(x), np.full(1, tol / 10), np.full(1, np.inf)
    method = LBFGS(memory=10, slack=1e-6)
    for steps in _ROUNDS:
        end = descend(problem, z, goal, steps, lambda *stage: method, residual)
        x, earlier = problem.to_x(end.z), x
        # A fit this close has a true model behind it, and is worth the wait.
        worthwhile = _WORTHWHILE if end.residual[0] > 0.01 else 0.97
        finished = end.finished[0] or end.residual[0] ** 2 > worthwhile * residual[0] ** 2
        if finished:
            break
        z, residual = end.z, end.residual
    return x, _movement(problem, x, earlier), bool(finished)


def settle_jointly(
    instrument: Instrument, x: Array, names: Collection[str], posed: Problem
) -> tuple[Instrument, Array, float]:
    """x and the parameters together; and how far the last round moved x."""
    root, earlier = np.sqrt(posed.unit[0]), np.inf
    core, fourier = instrument.in_own_basis()
    assert isinstance(core, Instrument)
    z = (x if fourier is None else fourier.forward(x))[0] / root
    for steps in _ROUNDS[:6]:  # the scales of the unknowns are found anew for each
        before = z
        joint = Joint(core, z, names)
        frame = replace(posed.frame, exact=joint, fast=joint)
        # Whoever watches expects estimates of x, which this vector is not.
        budget = posed.meter.budget
        watch, budget.watch = budget.watch, None
        problem = replace(posed, frame=frame, dtype=joint.dtype)
        end = iterate(
            LBFGS(memory=8, slack=1e-5),
            problem,
            np.zeros((1, 1, joint.shape[1])),
            np.zeros(1),
            steps,
            ("z", "rss"),
        )
        budget.watch = watch
        core, z = joint.at(end["z"])
        if not 1e-11 * posed.m < end["rss"][0] < _WORTHWHILE * earlier:
            break
        earlier = end["rss"][0]

    pair = np.stack([z, before]) * root
    pair = pair if fourier is None else fourier.inverse(pair)
    x, moved = pair[0].reshape(instrument.input_shape), _movement(posed, pair[:1], pair[1:])
    fitted = {name: core.parameters[name] for name in names}
    if "gains" in names:
        typical = np.exp(np.log(fitted["gains"][instrument.in_use]).mean())
        fitted["gains"], x = fitted["gains"] / typical, x * np.sqrt(typical)
    for name in set(PER_FRAME) & set(names):
        fitted[name] = _interpolated(fitted[name], instrument.in_use)
    instrument, x = instrument.replace(**fitted).gauged(x, names)
    return instrument, x.reshape(1, -1), moved


def _interpolated(values: Array, known: Array) -> Array:
    """Along the frames' own order, which is usually that of time."""
    index = np.arange(len(known))
    columns = [np.interp(index, index[known], c[known]) for c in values.reshape(len(known), -1).T]
    return np.transpose(columns).reshape(values.shape)
