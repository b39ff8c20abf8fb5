"""Line charts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from phaseless.studies.charts import Chart


def draw(charts: Sequence[Chart]) -> Figure:
    columns = 2 if len(charts) == 4 else len(charts)
    rows = len(charts) // columns
    figure = Figure((5.2 * columns, 4 * rows), layout="constrained")
    names = list(dict.fromkeys(curve.name for chart in charts for curve in chart.curves))
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    for index, chart in enumerate(charts, 1):
        axes = figure.add_subplot(rows, columns, index)
        lines, labels = [], []
        for name, x, y, published in chart.curves:
            marker = "" if np.size(x) > 15 else "x" if published else "o"
            style: dict[str, Any] = {
                "color": palette(names.index(name) % palette.N),
                "markersize": 5,
            }
            lines += axes.plot(x, y, marker + ("--" if published else "-"), **style)
            labels.append(f"{name} (paper)" if published else name)
        axes.set(title=chart.title, xlabel=chart.x_label, ylabel=chart.y_label)
        axes.set(**{f"{axis}scale": "log" for axis in chart.log})
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
        for text in axes.legend(lines, labels, fontsize=8, ncols=1 + len(lines) // 11).get_texts():
            text.set_parse_math(False)
    return figure
