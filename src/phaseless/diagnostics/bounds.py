"""Error bars of a result, and the Cramér–Rao bound of a planned experiment."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import TINY, Array, abs2, numeric
from phaseless.conditioning import Preconditioned, Prepared
from phaseless.data.measurements import Measurements
from phaseless.diagnostics.fisher import entry_variances
from phaseless.diagnostics.verdict import Status
from phaseless.errors import InputError
from phaseless.operators import Operator, as_operator
from phaseless.runtime.threads import cores

if TYPE_CHECKING:
    from phaseless.jobs.solutions import Solutions


@dataclass(frozen=True, eq=False)
class Bound:
    relative_error: float
    """The least root mean square `relative_error` of an unbiased estimate, on the seen entries."""
    error_bars: Array
    """The same for each entry, as `Result.error_bars` gives it."""


def cramer_rao(
    A: Any,
    x: ArrayLike,
    *,
    gain: float | None = None,
    read_noise: float = 0,
    relative: float = 0,
    background: ArrayLike = 0,
    background_known: bool = True,
    saturation: float | None = None,
    mask: ArrayLike | None = None,
) -> Bound:
    """How well one x can be found through A. A real x is taken to be known to be real.

    The noise is as in `simulate.measure`, and Poisson counts if none is given. Entries whose mean
    is clipped count for nothing. For a mix of noises, this is the bound of the best weighted fit.
    """
    operator, x = as_operator(A), numeric(x, "x")
    if x.shape != operator.input_shape or not x.any():
        raise InputError(f"x must be one signal of shape {operator.input_shape}, and not zero.")
    gain = float(not (read_noise or relative)) if gain is None else gain
    if min(gain, read_noise, relative) < 0 or not (gain or read_noise or relative):
        raise InputError("gain, read_noise and relative must not be negative, nor all be 0.")
    x = x.astype(np.promote_types(x.dtype, float))
    signal = operator.intensity(x)
    chunk = Measurements(operator, signal, mask=mask, background=background, saturation=None).chunk(
        np.arange(1)
    )
    assert chunk.pedestal is not None
    mean = signal.ravel() + chunk.pedestal[0]
    variance = read_noise**2 + gain * mean + (relative * mean) ** 2 + TINY
    variance[mean >= (saturation or np.inf)] = np.inf
    if chunk.used is not None:
        variance[~chunk.used[0]] = np.inf
    with cores(operator.threaded):
        scaled = _prepared(operator).preconditioned(x.dtype.kind != "c", 1)
        bars = _bars(scaled, x.ravel(), variance, not background_known)
    seen = scaled.columns.seen
    error = np.sqrt(
        np.sum(bars.real[seen] ** 2 + bars.imag[seen] ** 2) / abs2(x.ravel()[seen]).sum()
    )
    return Bound(float(error), bars.reshape(x.shape))


def fitted_error_bars(
    operator: Operator, measurements: Measurements, solutions: "Solutions", used: Array
) -> Array:
    hypothesis, prepared = solutions.hypothesis, _prepared(operator)
    if measurements.rows is not None:
        prepared = prepared.restricted(measurements.rows)
    if hypothesis.reference:
        prepared = prepared.with_reference
    scaled, n = prepared.preconditioned(hypothesis.real, measurements.systems), solutions.x.shape[1]
    drift = 1 if hypothesis.drift is None else hypothesis.drift
    bars = np.full(solutions.x.shape, _infinite(solutions.x))
    for i in np.flatnonzero(solutions.status != Status.NO_SIGNAL):
        x = np.append(solutions.x[i], solutions.reference[i : i + hypothesis.reference])
        x = x.astype(np.promote_types(x.dtype, float))
        if not x.any():
            continue
        chunk = measurements.chunk(np.array([i]))
        signal = level = drift * prepared.intensity(x.reshape(prepared.input_shape)).ravel()
        if chunk.pedestal is not None:
            level = signal + chunk.pedestal[0] - chunk.pedestal.min()
        variance = solutions.gain[i] * level + (solutions.relative[i] * level) ** 2
        variance += solutions.flat_variance[i]
        if not variance.any():  # an exact fit: what is left of it stands in for noise
            variance = 4 * level * level.mean() * solutions.error[i] ** 2 * len(level) / (4 * n)
        if chunk.weights is not None:
            variance /= chunk.weights[0] + TINY
        variance = np.where(used[i], (variance + TINY) / drift**2, np.inf)
        bars[i] = _bars(scaled, x, variance, solutions.background[i] != 0)[:n]
    return bars


def _prepared(operator: Operator) -> Prepared:
    return operator if isinstance(operator, Prepared) else Prepared(operator)


def _infinite(like: Array) -> complex:
    return complex(np.inf, np.inf) if like.dtype.kind == "c" else np.inf


def _bars(scaled: Preconditioned, x: Array, variance: Array, background: bool) -> Array:
    if not scaled.determined or np.isinf(variance).all():
        return np.full(len(x), _infinite(x))
    variances = entry_variances(scaled, x * scaled.columns.seen, variance, background)
    bars = np.sqrt(variances.view(float)).view(x.dtype)
    return np.where(scaled.columns.seen, bars, _infinite(x))
