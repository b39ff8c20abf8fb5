"""One stack of a point: from the user's units to those of the search, and back."""

from functools import cached_property
from types import SimpleNamespace

import numpy as np

from phaseless.arrays import Array
from phaseless.data.measurements import Chunk
from phaseless.instruments.point_spread import PointSpread
from phaseless.problems.counters import Counters
from phaseless.wavefronts.frames import Frames
from phaseless.wavefronts.unknowns import Estimate, Unknowns


class StarProblem:
    """It also serves the callbacks and checkpoints, as a `Problem` does."""

    has_estimate = True
    m = 1  # the loss that it shows is a share already

    def __init__(
        self, model: PointSpread, chunk: Chunk, counters: Counters, fits_level: bool
    ) -> None:
        self.stated, self.counters, self.fits_level = model, counters, fits_level
        shape = model.output_shape
        y = chunk.y.reshape(shape) - model.parameters["background"][:, None, None]
        used = np.ones(shape, bool) if chunk.used is None else chunk.used.reshape(shape)
        clipped = np.zeros(shape, bool) if chunk.censored is None else chunk.censored.reshape(shape)
        own = self.in_use = np.flatnonzero(used.any(axis=(1, 2)))
        weights = None if chunk.weights is None else chunk.weights.reshape(shape)[own]
        self.frames = Frames(model.on_frames(own), y[own], used[own], clipped[own], weights)

    @cached_property
    def unknowns(self) -> Unknowns:
        return Unknowns(self.frames.model, self.frames.dark / self.frames.unit, self.fits_level)

    def spend(self, passes: float) -> None:
        self.counters.passes += passes

    def goes_on(self) -> bool:
        return self.counters.budget.iterations_left > 0

    def took_a_step(self, at: Estimate, loss: float) -> bool:
        """Count a step, and show it to whoever watches. Tell whether another may follow."""
        budget = self.counters.budget
        self.counters.iterations += 1
        budget.iterations_left -= 1
        if budget.watch is not None:
            budget.watch(self, SimpleNamespace(z=self.unknowns.packed(at), rss=np.array([loss])))
        return self.goes_on()

    def to_x(self, z: Array) -> Array:
        return self.x_of(self.unknowns.unpacked(z)).reshape(1, -1)

    def parameters_at(self, z: Array) -> dict[str, Array]:
        return self.model_of(self.unknowns.unpacked(z)).parameters

    def x_of(self, at: Estimate) -> Array:
        amplitude, phase = self.unknowns.maps(at, size := self.stated.input_shape[0])
        is_open = self.unknowns.instrument(at).transmission(size) > 0
        amplitude = is_open * np.maximum(amplitude, 0, dtype=float) * self.frames.unit**0.5
        return amplitude * np.exp(1j * phase.astype(float))

    def model_of(self, at: Estimate) -> PointSpread:
        """Return the instrument with all its frames. Those not in use follow their neighbours."""
        found, plain = dict(self.unknowns.instrument(at).parameters), dict(self.stated.parameters)
        levels = self.frames.unit * self.unknowns.of(at, "background")
        found["background"] = found["background"] + levels
        plain["distances"] = plain["distances"] * (1 + self.unknowns.of(at, "stretch"))
        for name in (name for name, values in found.items() if values.ndim):
            changes = (found[name] - plain[name][self.in_use]).reshape(len(levels), -1)
            whole = np.transpose([self._through_focus(column) for column in changes.T])
            found[name] = plain[name] + whole.reshape(plain[name].shape)
        found["gains"] = np.maximum(found["gains"], 0)
        return self.stated.replace(**found)

    def _through_focus(self, values: Array) -> Array:
        depths = self.stated.parameters["distances"]
        order = np.argsort(depths[self.in_use])
        whole = np.interp(depths, depths[self.in_use][order], values[order])
        whole[self.in_use] = values
        return whole
