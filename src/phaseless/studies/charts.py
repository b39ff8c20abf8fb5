"""Curves, as numbers that `plots` can draw."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from numpy.typing import ArrayLike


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
