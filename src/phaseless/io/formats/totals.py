"""Rows and columns that a spreadsheet's user has added to sum up the others."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from phaseless.arrays import Array

_SUMMARY = re.compile(
    r"\W*((grand|sub|row|column)\W*)?(tota(l[se]?|al)|sum(me|a|s)?|somm[ae]|gesamt\w*|σ|合计|合計|итого|"
    r"mean|average|avg|mittelwert|moyenne|median|min(imum)?|max(imum)?|std\W*(dev)?|sd)\W*",
    re.IGNORECASE,
)
_ROUNDING = 5e-3  # of the largest value: a sheet saves a total with the digits that it shows
_BEYOND_CHANCE = 6  # so many different numbers do not add up to the next ones by accident


def is_summary(name: str) -> bool:
    """Tell whether a label is such as Total or Mean."""
    return bool(_SUMMARY.fullmatch(name))


def summary_rows(values: Array, names: Sequence[str]) -> tuple[Array, bool]:
    """Flag the rows that may sum up the others, and tell whether both name and numbers say so."""
    flags = np.array([*map(is_summary, names)] or [False] * len(values))
    if flags.all():  # a table of statistics
        return ~flags, True
    if flags.any():
        return flags, all(_is_statistic(row, values[~flags]) for row in values[flags])
    *rest, last = values
    if len(rest) > 2 and np.isclose(np.sum(rest, axis=0), last, 1e-4, 0).all(where=~np.isnan(last)):
        flags[-1] = np.count_nonzero(np.unique(values[:-1, ~np.isnan(last)])) >= _BEYOND_CHANCE
    return flags, False


def summary_columns(values: Array, names: Sequence[str]) -> Array:
    """Flag the columns that sum up the others. A name alone says little: "mean" is often data."""
    flags = np.array([*map(is_summary, names)] or [False] * values.shape[1])
    data = values.T[~flags]
    for index in np.flatnonzero(flags):
        tries = (data[first:] for first in (0, 1))  # the first column may count the rows
        flags[index] = any(len(d) > 1 and _is_statistic(values[:, index], d) for d in tries)
    return flags


def _is_statistic(row: Array, data: Array) -> bool:
    given = ~np.isnan(row)  # nobody adds up a column of indices
    with warnings.catch_warnings(action="ignore"):  # of columns without numbers
        kinds = np.nansum, np.nanmean, np.nanmedian, np.nanmin, np.nanmax, np.nanstd
        statistics = [kind(data, axis=0) for kind in kinds] + [np.nanstd(data, axis=0, ddof=1)]
        slack = _ROUNDING * np.fmax(abs(row), np.nanmax(abs(data), axis=0))
        return any((abs(row - statistic) <= slack)[given].all() for statistic in statistics)
