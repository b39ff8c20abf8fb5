"""Judge a solve by how well it predicts measurements that it was not given."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phaseless.arrays import TINY, Array, Seed, fixed_rng, numeric
from phaseless.data.measurements import Measurements
from phaseless.errors import InputError, choose
from phaseless.operators import as_operator
from phaseless.result import Result
from phaseless.solve import solve


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """Scores on intensities: one for each system, or for each held-out frame."""

    r: Array
    """The correlation of predicted with measured."""
    error: Array
    """‖predicted − measured‖ / ‖measured‖."""
    baseline_r: Array
    baseline_error: Array
    """Of the mean of the training values; by frame, of the mean training frame."""
    held_out: Array
    """The indices of the held-out measurements in one system's flat y, or of the frames."""
    result: Result
    """The solve without them."""

    def __repr__(self) -> str:
        return (
            f"Validation: median r {np.median(self.r):.3f} (worst {self.r.min():.3f}, baseline "
            f"{np.median(self.baseline_r):.3f}), median error {np.median(self.error):.3g} "
            f"(baseline {np.median(self.baseline_error):.3g})"
        )


def validate(
    A: Any,
    y: ArrayLike,
    *,
    hold_out: float | ArrayLike = 0.2,
    by: str = "measurement",
    rng: Seed = None,
    **options: Any,
) -> Validation:
    """Solve without a part of y, and score the prediction of that part.

    Args:
        hold_out: A share to draw at random, or the indices to hold out.
        by: "measurement", or "frame" for whole entries of the first axis of `A @ x`. For a matrix
            and a batch, a frame is one row of y.
        options: For `solve`. Entries that `mask` leaves out are not scored either.
    """
    by_frame = choose("by", by, {"measurement": False, "frame": True})
    operator = as_operator(A, numeric(y, "y").shape)
    kept = {key: options[key] for key in ("amplitudes", "mask", "saturation") if key in options}
    measurements = Measurements(operator, y, **kept)
    chunk = measurements.chunk(np.arange(measurements.systems))
    k, m = chunk.y.shape
    units = operator.output_shape[0] if by_frame else m
    if by_frame and k * m == units:
        raise InputError("Each frame of this y is a single number: use by='measurement'.")
    held = _held_out(hold_out, units, fixed_rng() if rng is None else np.random.default_rng(rng))
    testing = np.isin(np.arange(units), held).repeat(m // units)
    usable = np.ones((k, m), bool) if chunk.used is None else chunk.used

    layout = measurements.layout
    options["mask"] = layout.unstack(usable & ~testing, operator.output_shape).reshape(
        measurements.shape
    )
    options |= {"checkpoint": None, "out": None}  # those are the whole solve's
    result = solve(operator, y, rng=rng, **options)
    if chunk.censored is not None:
        usable = usable & ~chunk.censored
    arrays = (
        chunk.y,
        layout.stack(numeric(result.predicted, "y")),
        usable & ~testing,
        usable & testing,
    )
    if by_frame:
        arrays = tuple(a.reshape(k, units, -1).swapaxes(0, 1).reshape(units, -1) for a in arrays)  # type: ignore[assignment]
    measured, predicted, trained, scored = arrays
    baseline = _mean(measured, trained, axis=0 if by_frame else 1) + np.zeros_like(measured)
    r, error, baseline_r, baseline_error = (
        score[held] if by_frame else score.reshape(layout.batch)
        for guess in (predicted, baseline)
        for score in _scores(guess, measured, scored)
    )
    return Validation(r, error, baseline_r, baseline_error, held, result)


def _held_out(hold_out: Any, units: int, rng: np.random.Generator) -> Array:
    wanted = numeric(hold_out, "hold_out")
    if wanted.ndim == 0 and wanted.dtype.kind == "f" and 0 < wanted < 1:
        wanted = rng.permutation(units)[: max(1, round(float(wanted) * units))]
    held = np.unique(wanted)
    if held.dtype.kind not in "iu" or not 0 < len(held) < units or held[0] < 0 or held[-1] >= units:
        raise InputError(
            f"hold_out must be a share between 0 and 1, or some of the indices 0 to {units - 1}."
        )
    return held


def _mean(values: Array, where: Array, axis: int) -> Array:
    count = np.maximum(where.sum(axis, keepdims=True), 1)
    return values.sum(axis, where=where, keepdims=True) / count


def _scores(guess: Array, measured: Array, scored: Array) -> tuple[Array, Array]:
    def size(values: Array) -> Array:
        return np.linalg.norm(values * scored, axis=1)

    a, b = ((values - _mean(values, scored, 1)) * scored for values in (guess, measured))
    varies = size(a) > 1e-12 * size(guess)
    r = varies * np.vecdot(a, b) / (size(a) * size(b) + TINY)
    return r, size(guess - measured) / (size(measured) + TINY)
