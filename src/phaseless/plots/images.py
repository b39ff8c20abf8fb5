"""Pictures side by side."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from phaseless.arrays import Array


def panels(images: Mapping[str, Array]) -> Figure:
    """Grey levels from 0 to 1, each under its title: in a row, or stacked if they are wide."""
    height, width = next(iter(images.values())).shape
    count, aspect = len(images), min(max(height / width, 0.1), 2)
    if aspect < 0.5:
        grid, size = (count, 1), (10, count * (10 * aspect + 0.4))
    else:
        grid, size = (1, count), (4 * count, 4 * aspect + 0.5)
    figure = Figure(size, layout="constrained")
    for index, (title, image) in enumerate(images.items(), 1):
        axes = figure.add_subplot(*grid, index)
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
    return figure


def field(x: Array, seen: Array | None = None) -> Figure:
    """The amplitude and the phase of a complex picture; blank where it is not seen."""
    hidden = False if seen is None else ~seen
    x = np.ma.array(x * np.sign(x.sum() or 1).conj(), mask=hidden)
    figure = Figure((9, 3.8), layout="constrained")
    for axes, values, title, colours in zip(
        figure.subplots(1, 2),
        (abs(x), np.ma.angle(x)),
        ("Amplitude", "Phase (rad)"),
        ("gray", "viridis"),
        strict=True,
    ):
        low, high = np.quantile(np.ma.compressed(values), [0.02, 0.98])
        figure.colorbar(axes.imshow(values, cmap=colours, vmin=low, vmax=high), shrink=0.9)
        axes.set_title(title)
        axes.set_axis_off()
    return figure
