"""One start: hybrid input-output, inside a support that follows the estimate."""

from typing import NamedTuple

import numpy as np

from phaseless.arrays import TINY, Array
from phaseless.instruments.far_field import plane_wave
from phaseless.patterns.pattern import Estimate, Pattern, around

_FEEDBACK = 0.9
_RELAXATION = 0.98  # of the field toward the data, without which noise drives it ever further off
_REDUCTIONS = 10  # steps of error reduction, at the beginning and at the end
_WRAP_EVERY = 5  # steps
_BLURS, _SHARP_FROM = (1.5, 1), 0.6  # in pixels; the second holds from this share of the steps
_SHARP, _DECONVOLUTIONS = 0.35, 15  # pixels of blur that do a search no harm; steps against more


class Recipe(NamedTuple):
    """How a start draws its support."""

    threshold: float
    """A share of the `typical` blurred modulus. At 0, the support stays as it is."""
    cap: float = 0
    """If not 0, |x| is held below so many times its typical value. Otherwise the support of a
    strongly strained grain collapses onto a few bright spots."""
    blur: float | None = None
    of_peak: bool = False
    """The threshold is a share of the peak, as users state it."""


def smoothed(values: Array, blur: float | Array) -> Array:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(values, blur, mode="constant", truncate=2.5)


def typical(modulus: Array) -> float:
    """Return the mean modulus, weighted by its square, which is steadier than the peak."""
    power = modulus * modulus
    return float(np.vdot(power, modulus) / (power.sum() + TINY))


def shrink_wrap(
    pattern: Pattern, at: Estimate, allowed: Array | None, recipe: Recipe, steps: int
) -> Estimate:
    """Search from an estimate (Fienup 1982; Marchesini et al. 2003).

    The iterate is kept as its field, so that each transform need only cover the box of x.
    """
    box, amplitudes, unused = at.x.shape, _amplitudes(pattern, at), np.nonzero(pattern.weight == 0)
    support, top = True if allowed is None else allowed, 0.0
    field = pattern.forward(at.x)
    field *= np.linalg.norm(amplitudes) / (np.linalg.norm(field) + 1e-30)
    for step in range(steps):
        factor = abs(field)
        factor += 1e-12
        np.divide(amplitudes, factor, out=factor)
        factor[unused] = 1
        if pattern.censored is not None:
            np.maximum(factor, 1, out=factor, where=pattern.censored)
        measured = field * factor
        if step >= _REDUCTIONS and step % _WRAP_EVERY == 0 and (recipe.threshold or recipe.cap):
            modulus = abs(pattern.adjoint(measured.copy(), box)) * (allowed is None or allowed)
            pattern.counters.passes += 0.5
            support = _outline(modulus, recipe, step / steps) & (allowed is None or allowed)
            top = recipe.cap * _FEEDBACK * typical(modulus)
            if allowed is None and (shift := _to_middle(support)).any():
                support = np.roll(support, shift, range(len(box)))
                field, measured = _shifted(pattern, shift, field, measured)
        if reduces := not _REDUCTIONS <= step < steps - _REDUCTIONS:
            x = pattern.adjoint(measured.copy(), box) * support
        else:
            x = pattern.adjoint((1 + _FEEDBACK) * measured - field, box) * support
            if top:
                x *= top / np.maximum(abs(x), top)
        inside = pattern.forward(x)
        if reduces:
            field, gap = inside, inside - measured
        else:
            x /= _FEEDBACK
            gap = np.subtract(inside, _FEEDBACK * measured, out=inside)
            field += gap
            field *= _RELAXATION
            field += np.multiply(measured, 1 - _RELAXATION, out=measured)
        pattern.took_a_pass(at := at._replace(x=x), np.vdot(gap, gap).real / pattern.m)
    return at


def _amplitudes(pattern: Pattern, at: Estimate) -> Array:
    """Return those of coherent light, by Richardson and Lucy's deconvolution of any blur."""
    y = sharp = np.maximum(pattern.signal - np.float32(at.background), 0)
    if at.variance.max() > _SHARP**2:
        blur, used = np.sqrt(at.variance), pattern.weight > 0
        sharp = y + smoothed(y, 1) * ~used
        for _ in range(_DECONVOLUTIONS):
            ratio = (y + pattern.floor) / (smoothed(sharp, blur) + pattern.floor)
            sharp *= smoothed(np.where(used, ratio, 1), blur)
    return np.sqrt(sharp)


def _outline(modulus: Array, recipe: Recipe, progress: float) -> Array:
    smooth = smoothed(modulus, recipe.blur or np.interp(progress, (0, _SHARP_FROM), _BLURS))
    return smooth >= recipe.threshold * (smooth.max() if recipe.of_peak else typical(smooth))


def _to_middle(support: Array) -> Array:
    """An object may come to lie against the edge of its box, which then cuts it."""
    parts = zip(support.shape, around(support), strict=True)
    return np.array([int((size - part.start - part.stop) / 2) for size, part in parts])


def _shifted(pattern: Pattern, shift: Array, *fields: Array) -> list[Array]:
    """Return the fields of objects that are moved by whole pixels."""
    shape, origin = pattern.y.shape, pattern.model.origin
    pixels = [np.arange(size) - middle for size, middle in zip(shape, origin, strict=True)]
    ramp = plane_wave(-shift / shape, pixels, np.complex64)
    return [field * ramp for field in fields]
