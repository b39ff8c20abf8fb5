"""The table among the lines of a text, in one dialect."""

import re
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from phaseless.arrays import Array
from phaseless.io.entry import Unreadable
from phaseless.io.formats.dialects import Dialect
from phaseless.io.formats.totals import is_summary

_LIKE_A_NUMBER = re.compile(r"\(?[-+]?[.,]?\d[-+\d.,eEij)]*")


class Line(NamedTuple):
    number: int
    text: str
    is_comment: bool = False  # unless it is a row whose label starts as a comment does


class Table(NamedTuple):
    values: Array
    header: list[str]  # a name for each column, or nothing
    lines: list[Line]
    heading: str  # the line that the header is from
    labels: list[str]  # a name for each row, or nothing


class _Row:
    def __init__(
        self, line: Line, cells: list[str], dialect: Dialect, labelled: bool = False
    ) -> None:
        self.line, self.cells = line, cells
        self.filled = len(self.cells)  # writers disagree on whether a row ends in a delimiter
        while self.filled and not self.cells[self.filled - 1]:
            self.filled -= 1
        self.labelled = labelled or dialect.is_label(self.cells[0])
        self.values = dialect.numbers(self.cells[self.labelled :])
        self.is_numeric = self.filled > self.labelled and None not in self.values

    def refusal(self, labelled: bool) -> Unreadable:
        pairs = zip(self.cells[self.labelled :], self.values, strict=True)
        bad = [cell for cell, value in pairs if value is None] or [self.line.text]
        word = self.cells[0] if self.labelled and not labelled else bad[0]
        return Unreadable(f"line {self.line.number} has {word[:40]!r} where a number should be")


def read_table(lines: list[Line], dialect: Dialect, caption: str) -> Table:
    """`caption` is a comment above the lines, which may be their header."""
    comments = [line for line in lines if line.is_comment]
    lines = [line for line in lines if not line.is_comment]
    cells = _without_notes([dialect.cells(line.text) for line in lines], dialect)
    _add_corner(cells)
    rows = [_Row(*pair, dialect) for pair in zip(lines, cells, strict=True)]
    start, stop, labelled = _extent(rows)
    if labelled:
        rows = _with_any_label(rows, comments, rows[start].filled, dialect)
        start, stop, labelled = _extent(rows)
    above = [_Row(Line(0, caption), dialect.cells(caption), dialect), *rows[:start]]
    if 0 < start < stop - 1 and not "".join(rows[start].cells).strip("-"):
        start += 1  # a line of units, which the numbers do not have
    for row in (*above[1:][-1:], *rows[stop:]):
        if _is_spoilt(row, labelled, dialect):
            raise row.refusal(labelled)
    if start and _is_like_data(above[-1], rows[start].filled, has_header=start > 1):
        raise above[-1].refusal(labelled)
    _check_beside(above[1:], rows[stop:], rows[start], dialect)
    body = [row for row in rows[start:stop] if not (start and row.cells == above[-1].cells)]
    widest = max(body, key=lambda row: row.filled)
    for row in body:
        if not row.is_numeric or row.labelled != labelled:
            raise row.refusal(labelled)
        if len(row.cells) < widest.filled:
            raise Unreadable(
                f"line {row.line.number} has {len(row.cells)} values, but line "
                f"{widest.line.number} has {widest.filled}"
            )
    width = widest.filled
    kept = [i for i in range(labelled, width) if any(row.cells[i] for row in body)]
    values = np.array([row.values[: width - labelled] for row in body])
    # Under the names there may be a line of units.
    top = next((r for r in above[-2:] if r.filled == width and not r.is_numeric), None)
    header, heading = ([top.cells[i] for i in kept], top.line.text) if top else ([], "")
    labels = [row.cells[0] for row in body if labelled]
    values = values[:, np.subtract(kept, labelled)]
    return Table(values, header, [row.line for row in body], heading, labels)


def _with_any_label(
    rows: list[_Row], comments: list[Line], width: int, dialect: Dialect
) -> list[_Row]:
    """Where the rows have labels, take any first cell for one: "50% ND", "NA", "#3" or none."""
    found: list[_Row] = []
    for row in rows:
        other = _Row(row.line, row.cells, dialect, labelled=True)
        # Above all else, an empty corner and numbers are a header.
        is_header = not row.cells[0] and not any(r.filled == width for r in found)
        found.append(other if other.is_numeric and other.filled == width and not is_header else row)
    for line in comments:
        row = _Row(line, dialect.cells(line.text), dialect, labelled=True)
        if row.is_numeric and row.filled == width and not row.cells[0].startswith("# "):
            if re.fullmatch(r"#\d+", row.cells[0]):
                found.append(row)
            elif row.cells[0] != "#" and any(r.line.number < line.number for r in found):
                raise Unreadable(
                    f"line {line.number} may be a comment, or a row named {row.cells[0]!r}. "
                    "Delete it, or put the name in quotes"
                )
    return sorted(found, key=lambda row: row.line.number)


