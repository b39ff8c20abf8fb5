"""One equation at a time, for the stochastic methods."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.backends.pointwise import Rule

_COMPILE_FROM = 4096  # updates in one call


def _updates(rule: Rule) -> Callable[..., Any]:
    def run(matrix, z, order, target, weight, row, limits, imaginary):  # type: ignore[no-untyped-def]
        rss, u = np.zeros(len(z)), np.zeros(z.shape[1], z.dtype)
        for s in range(len(z)):
            for i in order:
                a, power, size = matrix[i], 0.0, 0.0
                for mode in range(len(u)):
                    u[mode] = np.dot(a, z[s, mode])
                    power += abs(u[mode]) ** 2
                    size += np.vdot(z[s, mode], z[s, mode]).real
                factor, misfit = rule(power, target[s, i], row[i], (size, limits[0], limits[1]))
                rss[s] += (weight[s, i] > 0) * misfit * misfit
                for mode in range(len(u)):
                    change = np.conj(a) * (weight[s, i] * factor * u[mode])
                    if imaginary:
                        z[s, mode] -= change
                    else:
                        z[s, mode] -= change.real
        return rss

    return run


@cache
def _compiled(rule: Rule) -> Callable[..., Any]:
    from phaseless.backends import kernels

    return kernels.compiled(_updates(rule), kernels.register(rule))


def update_by_rows(rule: Rule, matrix: Array, z: Array, order: Array, *data: Any) -> Array:
    """For each row a in `order`, z −= weight · factor · conj(a) (a·z), in place.

    `data` is target, weight and row as in `Pointwise`, two numbers that the rule receives after
    ‖z‖², and whether z may have an imaginary part. Returns Σ misfit² as met on the way.
    """
    run = _compiled(rule) if len(z) * len(order) >= _COMPILE_FROM else _updates(rule)
    return run(matrix, z, order, *data)
