"""Text tables. Each likely dialect is tried; readings that differ are never chosen by guess."""

import re
import unicodedata
from dataclasses import replace
from json import detect_encoding
from pathlib import Path

import numpy as np

from phaseless.arrays import Array
from phaseless.io.entry import Entries, Entry, Request, Unreadable, unit_in
from phaseless.io.formats.dialects import likely_dialects
from phaseless.io.formats.rows import Line, Table, read_table
from phaseless.io.formats.totals import summary_columns, summary_rows
from phaseless.runtime import memory

_COMMENT = re.compile(r"\s*(?:#(?!N/A|DIV/0!|NUM!|VALUE!)|%|!|//)")
_REMARK = re.compile(r"(?<=\d)\s+(?:#\s|%\s|//).*")
_LABEL_WITH_A_MARK = re.compile(
    r"[^,;\t|]*\d +[#%] [^,;\t|]*[,;\t|][-+\d.,;\t| eEij]*"
)  # 50 % ND,1,2
_COUNTER = re.compile(r"|#|id|idx|index|[ikn]|n[or]\.?|number|row|frame|sample|unnamed: 0", re.I)
_COUNTS_ROWS = (
    "its first column counts the rows. Write FILE:without-first-column, or FILE:all if those "
    "numbers are data"
)


def entries(path: Path, request: Request) -> Entries:
    if not memory.fits(10 * path.stat().st_size):  # as Python objects, the cells take so much more
        raise Unreadable("it is too large to parse in the free memory. Save it as .npy or .h5")
    data = path.read_bytes()
    text = data.decode(detect_encoding(data), errors="replace")
    if "\0" in text:
        raise Unreadable(
            "it is not text. Give it the extension of its format, or a shape and a dtype"
        )
    return parse(text)


def parse(text: str) -> Entries:
    if not text.isascii():
        text = re.sub(r"(?<=\d)[\xa0\u202f\u2009’](?=\d{3}\b)", "'", text)  # between thousands
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    lines: list[Line] = []
    caption, has_rows = "", False
    for number, line in enumerate(text.splitlines(), 1):
        if comment := _COMMENT.match(line):
            if not has_rows:
                caption = line[comment.end() :]  # NumPy's header
            lines.append(Line(number, line, is_comment=True))
        elif line.strip(' \t,;|"[]\x1a'):
            lines.append(Line(number, _bare(line)))
            has_rows = True
    problems = []
    for rivals in likely_dialects([line.text for line in lines if not line.is_comment]):
        tables: dict[str, Table] = {}
        for dialect in rivals:
            try:
                table = read_table(lines, dialect, caption)
            except Unreadable as problem:
                problems.append(problem)
            else:
                if not any(_same(table.values, other.values) for other in tables.values()):
                    tables[dialect.name] = table
        if tables:
            return _settled(tables)
    raise problems[0]


def _bare(line: str) -> str:
    """Without a remark behind it, or the brackets of a typed matrix."""
    if any(mark in line for mark in "#%/") and not _LABEL_WITH_A_MARK.fullmatch(line):
        line = _REMARK.sub("", line)
    return (
        re.sub(r"^\s*\[+ *(?=[-+.\d])|(?<=[\d.ij]) *\]+[,;]?\s*$", "", line)
        if "[" in line or "]" in line
        else line
    )


def _same(a: Array, b: Array) -> bool:
    return np.array_equal(a, b, equal_nan=True)


def _settled(tables: dict[str, Table]) -> Entries:
    """A header that names several columns shows the meaning. "Power, mW" may name just one."""
    named = [t for t in tables.values() if len(t.header) > 1 and ", " not in t.heading]
    if len(named) == 1 or len(tables) == 1:
        return _without_totals((named or list(tables.values()))[0])
    lines = next(iter(tables.values())).lines
    line = next((line for line in lines if re.search(r"\d[., ]\d", line.text)), lines[0])
    doubt = (
        f"line {line.number}, {line.text.strip()[:40]!r}, can be read in more than one way. "
        f"Write {' or '.join(f'FILE:{name}' for name in tables)}"
    )
    return {name: _entry(table.values, doubt) for name, table in tables.items()}


def _without_totals(table: Table) -> Entries:
    """Drop the rows and columns that sum up the others, or ask if only name or numbers say so."""
    values, header = table.values, table.header
    rows, certain = summary_rows(values, table.labels)
    columns = summary_columns(values[~rows], header)
    whole = _without_numbering(table)
    if not (rows.any() or columns.any()):
        return whole
    names = [name for name, total in zip(header, columns, strict=False) if not total]
    found = _without_numbering(table._replace(values=values[~rows][:, ~columns], header=names))
    if certain or not rows.any():
        by_name = {
            name: _entry(values[~rows, i], "", name) for i, name in enumerate(header) if name
        }
        return by_name | found | {"with-totals": whole.get("") or _entry(values)}
    doubt = (
        f"line {table.lines[rows.argmax()].number} may sum up the other rows. "
        "Write FILE:without-totals, or FILE:with-totals if it is data"
    )
    rivals = {
        "without-totals": found.get("") or _entry(values[~rows][:, ~columns]),
        "with-totals": whole.get("") or _entry(values),
    }
    return {name: replace(entry, doubt=doubt) for name, entry in rivals.items()}


def _without_numbering(table: Table) -> Entries:
    """Programs number the columns and the rows. Each column with a name is an entry too."""
    values, header, found = table.values, table.header, {}
    if not header and len(values) > 1:
        if np.isnan(values[0, 0]) and _counts(values[0, 1:]) and _counts(values[1:, 0]):
            values = values[1:, 1:]
        elif _counts(values[0]):
            # A few small numbers may well be data, the more so among other whole numbers.
            least = 5 if values[0, 0] or _same(values, values.real.round()) else 3
            if values.shape[1] >= least and np.ptp(np.diff(values[1].real)):
                found["with-first-row"], values = _entry(values), values[1:]
            else:
                found["without-first-row"] = _entry(values[1:])
    found |= {name: _entry(values[:, i], "", name) for i, name in enumerate(header) if name}
    if min(values.shape) > 1 and _counts(values[:, 0]):
        if header and _COUNTER.fullmatch(header[0]):
            values, header = values[:, 1:], header[1:]
        elif len(values) >= 8:
            rivals = {"without-first-column": values[:, 1:], "all": values}
            return {name: _entry(array, _COUNTS_ROWS) for name, array in rivals.items()} | found
    units = {unit_in(name) for name in header}
    return {"": _entry(values, "", header[0] if len(units) == 1 else "")} | found


def _counts(values: Array) -> bool:
    return len(values) > 0 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _entry(values: Array, doubt: str = "", heading: str = "") -> Entry:
    values = np.ascontiguousarray(values.ravel() if 1 in values.shape else values)
    return Entry(values.shape, values.dtype, lambda: values, doubt, unit_in(heading))
