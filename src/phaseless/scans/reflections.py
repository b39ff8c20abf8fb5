"""The difference map on a scan, which leaves local minima that descent cannot."""

from collections.abc import Collection, Iterator
from math import prod
from typing import Any

import numpy as np

from phaseless.arrays import Array, power_of
from phaseless.scans.steps import Estimate, Frames, with_backgrounds

_DAMPING = 1e-4  # of the most light, which only keeps unlit pixels finite


class Fields:
    """The fields of some frames, and the changes of x and the probe that would bring others."""

    def __init__(self, at: Estimate, data: Frames, frames: slice, names: Collection[str]) -> None:
        self.at, self.data, self.frames, size = at, data, frames, data.y.shape[1]
        self.names = [name for name in names if name == "probe"]
        self.rows = slice(frames.start * size, frames.stop * size)
        self.u, self.pullback = at.model.linearize(at.x, self.rows, self.names)

    def excess(self, u: Array) -> tuple[Array, Array]:
        """Return how far fields lie from the measured amplitudes, and each frame's loss."""
        power = power_of(u[None]).reshape(-1, self.data.y.shape[1])
        mean = with_backgrounds(power, self.at.model, self.data, self.frames)
        factor, miss = self.data.pull(self.frames, mean, counted=False)
        return u * factor.ravel(), np.vecdot(miss, miss)

    def directions(self, change: Array, damping: float) -> tuple[Array, Any]:
        model, x = self.at[:2]
        g = {"x": np.zeros_like(x), "probe": np.zeros_like(model.parameters["probe"])}
        self.pullback(change.copy(), g)
        model.add_light(self.frames, light := np.zeros((1, prod(model.grid_shape)), np.float32))
        cover = model.curvature("probe", model.windows(x, self.frames)[0], self.frames)
        light, cover = (np.hypot(bend, damping * bend.max()) for bend in (light, cover))
        return g["x"] / light, g["probe"] / cover


def moved(at: Estimate, in_x: Array, in_probe: Any) -> Estimate:
    model = at.model.replace(probe=at.model.parameters["probe"] + in_probe)
    return at._replace(model=model, x=(at.x + in_x).astype(at.x.dtype))


def reflections(at: Estimate, data: Frames, turns: int) -> Iterator[Estimate]:
    """Yield the estimate after each pass on the training frames. The probe takes `turns`."""
    whole, losses = slice(0, data.training), np.zeros(len(data.y))
    waves, order = Fields(at, data, whole, ()).u, [""]
    while True:
        u = (now := Fields(at, data, whole, ())).u
        waves = u - now.excess(2 * u - waves)[0]
        losses[whole] = now.excess(u)[1]
        for turn, name in enumerate(order):
            now = Fields(at, data, whole, [name]) if turn else now
            in_x, in_probe = now.directions(waves - now.u, _DAMPING)
            at = moved(at, in_x * (not name), in_probe)
        yield at._replace(losses=losses.copy())
        order = ["", "probe"] * turns or order
