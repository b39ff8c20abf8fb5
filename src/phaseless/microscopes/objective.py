"""The misfit of a microscope's frames plus total variation, as L-BFGS sees it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.instruments.microscope import Microscope
from phaseless.microscopes.frames import Frames
from phaseless.microscopes.unknowns import (
    LOGARITHMIC,
    Knob,
    Picture,
    background_of,
    changed,
    curvature_of,
)
from phaseless.operators.model import Gradients
from phaseless.runtime.threads import in_threads


class Estimate(NamedTuple):
    model: Microscope
    x: Array
    """In the model's shape, and in single precision."""
    trust: Array
    """The weight of each frame."""
    losses: Array = np.zeros((2, 0))
    """(2, frames): Σ misfit² in the fit, and in the test."""


def sweep(
    at: Estimate, data: Frames, names: Collection[str], weight: Array | None = None
) -> tuple[Array, Gradients]:
    """Return the losses, and half the gradients in x and in the named parameters."""
    core, fourier = at.model.in_own_basis()
    assert fourier is not None
    z, fitted = fourier.forward(at.x.reshape(1, -1)), [k for k in names if k != "background"]
    background, weight = background_of(at.model).ravel(), data.weight if weight is None else weight
    trust = at.trust.astype(np.float32)[:, None]

    def share(run: Sequence[slice]) -> Gradients:
        out = {name: np.zeros_like(core.parameters[name]) for name in fitted}
        out |= {"x": np.zeros_like(z), "losses": np.zeros((2, len(trust)))}
        out["background"] = np.zeros((len(trust), 1, 1))
        for rows in run:
            frames, (u, pullback) = at.model.frames_of(rows), core.linearize(z, rows, fitted)
            modulus, miss = data.miss(frames, abs2(u).reshape(-1, weight.shape[1]), background)
            pull = miss * weight[frames]
            out["losses"][:, frames] = (
                np.vecdot(pull, miss),
                np.vecdot(miss * data.held[frames], miss),
            )
            pull /= modulus
            pull *= trust[frames]
            if "background" in names:
                out["background"][frames, 0, 0] = pull.sum(axis=1) / 2
            u *= pull.ravel()
            pullback(u, out)
        return out

    out = reduce(lambda a, b: {k: a[k] + b[k] for k in a}, in_threads(share, core.blocks(1)))
    out["x"] = fourier.inverse(out["x"]).reshape(at.x.shape)
    out |= {k: out[k] * core.parameters[k].conj() for k in LOGARITHMIC if k in names}
    return out.pop("losses"), out


def knobs_of(at: Estimate, data: Frames, names: Collection[str]) -> dict[str, Knob]:
    if not names:
        return {}
    core, fourier = weighted(at).in_own_basis()
    assert fourier is not None
    freedoms, spectrum = at.model.freedoms(names), fourier.forward(at.x.reshape(1, -1))
    bends = {}
    for parameter in {freedoms[name].parameter for name in names}:
        if parameter == "background":
            in_mean = np.sum(
                data.weight / np.maximum(data.roots**2, np.float32(data.floor)), axis=1
            )
            bends[parameter] = (at.trust * at.model.in_use * in_mean / 4).reshape(-1, 1, 1)
        else:
            bends[parameter] = curvature_of(parameter, core, spectrum)  # type: ignore[arg-type]
    return {name: Knob(freedoms[name], bends[freedoms[name].parameter]) for name in sorted(names)}


def weighted(at: Estimate) -> Microscope:
    """Return the model whose light is as bright as each frame counts."""
    return at.model.replace(gains=at.model.parameters["gains"] * at.trust)


@dataclass(frozen=True)
class Variation:
    """The total variation, rounded off below a `corner`. Beyond a `knee` it grows as a logarithm.

    It thus flattens what the frames leave open, and spares the edges that they show.
    """

    weight: float
    corner: float
    knee: float

    def __call__(self, x: Array) -> tuple[float, Array, float]:
        """Return its value, half its gradient, and its mean factor on |∇ change|²."""
        down, right = (np.roll(x, -1, axis) - x for axis in (0, 1))
        lengths = np.sqrt(abs2(down) + abs2(right) + np.float32(self.corner**2))
        above = lengths + np.float32(self.knee)
        pull = np.float32(self.weight * self.knee / 2) / (lengths * above)
        down *= pull
        right *= pull
        gradient = np.roll(down, 1, 0) + np.roll(right, 1, 1) - down - right
        total = np.log(above * np.float32(1 / (self.knee + self.corner))).sum(dtype=float)
        return self.weight * self.knee * total, gradient, float(pull.mean())


class Objective:
    """The loss near an estimate, in a real vector that is 0 there."""

    def __init__(self, at: Estimate, data: Frames, free: Collection[str], prior: Variation) -> None:
        self.start, self.data, self.prior = at, data, prior
        self.picture = Picture(weighted(at), at.x, prior(at.x)[2])
        self.knobs = knobs_of(at, data, free)
        self.cuts = np.cumsum([self.picture.size, *(knob.size for knob in self.knobs.values())])
        self.best: tuple[float, Estimate] = np.inf, at

    def __call__(self, vector: Array) -> tuple[float, Array]:
        """Return the loss and half its gradient."""
        own, *parts = np.split(vector, self.cuts[:-1])
        changes: dict[str, Any] = {knob.parameter: 0 for knob in self.knobs.values()}
        for knob, part in zip(self.knobs.values(), parts, strict=True):
            changes[knob.parameter] += knob.change(part)
        x, turn = self.picture.at(own)
        at = self.start._replace(model=changed(self.start.model, changes), x=x)
        losses, gradients = sweep(at, self.data, changes)
        penalty, smoothing, _ = self.prior(x) if self.prior.weight else (0, 0, 0)
        loss = float(np.nan_to_num(losses[0] @ at.trust + penalty, nan=np.inf))
        if loss <= self.best[0]:
            self.best = loss, at._replace(losses=losses)
        pulled = self.picture.pulled(gradients["x"] + smoothing, x, turn)
        pulled += [knob.pulled(gradients[knob.parameter]) for knob in self.knobs.values()]
        return loss, np.concatenate(pulled, dtype=np.float32)
