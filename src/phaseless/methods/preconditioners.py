"""Longer steps along the directions in which the loss is known to be soft."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from phaseless.arrays import Array, abs2, beside, cast, conj, download, dtype_of
from phaseless.problems.linear import Problem

Preconditioner: TypeAlias = Callable[[Array, Array], Callable[[Array], Array]]
"""From z and its Σ misfit², a map of directions that is about the inverse Hessian, to a factor."""


def weak_modes(problem: Problem) -> Preconditioner:
    """The loss is as soft along a mode as that mode is weak.

    The residual damps this for a mode that is still to be found (Zhang, Fattahi and Zhang 2021).
    """

    def at(z: Array, rss: Array) -> Callable[[Array], Array]:
        energies, axes = np.linalg.eigh(np.nan_to_num(download(z @ conj(z).mT)))
        damping = 0.3 * np.sqrt(rss / problem.m)[:, None] + 1e-6 * energies[:, -1:]
        mix = (axes * ((energies + damping) ** -0.75)[:, None]) @ axes.conj().mT
        return lambda direction: beside(mix.astype(dtype_of(direction)), direction) @ direction

    return at


def slow_twists(problem: Problem, shape: tuple[int, ...], reach: Array) -> Preconditioner:
    """A frame that spans `reach` entries of x feels a twist in its phase as (reach · slope)².

    Unaided, descent takes as many steps as x is frames wide. Here a cosine transform solves for
    the twist, on the host.
    """
    from scipy.fft import dctn, idctn

    in_use = problem.A.columns.expand(np.ones((1, problem.n))).reshape(shape) != 0
    turns = np.ix_(
        *(np.pi * np.arange(size) / size * r for size, r in zip(shape, reach, strict=True))
    )
    curvature = -np.expm1(-sum(turn**2 for turn in turns))
    gain = np.divide(1 - curvature, curvature, where=curvature > 0, out=np.zeros(shape))

    def at(z: Array, rss: Array) -> Callable[[Array], Array]:
        power, unit = abs2(z := download(z)), z.astype(problem.dtype)
        unit /= np.sqrt(np.sum(power**2) / np.sum(power))

        def apply(direction: Array) -> Array:
            torque = np.zeros(shape)
            torque[in_use] = (unit.conj() * download(direction)).imag.ravel()
            twist = idctn(gain * dctn(torque))[in_use].astype(unit.real.dtype)
            return direction + beside(cast(1j * twist * unit, dtype_of(direction)), direction)

        return apply

    return at
