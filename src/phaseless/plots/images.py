"""Pictures side by side."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import EngFormatter
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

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
    figure = Figure((9, 3.8), layout="constrained")
    draw_field(figure, x + 0j, seen)
    return figure


def draw_field(
    figure: FigureBase,
    x: Array,
    seen: Array | None = None,
    pixel_size: float | None = None,
    unit: str | None = None,
    stretch: bool = False,
) -> None:
    """A real x has one panel. `stretch` is for a table, not a picture."""
    x = np.ma.masked_invalid(np.ma.array(x, mask=False if seen is None else ~seen))
    x = x * np.sign(x.filled(0).sum() or 1).conj()
    if x.dtype.kind == "c":
        low, high = _levels(abs(x))
        phase = np.ma.masked_where(abs(x) <= high / 50, np.ma.angle(x))  # of next to nothing
        angles = _levels(phase)
        wraps = np.ptp(angles) > 1.8 * np.pi
        panels = {
            # An even amplitude must look even, not like its noise.
            "Amplitude": (abs(x), "gray", (min(low, 0.8 * high), high)),
            "Phase (rad)": (
                phase,
                *(("twilight", (-np.pi, np.pi)) if wraps else ("viridis", angles)),
            ),
        }
    else:
        panels = {"x": (x, "gray", _levels(x))}
    for index, (title, (values, colours, levels)) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), index, title=title)
        picture = axes.imshow(values, colours, clim=levels, aspect="auto" if stretch else None)
        figure.colorbar(picture, shrink=0.9)
        if stretch:
            axes.set(xlabel="system", ylabel="entry")
            axes.locator_params(integer=True)
        else:
            axes.set_axis_off()
            _add_scale_bar(axes, x.shape[1], pixel_size, unit)


def _levels(values: Array) -> tuple[float, float]:
    """Without the extremes, unless a few points in the dark are all that there is to see."""
    shown = np.ma.compressed(values)
    if not shown.size:
        return 0, 1
    least, low, high, most = np.quantile(shown, [0, 0.01, 0.99, 1])
    is_sparse = max(-low, high) < 0.05 * max(-least, most) or len(shown) < 500
    return (least, most) if is_sparse else (low, high)


def _add_scale_bar(axes: Axes, width: int, pixel_size: float | None, unit: str | None) -> None:
    """A round length near a fifth of the width."""
    pixel = pixel_size or 1
    most = max(width / 4, 1) * pixel
    decade = 10 ** np.floor(np.log10(most))
    length = decade * max(step for step in (1, 2, 5) if step * decade <= most * (1 + 1e-9))
    label = f"{length:g} {unit or 'length units'}"
    if pixel_size is None or (pixel_size == 1 and unit is None):
        label = f"{length:g} px"
    elif unit == "m":
        label = EngFormatter("m").format_data(length)
    bar = AnchoredSizeBar(
        axes.transData,
        length / pixel,
        label,
        "lower right",
        pad=0.4,
        borderpad=0.5,
        sep=3,
        size_vertical=width / 120,
    )
    bar.patch.set(alpha=0.85, edgecolor="none")
    axes.add_artist(bar)
