"""One equation at a time, for the stochastic methods."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from phaseless.arrays import Array
from phaseless.runtime.pointwise import Rule

_COMPILE_FROM = 4096  # updates in one call


def _subtract(z: Array, a: Array, factor: Any, imaginary: bool) -> Any:
    """z −= factor · conj(a). Returns the new ‖z‖²."""
    change = factor * a.conj()
    z -= change if imaginary else change.real
    return np.vdot(z, z).real


def _subtract_in_one_loop(z: Array, a: Array, factor: Any, imaginary: bool) -> Any:
    size = 0.0
    for j in range(len(z)):
        change = factor * np.conj(a[j])
        z[j] = value = z[j] - (change if imaginary else change.real)
        size += value.real**2 + value.imag**2
    return size


def _updates(rule: Rule, subtract: Callable[..., Any]) -> Callable[..., Any]:
    def run(matrix, z, order, target, weight, row, limits, imaginary):  # type: ignore[no-untyped-def]
        rss, u = np.zeros(len(z)), np.zeros(z.shape[1], z.dtype)
        for s in range(len(z)):
            size = np.sum(np.abs(z[s]) ** 2)
            for i in order:
                a, power = matrix[i], 0.0
                for mode in range(len(u)):
                    u[mode] = np.dot(a, z[s, mode])
                    power += abs(u[mode]) ** 2
                factor, misfit = rule(power, target[s, i], row[i], (size, limits[0], limits[1]))
                rss[s] += (weight[s, i] > 0) * misfit * misfit
                size = 0.0
                for mode in range(len(u)):
                    u[mode] *= weight[s, i] * factor  # which keeps it in the precision of z
                    size += subtract(z[s, mode], a, u[mode], imaginary)
        return rss

    return run


@cache
def _compiled(rule: Rule) -> Callable[..., Any]:
    from phaseless.runtime import compiler

    names = map(compiler.register, (rule, _subtract_in_one_loop))
    return compiler.compiled(_updates(rule, _subtract_in_one_loop), *names)


def update_by_rows(rule: Rule, matrix: Array, z: Array, order: Array, *data: Any) -> Array:
    """For each row a in `order`, z −= weight · factor · conj(a) (a·z), in place.

    `data` is target, weight and row as in `Pointwise`, two numbers that the rule receives after
    ‖z‖², and whether z may have an imaginary part. Returns Σ misfit² as met on the way.
    """
    run = _compiled(rule) if len(z) * len(order) >= _COMPILE_FROM else _updates(rule, _subtract)
    return run(matrix, z, order, *data)
