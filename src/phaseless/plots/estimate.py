"""The picture of x, whatever its shape."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import FigureBase

from phaseless.arrays import Array, abs2
from phaseless.data.alignment import phase_of
from phaseless.plots.grain import draw_grain
from phaseless.plots.images import draw_field

if TYPE_CHECKING:
    from phaseless.result import Result


def draw_estimate(figure: FigureBase, result: "Result", unit: str | None) -> None:
    if result._has_grain:
        draw_grain(figure, result.grain, unit)
        return
    x, seen, notes = np.asarray(result.x), np.asarray(result.seen), []
    shape, batch = result.operator.input_shape, np.shape(result.status)
    if x.ndim > len(shape) + len(batch):
        notes.append(f"the strongest of {x.shape[-1]} modes")
        x = _brightest(x, -1)[0]
    if batch and len(shape) == 1:
        x = x if x.shape == (*shape, *batch) else np.moveaxis(x, -1, 0)
        x = x.reshape(len(x), -1)
        x = x * phase_of(x.sum(axis=0)).conj() if x.dtype.kind == "c" else x
        notes.append("a column for each system, at its own global phase")
        draw_field(figure, x, np.broadcast_to(seen[:, None], x.shape), stretch=True)
    else:
        if batch:
            x, index = _brightest(x.reshape(-1, *shape), 0)
            notes.append(f"system {index}, the brightest of {np.prod(batch)}")
        x, seen = np.atleast_1d(x.squeeze(), seen.squeeze())
        while x.ndim > 2:
            axis = int(np.argmin(x.shape))
            x, index = _brightest(x, axis)
            seen = seen.take(index, axis)
            notes.append(f"slice {index} along axis {axis}, the brightest")
        if x.ndim == 1:
            _draw_signal(figure, np.where(seen, x, np.nan))
        else:
            box = _bounds(seen)
            draw_field(figure, x[box], seen[box], result.operator.pixel_size, unit)
    if notes:
        figure.supxlabel(f"Shown: {'; '.join(notes)}.", fontsize=9)


def _brightest(x: Array, axis: int) -> tuple[Array, int]:
    energy = abs2(np.moveaxis(x, axis, 0)).reshape(x.shape[axis], -1).sum(axis=1)
    index = int(np.nan_to_num(energy).argmax())
    return x.take(index, axis), index


def _bounds(seen: Array) -> tuple[slice, ...]:
    return tuple(slice(i.min(), i.max() + 1) for i in np.nonzero(seen)) if seen.any() else ()


def _draw_signal(figure: FigureBase, x: Array) -> None:
    curves = {"x, up to its sign": x}
    if x.dtype.kind == "c":
        curves = {
            "Amplitude": abs(x),
            "Phase (rad)": np.angle(x * phase_of(np.nansum(x)).conj()),
        }
    for index, (title, values) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(1, len(curves), index, title=title, xlabel="entry")
        style = "." if title.startswith("Phase") else ".-" if len(x) <= 100 else "-"
        axes.plot(values, style, linewidth=1, markersize=4 if len(x) <= 300 else 1.5)
        axes.locator_params("x", integer=True)
        axes.grid(alpha=0.3)
