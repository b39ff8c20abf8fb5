"""One scan as the steps see it: in units of order one, with its frames in a random order."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from phaseless.arrays import TINY, Array, abs2
from phaseless.data.counts import noise_floor
from phaseless.data.measurements import Chunk
from phaseless.instruments.instrument import PER_FRAME
from phaseless.instruments.ptychography import Ptychography
from phaseless.problems.counters import Counters
from phaseless.scans.steps import Estimate, Frames

HELD_EVERY = 7  # one frame in so many is held out, which leaves the others their overlap
_MOST_HELD = 80
_FEWEST = 28  # frames; with fewer, those that could be spared would show nothing


@dataclass
class ScanProblem:
    """It also serves the callbacks and checkpoints, as a `Problem` does."""

    data: Frames
    order: Array
    """The frames in use, as the steps take them."""
    unit: float
    """Of y."""
    counters: Counters
    stated: Ptychography
    latest: Any = None
    has_estimate = True

    @staticmethod
    def of(
        model: Ptychography, chunk: Chunk, counters: Counters, rng: Any, holds_out: bool
    ) -> "ScanProblem":
        order = rng.permutation(np.flatnonzero(model.in_use))

        def ordered(values: Array | None) -> Any:
            return None if values is None else values.reshape(len(model.in_use), -1)[order]

        y, known = ordered(chunk.y), ordered(chunk.pedestal)
        unit, used = float(np.maximum(y, 0).mean()), ordered(chunk.used)
        y = y if known is None else y + known
        floor = noise_floor(y) / unit
        y, known = (y / unit).astype("f4"), None if known is None else (known / unit).astype("f4")
        held = min(len(y) // HELD_EVERY, _MOST_HELD) * (holds_out and len(y) >= _FEWEST)
        masks = None if used is None or used.all() else used, ordered(chunk.censored)
        data = Frames(y, np.sqrt(np.maximum(y, 0)), *masks, known, float(floor), len(y) - held)
        return ScanProblem(data, order, unit, counters, model)

    @property
    def m(self) -> int:
        return self.data.y.size

    def estimate(self, model: Ptychography, x: Array | None = None) -> Estimate:
        """Begin with a model in the user's units, and by default with a blank x."""
        gains = model.parameters["gains"][self.order].mean()
        light = gains * abs2(model.parameters["probe"]).sum() / self.data.y.shape[1]
        size = 1 / np.sqrt(light + TINY)  # of the probe, so that x is of order one
        scaled = {name: model.parameters[name] * size for name in ("probe", "probe_drift")}
        own = model.replace(background=None, **scaled).reordered(self.order)
        x = np.ones(model.shape[1]) if x is None else x / self.scale(size)
        return Estimate(own, x.astype(np.complex64).reshape(1, -1), size=size)

    def model_of(self, at: Estimate) -> Ptychography:
        """Return the scan of an estimate, with all its frames and in the user's units."""
        own, values = at.model, dict(self.stated.parameters)
        for name, value in own.parameters.items():
            if name in PER_FRAME:
                values[name] = values[name].copy()
                values[name][self.order] = value
            else:
                values[name] = value / at.size if "probe" in name else value
        setup = own.setup | {"background": self.stated.background}
        if own.background is not None:
            earlier = 0 if self.stated.background is None else self.stated.background
            setup["background"] = earlier + own.background.astype(float) * self.unit
        return self.stated.replace(**setup, **values)

    def scale(self, size: float) -> float:
        """Return the factor that takes each slice of x to the user's units."""
        return (size * self.unit**0.5) ** (1 / len(self.stated.depths))

    def x_of(self, at: Estimate) -> Array:
        return at.x.astype(complex) * self.scale(at.size)

    def to_x(self, z: Array) -> Array:
        return self.x_of(self.latest._replace(x=z))

    def parameters_at(self, z: Array) -> dict[str, Array]:
        model = self.model_of(self.latest)
        return model.parameters | {k: v for k, v in model.setup.items() if v is not None}

    def took_a_pass(self, at: Estimate) -> bool:
        """Count a pass, and show it to whoever watches. Tell whether another may follow."""
        budget = self.counters.budget
        self.counters.passes += 1
        self.counters.iterations += 1
        budget.iterations_left -= 1
        if budget.watch is not None:
            budget.watch(
                replace(self, latest=at), SimpleNamespace(z=at.x, rss=np.array([at.losses.sum()]))
            )
        return budget.iterations_left > 0
