"""A result as a figure, and as a summary for a notebook."""

from io import BytesIO
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from phaseless.plots.estimate import draw_estimate
from phaseless.plots.fit import draw_fit
from phaseless.plots.summary import headline

if TYPE_CHECKING:
    from phaseless.result import Result


class _Shown(Figure):
    """Shows in a notebook, though pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure) -> bytes:
    figure.savefig(content := BytesIO(), format="png", dpi=100)
    return content.getvalue()


def plot_result(result: "Result", unit: str | None = None) -> Figure:
    """Amplitude and phase, convergence, and predicted against measured.

    `unit` names the unit of the instrument's lengths, such as "m" or "µm", for the scale bar.
    """
    figure = _Shown((10, 12 if result._has_grain else 8), layout="constrained")
    if result._data is None:  # read from a file
        draw_estimate(figure, result, unit)
    else:
        grid = figure.add_gridspec(2, height_ratios=(9 if result._has_grain else 5, 4))
        top, bottom = (figure.add_subfigure(grid[row]) for row in range(2))
        draw_estimate(top, result, unit)
        draw_fit(bottom, result)
    figure.suptitle(headline(result), fontweight="bold")
    return figure
