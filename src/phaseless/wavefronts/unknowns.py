"""The numbers that describe a pupil and its instrument, as one vector."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isqrt, log
from typing import NamedTuple

import numpy as np

from phaseless.arrays import Array
from phaseless.instruments import pupil
from phaseless.instruments.point_spread import PointSpread
from phaseless.instruments.zernike import orders

PHASE_ORDER, AMPLITUDE_ORDER = 10, 4  # finer structure is left to the pupil's cells
PER_FRAME = "gains", "background", "shifts", "distances"
GROUPS = {name: name for name in ("gains", "background", "shifts", "obscuration", "blur", "fill")}
GROUPS |= {"stretch": "distances", "bandwidth": "bandwidth", "na": "na", "distances": "distances"}
"""The groups that may be freed, in the order in which they are tried, and the parameter of each."""
SQUARED = "blur", "fill", "bandwidth", "obscuration"
"""These are fitted by their squares, since the frames have no slope in them at zero."""
_WIDEST = 0.2  # a wider band that nobody has stated would only stand in for other flaws


def term_count(order: int) -> int:
    return (order + 1) * (order + 2) // 2


class Group(NamedTuple):
    stated: Array | float
    spread: Array | float
    """A wide prior, which only settles what the data leave open."""
    least: float = -np.inf
    most: float = np.inf


@dataclass(frozen=True)
class Estimate:
    values: Array
    detail: Array | None = None
    """Cosine terms (2, count, count) that add to the phase, and to the amplitude's factor."""


class Unknowns:
    """Names the parts of the vector, and turns it into an instrument and a pupil.

    The phase and the log amplitude are Noll's terms from 2 on. "flux" and "level" are the light
    and the background that all frames share, and "stretch" is a relative error of all distances.
    """

    def __init__(self, model: PointSpread, dark: Array, has_level: bool = True) -> None:
        self.model, self.dark, stated, count = model, dark, model.parameters, len(dark)
        radial = np.array([orders(j + 1)[0] for j in range(1, term_count(PHASE_ORDER))])
        self.depth = float(1 / model.sag(32)[pupil.disc(32) > 0.5].std())  # for a radian rms
        self.scales = dict.fromkeys(SQUARED, 1.0) | {"blur": model.camera_pixel / model.step}
        squares = {name: float(stated[name] / self.scales[name]) ** 2 for name in SQUARED}
        each = np.zeros(count)
        groups = {
            "phase": Group(0 * radial, np.where(radial == 1, 1e3, 40 / radial**2)),
            "amplitude": Group(np.zeros(term_count(AMPLITUDE_ORDER) - 1), 0.2, -2, 2),
            "flux": Group(0, 1e3),
            "level": Group(dark.mean(), 1e3) if has_level else Group(0, 1, 0, 0),
            "gains": Group(each, 1, -10, 10),
            "background": Group(each, 1 + dark.std()),
            "shifts": Group(np.zeros(2 * count), 5 / model.step),
            "distances": Group(each, 0.3),
            "stretch": Group(0, 0.1, -0.6, 1),
            "na": Group(0, 0.03, -0.3, min(log(model.refractive_index / stated["na"]), 0.3)),
            "blur": Group(squares["blur"], 1, 0),
            "fill": Group(squares["fill"], 1, 0, 1),
            "bandwidth": Group(
                squares["bandwidth"], 0.03, 0, min(_WIDEST**2 + 2 * squares["bandwidth"], 1)
            ),
            "obscuration": Group(squares["obscuration"], 0.2, 0, 0.64),
        }
        columns = [np.broadcast_arrays(*map(np.atleast_1d, group)) for group in groups.values()]
        self.stated, self.spread, self.least, self.most = np.concatenate(columns, axis=1)
        self.names = np.repeat([*groups], [len(column[0]) for column in columns])
        self.places = {name: np.flatnonzero(self.names == name) for name in groups}
        self.order = np.zeros(len(self.names), int)
        for name in ("phase", "amplitude"):
            self.order[self.places[name]] = radial[: len(self.places[name])]

    def flags(self, names: Iterable[str], phase: int = 0, amplitude: int = 0) -> Array:
        """Flag some groups, and the terms of the pupil up to these radial orders."""
        flags = np.zeros(len(self.names), bool)
        for name in names:
            flags[self.places[name]] = True
        for name, order in (("phase", phase), ("amplitude", amplitude)):
            flags[self.places[name]] |= self.order[self.places[name]] <= order
        return flags

    def of(self, at: Estimate, name: str) -> Array:
        return at.values[self.places[name]]

    def changed(self, at: Estimate, **groups: Array | float) -> Estimate:
        values = at.values.copy()
        for name, group in groups.items():
            values[self.places[name]] = np.ravel(group)
        return Estimate(values, at.detail)

    def packed(self, at: Estimate) -> Array:
        return np.append(at.values, [] if at.detail is None else at.detail)

    def unpacked(self, z: Array) -> Estimate:
        values, detail = np.split(z, [len(self.names)])
        return Estimate(
            values, detail.reshape(2, isqrt(len(detail) // 2), -1) if len(detail) else None
        )

    def instrument(self, at: Estimate) -> PointSpread:
        """Return the instrument of an estimate, but for its background."""
        stated, own = self.model.parameters, {name: self.of(at, name) for name in self.places}
        return self.model.replace(
            gains=stated["gains"] * np.exp(own["gains"]),
            shifts=stated["shifts"] + own["shifts"].reshape(-1, 2),
            distances=stated["distances"] * (1 + own["stretch"]) + self.depth * own["distances"],
            na=stated["na"] * np.exp(own["na"][0]),
            **{name: np.sqrt(own[name][0]) * self.scales[name] for name in SQUARED},
        )

    def floor(self, at: Estimate) -> Array:
        """Return each frame's background, above the darkest level that was taken off it."""
        levels = self.of(at, "level") + self.of(at, "background") - self.dark
        return levels.astype("f4")[:, None, None]

    def smooth(self, at: Estimate, size: int) -> tuple[Array, Array]:
        """Return the amplitude and the phase that the Zernike terms make."""
        basis = pupil.terms(term_count(PHASE_ORDER), size)[1:].reshape(-1, size * size)
        maps = []
        for name in ("amplitude", "phase"):
            weights = np.trim_zeros(self.of(at, name).astype("f4"), "b")
            maps.append((weights @ basis[: len(weights)]).reshape(size, size))
        return np.exp(maps[0] + float(self.of(at, "flux")[0]) / 2) / size, maps[1]

    def maps(self, at: Estimate, size: int) -> tuple[Array, Array]:
        """Return the pupil's amplitude and its unwrapped phase, on so many cells a side."""
        amplitude, phase = self.smooth(at, size)
        if at.detail is None:
            return amplitude, phase
        basis = cosines(size, at.detail.shape[-1])
        more_phase, factor = basis @ at.detail @ basis.T
        return amplitude * (1 + factor), phase + more_phase


def cosines(size: int, count: int) -> Array:
    """Return cosines (size, count) of unit rms, but for those that so few cells cannot hold."""
    order = np.arange(count)
    waves = np.cos(np.pi / 2 * np.outer(pupil.cells(size) + 1, order))
    return (waves * np.where(order, np.sqrt(2), 1) * (order < size)).astype("f4")
