"""An instrument's unknown and its parameters as one vector, for one descent over both."""

from collections.abc import Collection, Sequence

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.backends.pointwise import Pointwise
from phaseless.backends.threads import add_lanes, in_lanes
from phaseless.operators.instrument import Instrument

PER_FRAME = "gains", "shifts"


class Joint:
    """The vector holds changes from a base point, each scaled to the same curvature."""

    def __init__(self, instrument: Instrument, base: Array, names: Collection[str]) -> None:
        self.instrument, self.names = instrument, tuple(names)
        self.base = {"z": base.astype(np.complex64)} | {n: instrument.parameters[n] for n in names}
        stiffness = {name: np.zeros(self.base[name].shape) for name in names}
        for frames in map(instrument.frames_of, instrument.blocks(1)):
            windows = instrument.windows(self.base["z"], frames)[0]
            for name in names:
                if name == "gains":
                    waves = windows * instrument.filters(frames, windows.dtype)
                    part = abs2(waves).sum(axis=(0, 2, 3)) / 2
                else:
                    part = instrument.stiffness(name, windows, frames)
                stiffness[name][frames if name in PER_FRAME else ...] += part
        stiffness = {"z": instrument.column_energy(np.ones(1))} | stiffness
        self.scales = {}
        for name, values in stiffness.items():
            floor = 0.01 * values.mean() if name in ("z", "probe") else 1e-9 * values.max() + 1e-30
            self.scales[name] = np.sqrt(instrument.shape[0] / (values + floor)).astype(np.float32)
        self.edges = np.cumsum([scale.size for scale in self.scales.values()])
        self.origin = np.zeros(self.edges[-1], np.complex64)

    def at(self, vector: Array) -> tuple[Instrument, Array]:
        values = {}
        for name, part in zip(self.scales, np.split(vector.ravel(), self.edges[:-1]), strict=True):
            change = part.reshape(self.scales[name].shape) * self.scales[name]
            change = change.real if name in PER_FRAME else change
            values[name] = (
                self.base[name] * np.exp(change) if name == "gains" else self.base[name] + change
            )
        z = values.pop("z")
        return self.instrument.replace(**values), z

    def sweep(self, z: Array, stage: Pointwise) -> tuple[Array, Array]:
        """The gradient of the loss in the vector z, with the sums of `Pointwise.apply`."""
        instrument, unknown = self.at(z)

        def lane(run: Sequence[slice]) -> tuple[Array, Array]:
            out, sums = np.zeros(z.size, z.dtype), np.zeros((2, 1))
            parts = np.split(out, self.edges[:-1])
            slopes = {
                n: part.reshape(self.scales[n].shape)
                for n, part in zip(self.scales, parts, strict=True)
            }
            for rows in run:
                frames = instrument.frames_of(rows)
                windows, filters = (
                    instrument.windows(unknown, frames)[0],
                    instrument.filters(frames, z.dtype),
                )
                fields = np.ascontiguousarray(instrument.propagate(windows * filters, frames))
                sums += stage.apply(fields.reshape(1, len(fields), -1), rows)
                back = instrument.backpropagate(fields, frames)
                pulled = back * filters.conj()
                pulled = pulled[0] if len(pulled) == 1 else pulled.sum(axis=0)
                instrument.scatter(pulled[None], frames, slopes["z"])
                for name in self.names:
                    if name == "gains":
                        slope = (pulled * windows.conj()).real.sum(axis=(1, 2)) / 2
                    else:
                        slope = instrument.slope(name, windows, back, frames)
                    slopes[name][frames if name in PER_FRAME else ...] += slope
            for name, slope in slopes.items():
                slope *= self.scales[name]
            return out.reshape(z.shape), sums

        return add_lanes(in_lanes(lane, instrument.blocks(1)))
