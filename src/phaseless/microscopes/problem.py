"""One system of a microscope, between the user's units and those of the search."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.instruments.microscope import Microscope
from phaseless.microscopes.evidence import power
from phaseless.microscopes.frames import Frames
from phaseless.microscopes.objective import Estimate
from phaseless.problems.counters import Counters


@dataclass
class MicroscopeProblem:
    """It also serves the callbacks and checkpoints, as a `Problem` does."""

    data: Frames
    counters: Counters
    stated: Microscope
    latest: Any = None
    has_estimate = True

    @property
    def m(self) -> int:
        return self.data.roots.size

    def estimate(self, model: Microscope, x: Array) -> Estimate:
        """Begin at an x of any size, which is scaled to the frames' light."""
        x = x / size if (size := np.sqrt(abs2(x).mean())) > 0 else np.ones(x.shape)
        x = model.extended(x).astype(np.complex64)
        at = Estimate(model.replace(background=None), x, model.trust())
        weight = self.data.weight * at.trust[:, None].astype(np.float32)
        light = np.vdot(weight, self.data.roots**2 - self.data.floor)
        light -= 0 if self.data.known is None else np.vdot(weight, self.data.known)
        return at._replace(
            x=x * np.float32(np.sqrt(abs(light) / (np.vdot(weight, power(at)) or 1)))
        )

    def found(self, at: Estimate) -> tuple[Microscope, Array]:
        """Return the microscope and the flat x of an estimate, as the user knows them."""
        model, x = at.model.narrowed(at.x.astype(complex) * self.data.unit**0.5)
        background = self.stated.background
        if at.model.background is not None:
            background = at.model.background * self.data.unit + (
                0 if background is None else background
            )
        return model.replace(self.stated.in_use, background=background), x.reshape(1, -1)

    def to_x(self, z: Array) -> Array:
        return self.found(self.latest)[1]

    def parameters_at(self, z: Array) -> dict[str, Array]:
        model = self.found(self.latest)[0]
        return model.parameters | {k: v for k, v in model.setup.items() if v is not None}

    def stepped(self, at: Estimate) -> None:
        """Count a step, and show it to whoever watches."""
        self.counters.iterations += 1
        self.counters.budget.iterations_left -= 1
        if (watch := self.counters.budget.watch) is not None:
            rss = at.losses[0].sum(keepdims=True) / self.data.mean
            watch(replace(self, latest=at), SimpleNamespace(z=np.zeros((1, 1, 1)), rss=rss))