def _check_beside(above: list[_Row], below: list[_Row], usual: _Row, dialect: Dialect) -> None:
    """Refuse a line that would pass for a note, but ends in as many numbers as a row has."""
    count = usual.filled - usual.labelled
    headers = [
        i
        for i, row in enumerate(above)
        if row.filled == usual.filled and not _ends_in(row, 1, dialect)
    ]
    for row in [*(above[headers[-1] + 1 :] if headers else ()), *below]:
        if not usual.labelled and is_summary(row.cells[0]):
            continue
        # Without labels, the word may stand before the numbers, or in place of the first.
        spoilt = row.filled == usual.filled > 1 and _ends_in(
            row, count - 1 + usual.labelled, dialect
        )
        if spoilt or (_ends_in(row, count, dialect) and (count > 1 or usual.labelled)):
            raise Unreadable(
                f"line {row.line.number} may be a note, or a row with {row.line.text[:40]!r}. "
                "Delete it, or give every row one label"
            )


def _ends_in(row: _Row, count: int, dialect: Dialect) -> bool:
    cells = row.cells[: row.filled][-count:]
    return len(cells) == count and all(
        re.search(r"\d", c) and dialect.number(c) is not None for c in cells
    )


def _add_corner(cells: list[list[str]]) -> None:
    """R, and pandas between spaces, put no cell above the numbers of the rows."""
    first = [row[0] for row in cells[1:]]
    counts = any(first == [str(i) for i in range(n, len(first) + n)] for n in (0, 1))
    if len(cells) > 2 and counts and len(cells[0]) == len(cells[1]) - 1:
        cells[0].insert(0, "")


def _without_notes(cells: list[list[str]], dialect: Dialect) -> list[list[str]]:
    """Cut off last columns that have a heading, and words but no number under it."""
    while dialect.delimiter != " " and (width := max(map(len, cells), default=0)) > 1:
        top, *rest = (row for row in cells if len(row) == width)
        words = [row[-1] for row in rest if row[-1]]
        is_notes = words and all(map(dialect.is_label, (top[-2], top[-1], *words)))
        if not is_notes or top[-1].lower().startswith("unit"):
            break
        cells = [row[: width - 1] for row in cells]
    return cells


def _extent(rows: list[_Row]) -> tuple[int, int, bool]:
    """From the first row of the usual form to the last, with the rows of numbers next to them."""
    numeric = [row for row in rows if row.is_numeric]
    if not numeric:
        spoilt = [row for row in rows if re.search(r"\d", row.line.text) and not row.labelled]
        raise spoilt[0].refusal(False) if spoilt else Unreadable("it has no row of numbers")
    # A few bare rows outweigh settings such as "gain, 2" above them.
    bare = [row for row in numeric if not row.labelled]
    if _has_labels(rows[: rows.index(numeric[-1]) + 1]):
        numeric = [row for row in numeric if row.labelled]
    elif len(bare) > 1 or numeric[-1] in bare:
        numeric = bare
    usual = numeric[len(numeric) // 2]
    like = [row.is_numeric and row.labelled == usual.labelled for row in rows]
    same = [i for i, row in enumerate(rows) if like[i] and row.filled >= usual.filled]
    start, stop = same[0], len(like) - like[::-1].index(True)
    while start and like[start - 1]:
        start -= 1
    return start, stop, usual.labelled


def _has_labels(rows: list[_Row]) -> bool:
    """Tell whether most rows of the last block have a label, though some may look like numbers."""
    block = [*takewhile(lambda row: row.is_numeric and row.filled == rows[-1].filled, rows[::-1])]
    return 2 * sum(row.labelled for row in block) > len(block) > 2 and (
        sum(not row.labelled for row in block) == 1 or rows[-1].filled > 2
    )


def _is_like_data(row: _Row, width: int, has_header: bool) -> bool:
    """A word and then numbers is a header only if the numbers run evenly."""
    first = row.line.text if width == 1 else row.cells[0] * (row.filled == width)
    if has_header and re.fullmatch(r"[a-z]+ -?\d+[.,]\d+", first):
        return True
    if not (row.is_numeric and row.filled == width > 2):
        return False
    steps = np.diff(np.array(row.values[: width - 1]))
    return not (np.allclose(steps, steps[0]) and (width > 3 or steps[0] == 1))


def _is_spoilt(row: _Row, labelled: bool, dialect: Dialect) -> bool:
    """Whether a line beside the table is a damaged row, rather than a title or a note."""
    if row.labelled != labelled:
        return False
    cells = [cell for cell in row.cells[labelled:] if cell]
    numbers = sum(bool(_LIKE_A_NUMBER.fullmatch(cell)) for cell in cells)
    # Between spaces, half is not enough: "532 nm" is a title.
    return numbers > 0 and 2 * numbers + (dialect.delimiter != " ") > len(cells)
