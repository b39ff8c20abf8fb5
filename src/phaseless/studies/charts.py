"""The outcome of an experiment, as numbers that can be printed or drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numpy.typing import ArrayLike

from phaseless.arrays import Array


class Curve(NamedTuple):
    name: str
    x: ArrayLike
    y: ArrayLike
    published: bool = False  # drawn dashed, in the colour of our curve of that name


@dataclass
class Chart:
    title: str
    x_label: str
    y_label: str
    log: Literal["", "y", "xy"] = ""
    curves: list[Curve] = field(default_factory=list)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Aligned, so that it also reads well on a terminal."""
    cells = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def _cell(value: Any) -> str:
    text = f"{value:.3g}" if isinstance(value, float) else " ".join(str(value).split())
    return text.replace("|", r"\|").replace("<", r"\<")


class Scale(NamedTuple):
    n: int
    matrices: int
    signals: int  # for each matrix
    largest_n: int


@dataclass
class Evidence:
    rows: list[tuple[str, Any, Any]] = field(default_factory=list)  # what, the paper's, ours
    charts: list[Chart] = field(default_factory=list)
    pictures: dict[str, Array] = field(default_factory=dict)
