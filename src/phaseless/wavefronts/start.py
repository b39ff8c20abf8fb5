"""The way into the right minimum: few Zernike terms on blurred frames, and then more of both."""

from collections.abc import Collection, Iterator
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from phaseless.arrays import Array
from phaseless.wavefronts.choice import ALWAYS
from phaseless.wavefronts.descent import Descent, Point
from phaseless.wavefronts.frames import Frames
from phaseless.wavefronts.problem import StarProblem
from phaseless.wavefronts.unknowns import Estimate, Unknowns


class Level(NamedTuple):
    blur: float
    """As a share of the largest frame's radius. Under a wide blur the loss has few minima."""
    orders: tuple[int, ...]
    """The phase's radial orders, which are fitted in turn. A random start takes only the last."""
    amplitude: int = 0
    groups: tuple[str, ...] = ()
    """Those that join here, if they may be freed at all."""


_COARSE = "obscuration", "blur", "stretch"
_LEVELS = (
    Level(1 / 4, (2, 3, 4)),
    Level(1 / 10, (5,), 0, _COARSE),
    Level(1 / 25, (6, 6), 2, _COARSE),
)
_FINEST = 0.45, 0.6  # the least blur, in λ/D and in pixels
_STEPS, _ENOUGH = 12, 0.02
_MOST_STARTS = 16
_CLOSE = 0.04  # a misfit of the blurred amplitudes that no local minimum has shown
_SAME = 0.5  # radians rms, within which two starts have found one minimum
_HOPELESS = 2.5  # times the best loss under the same blur


class Start(NamedTuple):
    at: Estimate
    is_aligned: bool
    """The frames share one centre and one background, until the last level."""
    is_flat: bool


def captured(
    problem: StarProblem,
    open_: Collection[str],
    given: Array | None,
    rng: np.random.Generator,
) -> Estimate:
    """Return the best of several starts. They end with a close fit, or when two agree."""
    unknowns, frames = problem.unknowns, problem.frames
    finest = max(_FINEST[0] / frames.model.step, _FINEST[1])
    views = [frames.blurred(max(level.blur * frames.radius, finest)) for level in _LEVELS]
    descent = Descent(problem, views[0])
    lowest, ends = np.full(len(views), np.inf), list[Point]()
    for start in islice(_starts(unknowns, frames, given, rng), _MOST_STARTS):
        at = _with_light(descent.on(views[0], start.at), start.at)
        for index, (view, level) in enumerate(zip(views, _LEVELS, strict=True)):
            names = [*ALWAYS, "gains", *(name for name in level.groups if name in open_)]
            names += ["background", "shifts"] * (level is _LEVELS[-1] or not start.is_aligned)
            for order in level.orders if start.is_flat else level.orders[-1:]:
                fit, free = descent.on(view, at), unknowns.flags(names, order, level.amplitude)
                point = fit.descend(
                    fit.point(at), free | (at.values != unknowns.stated), _STEPS, _ENOUGH
                )[0]
                at = point.at
            lowest[index] = min(lowest[index], point.loss)
            if point.loss > _HOPELESS * lowest[index] and not start.is_flat:
                break
        else:
            ends.append(point)
        best = min(ends, key=lambda end: end.loss)
        apart = [unknowns.of(end.at, "phase") - unknowns.of(best.at, "phase") for end in ends]
        votes = np.count_nonzero(np.linalg.norm(np.array(apart)[:, 2:], axis=1) < _SAME)
        if best.loss < _CLOSE**2 * views[-1].energy or votes > 1 or not problem.goes_on():
            break
    return best.at


def _starts(
    unknowns: Unknowns, frames: Frames, given: Array | None, rng: np.random.Generator
) -> Iterator[Start]:
    """Yield a flat wavefront and then random ones, by turns with aligned frames and without."""
    model, radial = frames.model, unknowns.order[unknowns.places["phase"]]
    centres = frames.centres - model.parameters["shifts"]
    middle, tilt = centres.mean(axis=0), np.zeros(len(radial))
    tilt[:2] = middle[::-1] * np.pi * model.step / 2
    aligned = unknowns.changed(Estimate(unknowns.stated), phase=tilt)
    apart = unknowns.changed(
        aligned, shifts=centres - middle, background=unknowns.dark - unknowns.dark.mean()
    )
    if given is not None:
        terms = model.zernikes(given.reshape(model.input_shape), len(radial) + 1)[1:]
        phase = np.where(radial > 1, 2 * np.pi / model.wavelength * terms, tilt)
        yield Start(
            unknowns.changed(apart, phase=phase * (radial <= _LEVELS[-1].orders[-1])), False, False
        )
    yield Start(aligned, True, True)
    yield Start(apart, False, True)
    size = frames.radius * model.step / 2  # radians rms that spread the light about so far
    for turn in count():
        shape = rng.standard_normal(len(radial)) * np.isin(radial, _LEVELS[0].orders) / radial**2
        phase = tilt + shape * size * rng.uniform(0.2, 1) / np.linalg.norm(shape)
        yield Start(
            unknowns.changed(apart if turn % 2 else aligned, phase=phase), not turn % 2, False
        )


def _with_light(fit: Descent, at: Estimate) -> Estimate:
    """Give each frame the light that was measured in it."""
    measured = (fit.view.y - fit.unknowns.floor(at)).sum(axis=(1, 2))
    measured = np.maximum(measured, 1e-2 * np.maximum(fit.view.y, 0).sum(axis=(1, 2)).max())
    logs = np.log(measured / np.maximum(fit.image(at).frames.sum(axis=(1, 2)), 1e-9))
    return fit.unknowns.changed(at, flux=logs.mean(), gains=logs - logs.mean())
