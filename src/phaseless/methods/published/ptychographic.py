"""The published engines of ptychography, which step in x and the probe by turns."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from phaseless.arrays import Array, abs2
from phaseless.methods.base import Method
from phaseless.problems.linear import Problem
from phaseless.runtime.threads import split
from phaseless.scans.reflections import Fields, moved, reflections
from phaseless.scans.steps import Damping, Estimate, Frames, sweep


class ScanMethod(Method):
    """It works on a `Ptychography`, whose probe it holds still during the first pass."""

    max_iter = 200

    @abstractmethod
    def passes(
        self, at: Estimate, data: Frames, free: Collection[str], rng: Generator
    ) -> Iterator[Estimate]:
        """Yield the estimate after each pass, without end."""

    def refusal(self, problem: Problem) -> str:
        return "needs a Ptychography with a complex x and no support. Use 'auto'."

    def step(self, problem: Problem, state: Any, iteration: int) -> Any:
        raise TypeError(self.refusal(problem))


@dataclass(frozen=True)
class RPIE(ScanMethod):
    """The regularised ptychographical iterative engine (Maiden, Johnson and Li 2017)."""

    alpha: float = 0.1
    beta: float = 1.0

    def passes(
        self, at: Estimate, data: Frames, free: Collection[str], rng: Generator
    ) -> Iterator[Estimate]:
        moving: Collection[str] = ()
        while True:
            frames = [slice(k, k + 1) for k in rng.permutation(len(data.y)).tolist()]
            yield (at := sweep(at, data, moving, frames, *self._steps()))
            moving = free

    def _steps(self) -> tuple[float, bool, Damping]:
        return 1, False, Damping(self.alpha, self.beta, 1)


@dataclass(frozen=True)
class EPIE(RPIE):
    """The extended ptychographical iterative engine (Maiden and Rodenburg 2009)."""

    alpha: float = 1.0

    def _steps(self) -> tuple[float, bool, Damping]:
        return self.alpha, False, Damping(1, 1, self.beta / self.alpha)


@dataclass(frozen=True)
class DifferenceMap(ScanMethod):
    """The difference map between the exit waves' two constraints (Thibault et al. 2008)."""

    inner: int = 2
    """Turns of x and the probe, in the projection onto the overlap."""

    def passes(
        self, at: Estimate, data: Frames, free: Collection[str], rng: Generator
    ) -> Iterator[Estimate]:
        return reflections(at, data, self.inner * ("probe" in free))


@dataclass(frozen=True)
class LSQML(ScanMethod):
    """Least-squares step lengths on the amplitudes (Odstrčil, Menzel and Guizar-Sicairos 2018)."""

    batch: int = 16
    damping: float = 0.1

    def passes(
        self, at: Estimate, data: Frames, free: Collection[str], rng: Generator
    ) -> Iterator[Estimate]:
        batches, moving = split(len(data.y), len(data.y) // max(self.batch, 1)), False
        while True:
            losses = np.zeros(len(data.y))
            for frames in (batches[k] for k in rng.permutation(len(batches))):
                now = Fields(at, data, frames, ["probe"] * moving)
                excess, losses[frames] = now.excess(now.u)
                in_x, in_probe = now.directions(-excess, self.damping)
                parts = (at.model, in_x), (at.model.replace(probe=in_probe), at.x)
                fields = [model.linearize(x, now.rows, ())[0] for model, x in parts]
                lengths = _lengths(np.array([*fields, -excess]), frames.stop - frames.start)
                at = moved(at, lengths[0] * in_x, lengths[1] * in_probe)
            yield at._replace(losses=losses)
            moving = "probe" in free


def _lengths(fields: Array, count: int) -> Array:
    """Return the mean over the frames of the two steps whose fields best make up the third."""
    by_frame = np.moveaxis(fields.reshape(3, fields.shape[1], count, -1), 2, 0).reshape(
        count, 3, -1
    )
    products = (by_frame.conj() @ by_frame.mT).real.astype(float)
    ridge = 1e-6 * abs2(by_frame[:, :2]).sum(axis=(1, 2))[:, None, None] * np.eye(2)
    return (np.linalg.pinv(products[:, :2, :2] + ridge) @ products[:, :2, 2:]).mean(axis=0)[:, 0]
