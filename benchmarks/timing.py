"""Timing beside a baseline, in the same run."""

import time

import numpy as np

from phaseless.operators import Dense
from phaseless.runtime.pointwise import Pointwise
from phaseless.runtime.threads import cores


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_times(*works, repeats=5):
    """Each work is warmed up once. They then take turns, so that all meet the same machine."""
    for work in works:
        work()
    return np.median([[seconds(work) for work in works] for _ in range(repeats)], axis=0)


def beside_baseline(work, baseline, repeats=9):
    """The work meets the machine as the baseline left it; the baseline is timed warm."""
    first, _, second = median_times(work, baseline, baseline, repeats=repeats)
    return first, second


def show(duration):
    return f"{duration:.2f} s" if duration >= 1 else f"{1e3 * duration:.3g} ms"


def conjugate_gradients(A, b, steps, watch=None):
    """Plain NumPy CG on the normal equations: two products with A a step, and no copy of it."""
    residual = (b.conj() @ A).conj()
    x, direction, size = np.zeros_like(residual), residual, np.vdot(residual, residual).real
    for step in range(1, steps + 1):
        image = A @ direction
        length = size / np.vdot(image, image).real
        x = x + length * direction
        if step == steps or (watch and watch(x)):
            return step
        residual = residual - length * (image.conj() @ A).conj()
        size, old = np.vdot(residual, residual).real, size
        direction = residual + size / old * direction
    return steps


def fused_conjugate_gradients(A, b, steps):
    """The same steps on phaseless's own sweep over its 16-bit copy of A, with the copying."""
    with cores():
        codes, scale = Dense(A).compact(1)
        stage = Pointwise(None, np.ones((1, len(b)), np.float32), scale=scale)
        residual = codes.apply_adjoint((b * scale).astype(codes.dtype)[None, None])
        x, direction, size = 0 * residual, residual, np.vdot(residual, residual).real
        for _ in range(steps):
            image = codes.sweep(direction, stage)[0]
            length = size / np.vdot(direction, image).real
            x, residual = x + length * direction, residual - length * image
            size, old = np.vdot(residual, residual).real, size
            direction = residual + size / old * direction
    return x
