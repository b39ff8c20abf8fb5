"""The published engine of Fourier ptychography, which steps after each frame."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from phaseless.arrays import Array, abs2
from phaseless.instruments.fourier_ptychography import FourierPtychography
from phaseless.methods.base import Method
from phaseless.problems.linear import Problem


@dataclass(frozen=True)
class EPRY(Method):
    """Embedded pupil function recovery (Ou, Zheng and Yang 2014), from the middle LED outward."""

    alpha: float = 1.0
    beta: float = 1.0

    max_iter = 200

    def passes(
        self,
        model: FourierPtychography,
        x: Array,
        excess: Callable[[slice, Array], Array],
        fits_pupil: bool,
    ) -> Iterator[tuple[Array, Array]]:
        """Yield x and the pupil after each pass, without end.

        `excess` gives the part of a frame's field that lies beyond the measured amplitudes.
        """
        core: Any
        core, fourier = model.in_own_basis()
        assert fourier is not None
        z, pupil = fourier.forward(x.reshape(1, -1)), model.parameters["pupil"]
        order, size = np.hypot(*model.illumination.T).argsort(), np.prod(model.output_shape[1:])
        light = model.parameters["gains"] * size / x.size
        while True:
            for k in order[model.in_use[order]].tolist():
                rows, peak = slice(k * size, (k + 1) * size), abs2(pupil).max()
                u, pullback = core.linearize(z, rows, ["pupil"] * fits_pupil)
                brightest = abs2(core.windows(z, slice(k, k + 1))).max() + 1e-30
                out = {"x": z, "pupil": np.zeros_like(pupil)}
                pullback(excess(slice(k, k + 1), u) * float(-self.alpha / (peak * light[k])), out)
                if fits_pupil:
                    pupil = pupil + self.beta / self.alpha * peak / brightest * out["pupil"]
                    core = core.replace(pupil=pupil)
            yield fourier.inverse(z).reshape(x.shape), pupil

    def refusal(self, problem: Problem) -> str:
        return "needs a FourierPtychography and no support. Use 'auto'."

    def step(self, problem: Problem, state: Any, iteration: int) -> Any:
        raise TypeError(self.refusal(problem))
