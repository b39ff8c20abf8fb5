"""One start: hybrid input-output, inside a support that follows the estimate."""

from typing import NamedTuple

import numpy as np

from phaseless.arrays import TINY, Array, Shape
from phaseless.instruments.far_field import plane_wave
from phaseless.patterns.pattern import Estimate, Pattern, around

_REDUCTIONS = 10  # steps of error reduction, at the beginning and at the end
_WRAP_EVERY = 5  # steps
_ROOM = 4  # pixels around the support, in which it may grow
_SAMPLED = 7  # one pixel in so many gives the residual that is shown
_BLURS, _SHARP_FROM = (1.5, 1), 0.6  # in pixels; the second holds from this share of the steps
_SHARP, _DECONVOLUTIONS = 0.35, 10  # pixels of blur that do a search no harm; steps against more


class Recipe(NamedTuple):
    """How a start draws its support."""

    threshold: float
    """A share of the `typical` blurred modulus. At 0, the support stays as it is."""
    cap: float = 0
    """If not 0, |x| is held below so many times its typical value. Otherwise the support of a
    strongly strained grain collapses onto a few bright spots."""
    feedback: float = 0.9
    relaxation: float = 0.98
    """Below 1, it draws the field toward the data. Else noise drives it ever further off."""
    heat: float = 0.1
    """Of the annealing that follows. A high one wipes out the faint parts of an uneven object."""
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


def outline(x: Array, share: float) -> Array:
    """Flag where |x|, slightly blurred, reaches a share of its typical value."""
    modulus = smoothed(abs(x), 0.5)
    return modulus >= share * typical(modulus)


def shrink_wrap(
    pattern: Pattern, at: Estimate, allowed: Array | None, recipe: Recipe, steps: int
) -> Estimate:
    """Search from an estimate (Fienup 1982; Marchesini et al. 2003).

    The iterate is kept as its field, so that the transforms need only a box around the support.
    """
    box, amplitudes, unused = at.x.shape, _amplitudes(pattern, at), np.nonzero(pattern.weight == 0)
    support, top = True if allowed is None else allowed, 0.0
    field, feedback = pattern.forward(at.x), recipe.feedback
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
            support = _support(modulus, recipe, step / steps) & (allowed is None or allowed)
            top = recipe.cap * feedback * typical(modulus)
            if allowed is None:
                support, shift = _boxed(support, pattern.model.input_shape)
                box, (field, measured) = support.shape, _shifted(pattern, shift, field, measured)
        if _REDUCTIONS <= step < steps - _REDUCTIONS:
            reflected = measured * (1 + feedback)
            reflected -= field
            x = pattern.adjoint(reflected, box) * support
            if top:
                x *= top / np.maximum(abs(x), top)
            # That is field + (forward(x) − feedback · measured), relaxed toward the measured.
            field += (inside := pattern.forward(x))
            field *= recipe.relaxation
            measured *= 1 - recipe.relaxation * (1 + feedback)
            field += measured
            x, size = x / feedback, 1 / feedback
        else:
            x = pattern.adjoint(measured, box) * support
            field = inside = pattern.forward(x)
            size = 1
        at = at._replace(x=_centred(x, pattern.model.input_shape))
        gap = size * abs(inside.ravel()[::_SAMPLED]) - amplitudes.ravel()[::_SAMPLED]
        pattern.took_a_pass(at, float(np.mean(gap**2 * (pattern.weight.ravel()[::_SAMPLED] > 0))))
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


def _support(modulus: Array, recipe: Recipe, progress: float) -> Array:
    smooth = smoothed(modulus, recipe.blur or np.interp(progress, (0, _SHARP_FROM), _BLURS))
    return smooth >= recipe.threshold * (smooth.max() if recipe.of_peak else typical(smooth))


def _boxed(support: Array, largest: Shape) -> tuple[Array, Array]:
    """Put a support in the middle of a box with room to grow. Also return how far it has moved."""
    parts = around(support)
    box = np.minimum(np.add(support[parts].shape, 2 * _ROOM), largest)
    shift = (box - support[parts].shape) // 2 - [part.start for part in parts]
    return _centred(support[parts], tuple(box)), shift


def _centred(values: Array, shape: Shape) -> Array:
    firsts, whole = np.subtract(shape, values.shape) // 2, np.zeros(shape, values.dtype)
    whole[*map(slice, firsts, firsts + values.shape)] = values
    return whole


def _shifted(pattern: Pattern, shift: Array, *fields: Array) -> list[Array]:
    """Return the fields of objects that are moved by whole pixels."""
    if not shift.any():
        return [*fields]
    shape, origin = pattern.y.shape, pattern.model.origin
    pixels = [np.arange(size) - middle for size, middle in zip(shape, origin, strict=True)]
    ramp = plane_wave(-shift / shape, pixels, np.complex64)
    return [field * ramp for field in fields]
