"""How large an experiment is run, and what it finds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from phaseless.arrays import Array
from phaseless.studies.charts import Chart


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
