"""Squared differences of amplitudes, and of intensities."""

from typing import Any

import numpy as np

from phaseless.arrays import Array, namespace, power_of
from phaseless.problems.linear import Problem
from phaseless.runtime.pointwise import Pointwise, Rule

DARK = np.float32(1e-30)  # keeps a field of exactly zero from dividing by zero


def modulus_of(u: Array) -> Array:
    """Return the amplitudes (systems, m) of fields (systems, modes, m), none of which is zero."""
    return namespace(u).sqrt(power_of(u) + float(DARK))


def amplitude_rule(power: Any, target: Any, row: Any, parameters: Any) -> tuple[Any, Any]:
    modulus = np.sqrt(power + DARK)
    misfit = modulus - target
    return misfit / modulus, misfit


def intensity_rule(power: Any, target: Any, row: Any, parameters: Any) -> tuple[Any, Any]:
    misfit = power + parameters[0] * row - target
    return misfit + misfit, misfit


def stage(problem: Problem, rule: Rule, target: Array, weight: Array | None = None) -> Pointwise:
    """A rule on a problem's used entries. `weight` must be zero on the others."""
    return Pointwise(
        rule,
        problem.working(target),
        problem.weight if weight is None else weight.astype(np.float32, copy=False),
        problem.censored,
        offset=problem.offset,
    )


def parameters(problem: Problem, *columns: Any) -> Array:
    """Up to three numbers for each system, as a rule receives them."""
    table = np.zeros((len(problem.y), 3))
    for i, column in enumerate(columns):
        table[:, i] = column
    return problem.working(table)


def amplitude(problem: Problem, weight: Array | None = None) -> Pointwise:
    """½ Σ weight · (|u| − √y)²."""
    return stage(problem, amplitude_rule, problem.amplitudes, weight)


def intensity(problem: Problem, weight: Array | None = None, background: Any = 0) -> Pointwise:
    """½ Σ weight · (|u|² + background − y)², for a background that is flat on the detector."""
    rows = problem.A.rows
    return stage(problem, intensity_rule, problem.y, weight)._replace(
        parameters=parameters(problem, background),
        row=None if rows is None else problem.working(rows**2),
    )


def background_scale(problem: Problem, weight: Array) -> Array:
    """Return the change in the background that has the curvature of a unit change in z."""
    rows = problem.A.rows
    curvature = weight.sum(axis=1, dtype=float) if rows is None else weight @ rows**4
    return np.sqrt(problem.m / problem.parts / (curvature + 1e-30))
