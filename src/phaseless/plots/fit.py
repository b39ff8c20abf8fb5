"""How well the model meets the measurements."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import FigureBase

from phaseless.arrays import Array

if TYPE_CHECKING:
    from phaseless.result import Result
    from phaseless.studies.validation import Validation

_MOST_POINTS = 100_000


def _root(intensity: Array) -> Array:
    """Amplitudes show the dim values too, and have about even shot noise."""
    return np.sqrt(np.maximum(np.asarray(intensity, float), 0))


def draw_fit(figure: FigureBase, result: "Result") -> None:
    left, right = figure.subplots(1, 2)
    _draw_convergence(left, np.asarray(result.history))
    y, predicted, used = result.measured, np.asarray(result.predicted), np.asarray(result.used)
    some = (
        np.random.default_rng(0).integers(y.size, size=_MOST_POINTS)
        if y.size > _MOST_POINTS
        else slice(None)
    )
    good = used.flat[some] & np.isfinite(predicted.flat[some])
    pairs = _root(y.flat[some][good]), _root(predicted.flat[some][good])
    top = 1.03 * (np.max(pairs, initial=0) or 1)
    if len(pairs[0]) > 5000:
        right.hexbin(*pairs, gridsize=90, bins="log", extent=(0, top, 0, top), linewidths=0.1)
    else:
        right.plot(*pairs, ".", markersize=3, alpha=0.6)
    right.axline((0, 0), slope=1, color="tab:red", linewidth=0.8)
    right.set(title="Predicted against measured", xlim=(0, top), ylim=(0, top))
    right.set(xlabel="√ measured intensity", ylabel="√ predicted intensity")


def _draw_convergence(axes: Axes, history: Array) -> None:
    shown = np.isfinite(history) & (history > 0)
    axes.plot(np.flatnonzero(shown) + 1, history[shown], ".-" if len(history) < 40 else "-")
    axes.set(
        title="Convergence", xlabel="step, over all stages", ylabel="residual of the running stage"
    )
    axes.locator_params("x", integer=True)
    if shown.any() and history[shown].max() > 10 * history[shown].min():
        axes.set_yscale("log")
    else:
        axes.set_ylim(0, 1.1 * history.max(initial=0, where=shown) or 1)
    axes.grid(alpha=0.3)


def draw_scores(figure: FigureBase, validation: "Validation", by_frame: bool) -> None:
    """By frame, also the frame of median score beside its prediction."""
    r = np.ravel(validation.r)
    result = validation.result
    shape = result._layout.shape_of(result.operator.output_shape)  # a scan's two axes as one
    y, predicted = result.measured.reshape(shape), result.predicted.reshape(shape)
    pictures = by_frame and y.ndim == 3
    grid = figure.add_gridspec(
        1, 3 if pictures else 1, width_ratios=(1.5, 1, 1) if pictures else None
    )
    axes = figure.add_subplot(grid[0], title="Held-out scores", ylabel="correlation r")
    places = validation.held_out if by_frame else np.arange(len(r))
    size = 5 if len(r) < 100 else 2
    axes.plot(places, r, "o", markersize=size, label="predicted")
    if by_frame:
        baseline = np.ravel(validation.baseline_r)
        axes.plot(places, baseline, "x", markersize=size, color="grey", label="the mean frame")
        axes.legend(fontsize=8)
    axes.set_xlabel("frame" if by_frame else "system")
    axes.locator_params("x", integer=True)
    axes.ticklabel_format(useOffset=False)
    axes.grid(alpha=0.3)
    if pictures:
        index = places[np.argsort(r)[len(r) // 2]]
        frames = _root(y[index]), _root(predicted[index])
        low, high = np.quantile(np.nan_to_num(frames[1]), [0.001, 0.999])
        gamma = 0.4 if np.median(frames[1]) < high / 10 else 1  # for the wings of a pattern
        for place, frame, name in zip((1, 2), frames, ("measured", "predicted"), strict=True):
            axes = figure.add_subplot(grid[place], title=f"Frame {index}, {name}")
            axes.imshow(frame, "gray", norm=PowerNorm(gamma, low, high))
            axes.set_axis_off()
