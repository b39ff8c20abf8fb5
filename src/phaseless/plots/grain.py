"""Three slices through a crystal, and the curve that gives a picture's resolution."""

import numpy as np
from matplotlib.figure import FigureBase

from phaseless.diagnostics.rings import Resolution
from phaseless.instruments.grain import Grain

_PLANES = (0, 1), (2, 1), (0, 2)  # the axes that run across and up each slice


def draw_grain(figure: FigureBase, grain: Grain, unit: str | None) -> None:
    """Draw the density, the displacement and the strain in three slices through the centroid."""
    suffix = f" ({unit})" if unit else ""
    rows = {
        "Density": (grain.density, "gray"),
        f"Displacement{suffix}": (grain.displacement, "PuOr_r"),
        "Strain (%)": (100 * grain.strain, "RdBu_r"),
    }
    reach = np.array(grain.density.shape) * grain.voxel_size / 2
    grid = figure.subplots(3, 3, sharex=True, sharey=True)
    for row, (label, (values, colours)) in zip(grid, rows.items(), strict=True):
        most = np.nanquantile(abs(values[grain.inside]), 0.99) or 1
        levels = (0 if label == "Density" else -most), most
        for axes, (across, up) in zip(row, _PLANES, strict=True):
            volume = values.transpose(3 - across - up, up, across)
            extent = -reach[across], reach[across], -reach[up], reach[up]
            picture = axes.imshow(
                volume[len(volume) // 2], colours, clim=levels, origin="lower", extent=extent
            )
            axes.set(xlabel="xyz"[across] + suffix, ylabel="xyz"[up] + suffix)
            axes.set(xlim=(-reach.max(), reach.max()), ylim=(-reach.max(), reach.max()))
            axes.set_facecolor("black" if label == "Density" else "0.75")
            if label == "Density":
                tip = 0.8 * reach.max() * grain.normal[[across, up]]
                axes.annotate("", tip, (0, 0), arrowprops={"arrowstyle": "->", "color": "tab:red"})
        figure.colorbar(picture, ax=row, label=label, shrink=0.9)
    figure.supxlabel(
        "The beam runs along z, and y is up. The arrow is the planes' normal.", fontsize=9
    )


def draw_resolution(figure: FigureBase, resolution: Resolution, unit: str) -> None:
    axes = figure.add_subplot(xlabel=f"spatial frequency (1/{unit})", ylim=(0, 1.05))
    axes.plot(resolution.frequencies, resolution.correlation, ".-", label="two halves of the data")
    axes.plot(resolution.frequencies, resolution.threshold, "--", color="grey", label="half a bit")
    axes.set(ylabel="Fourier shell correlation", title=f"Finest period: {resolution:.3g} {unit}")
    axes.legend(fontsize=8)
    axes.grid(alpha=0.3)
