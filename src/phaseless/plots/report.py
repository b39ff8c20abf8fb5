"""One self-contained HTML page. It has no scripts, and every word put into it is escaped."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from phaseless.plots.estimate import draw_estimate
from phaseless.plots.fit import draw_fit, draw_scores
from phaseless.plots.grain import draw_grain, draw_resolution
from phaseless.plots.images import draw_field
from phaseless.plots.result import png
from phaseless.plots.summary import headline, table_html, verdict_html
from phaseless.result import Result
from phaseless.studies.validation import Validation
from phaseless.version import __version__

_MOST_ROWS = 500


def report_html(
    result: Result,
    title: str,
    settings: Mapping[str, Any],
    warnings: Sequence[str] = (),
    validation: Validation | None = None,
    by_frame: bool = False,
) -> str:
    """Lengths are taken to be in metres, and those of a grain in nanometres."""
    parts = [verdict_html(result, validation)]
    parts += [f'<p class="warning">{escape(warning)}</p>' for warning in warnings]
    if result._has_grain:
        parts += _grain(result)
    else:
        parts += [
            "<h2>The estimate</h2>",
            _picture("Amplitude and phase of x", 4.4, draw_estimate, result, "m"),
        ]
    probe = getattr(result.operator, "parameters", {}).get("probe")
    if probe is not None:
        first, pixel = probe.reshape(-1, *probe.shape[-2:])[0], result.operator.pixel_size
        parts += [
            "<h2>The probe</h2>",
            _picture("The probe", 3.4, draw_field, first, None, pixel, "m"),
        ]
    parts += [
        "<h2>The fit</h2>",
        _picture("Convergence; predicted against measured", 3.6, draw_fit, result),
    ]
    if validation is not None:
        parts += _held_out(validation, by_frame)
    if noise := _noise(result):
        parts += ["<h2>The noise found</h2>", table_html(noise)]
    described = {key: _brief(value) for key, value in settings.items()}
    parts += ["<h2>Settings</h2>", table_html(described | {"operator": result.operator})]
    page = Template(files(__package__).joinpath("report.html").read_text("utf-8"))
    return page.substitute(title=escape(title), body="\n".join(parts), version=__version__)


def _picture(words: str, height: float, draw: Callable[..., None], *arguments: Any) -> str:
    figure = Figure((10, height), layout="constrained")
    draw(figure, *arguments)
    return f'<img alt="{words}" src="data:image/png;base64,{b64encode(png(figure)).decode()}">'


def _grain(result: Result) -> Iterator[str]:
    grain = result.grain
    yield "<h2>The grain</h2>"
    yield _picture("Density, displacement and strain in three slices", 8.6, draw_grain, grain, "nm")
    yield table_html(
        {
            "size along x, y, z": " × ".join(f"{side:.0f}" for side in grain.size) + " nm",
            "volume": f"{grain.volume:.3g} nm³",
            "rms displacement": f"{np.nanstd(grain.displacement):.2g} nm",
            "rms strain": f"{100 * np.nanstd(grain.strain):.2g}%",
            "voxel of this grid": f"{grain.voxel_size:g} nm",
        }
    )
    if (resolution := result._solutions.resolution) is not None:
        yield _picture("The Fourier shell correlation", 3, draw_resolution, resolution, "nm")


def _held_out(validation: Validation, by_frame: bool) -> Iterator[str]:
    what = f"{len(validation.held_out)} {'frames' if by_frame else 'measurements of each system'}"
    yield (
        f"<h2>Held-out scores</h2><p>A second solve went without {what}, and predicted them. Its "
        f"verdict: {headline(validation.result)}. r is the correlation of predicted with measured "
        "intensity. A good model beats the mean of the other measurements.</p>"
    )
    r = np.ravel(validation.r)
    if len(r) > 1 or by_frame:
        yield _picture("Held-out scores", 3.2, draw_scores, validation, by_frame)
    places = validation.held_out if by_frame else np.arange(len(r))
    columns = {
        "r": r,
        "relative error": validation.error,
        "error of the mean": validation.baseline_error,
    }
    scores = np.column_stack([np.ravel(column) for column in columns.values()])
    head = "".join(f"<th>{name}</th>" for name in ("frame" if by_frame else "system", *columns))
    rows = "".join(
        f"<tr><td>{places[i]}</td>{''.join(f'<td>{value:.3f}</td>' for value in scores[i])}</tr>"
        for i in np.sort(np.argsort(r)[:_MOST_ROWS])
    )
    label = "The scores" if len(r) <= _MOST_ROWS else f"The {_MOST_ROWS} lowest scores"
    yield (
        f"<details{' open' * (len(r) <= 12)}><summary>{label}</summary>"
        f"<table><tr>{head}</tr>{rows}</table></details>"
    )


def _noise(result: Result) -> dict[str, str]:
    """The terms that the data showed; in a batch, their medians."""
    terms = {
        f.name: getattr(result.noise, f.name) for f in fields(result.noise) if f.name != "drift"
    }
    sizes = {name: np.median(np.abs(value)) for name, value in terms.items()}
    return {name.replace("_", " "): f"{size:.3g}" for name, size in sizes.items() if size}


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return (
            f"{value.round(15).tolist()} (SI)"
            if value.size <= 2
            else f"an array of shape {value.shape}"
        )
    if isinstance(value, list):
        return ", ".join(map(_brief, value[:8])) + f", … ({len(value)} in all)" * (len(value) > 8)
    return "yes" if value == {} else str(value)
