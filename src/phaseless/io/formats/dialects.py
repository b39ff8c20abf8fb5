"""The ways in which programs and people write rows of numbers."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import nan

_SAMPLE = 1 << 20  # characters from which the dialects are guessed; all must then fit
_MISSING = {"", "-", "--", "?", "na", "n/a", "none", "null", "-nan(ind)", "nan(ind)", "missing"}
_MISSING |= {"#n/a", "#div/0!", "#num!", "#value!"}
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(_MISSING, nan)
_SPACED_COMPLEX = re.compile(r"(?<=[\d.]) *([-+]) +(?=[\d.,]*(?:[eE][-+]?\d+)?\*?[ijIJ]\b)")
_LABEL = re.compile(r"(?![oOl][.,]\d)[^\W\d]|\d+[-/]\d+[-/]\d|\d\d?\.\d\d?\.\d{4}|\d+:\d")
_WORD = re.compile(r"[^ \t]+(?: [(\[][^\W\d]+[)\]])?")  # a heading keeps its unit: z (mm)
_GAP = re.compile(r"(?<=\d)[ '](?=\d{3}(?!\d))")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other}]\d+)?")
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Dialect:
    delimiter: str = " "  # a space stands for any run of blanks
    decimal: str = "."
    grouped: bool = False  # the other mark stands between thousands
    imaginary: bool = False  # a lone i is a number

    @property
    def name(self) -> str:
        if self.decimal == ",":
            return "decimal-comma"
        return (
            "thousands" if self.grouped else "columns" if self.delimiter == "," else "decimal-point"
        )

    def cells(self, line: str) -> list[str]:
        line = line if self.delimiter == ";" else line.rstrip("; ")
        if "+ " in line or "- " in line:
            line = _SPACED_COMPLEX.sub(r"\1", line)
        if '"' in line:
            line = line.replace("\t", " ").strip() if self.delimiter == " " else line
            row = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
        elif self.delimiter == " ":
            return (_WORD.findall(line) if " (" in line or " [" in line else line.split()) or [""]
        else:
            row = line.split(self.delimiter)
        return [cell.strip() for cell in row]

    def is_label(self, cell: str) -> bool:
        """A word, a date or a time."""
        return bool(_LABEL.match(cell)) and self.number(cell) is None

    def numbers(self, cells: list[str]) -> list[complex | None]:
        if self.decimal == "." and not self.grouped and "_" not in "".join(cells):
            with suppress(ValueError):  # the usual row, at the speed of `float`
                return list(map(float, cells))
        return list(map(self.number, cells))

    def number(self, cell: str) -> complex | None:
        """NaN for a value that is missing; None for text."""
        other = "." if self.decimal == "," else ","
        if other in cell:
            if not (self.grouped and _GROUPED[other].fullmatch(cell)):
                return None
            cell = cell.replace(other, "")
        elif self.grouped and re.match(r"[-+]?\d{4}", cell):
            return None
        if self.decimal == ",":
            if re.search(r"(?<!\d),|,(?!\d)", cell):
                return None
            cell = cell.replace(",", ".")
        if "_" in cell or cell == "i":
            return 1j if cell == "i" and self.imaginary else None
        try:
            return complex(cell) if "j" in cell and len(cell) > 1 else float(cell)
        except ValueError:
            return _unusual(cell.lower())


def _unusual(cell: str) -> complex | None:
    if cell in _WORDS:
        return _WORDS[cell]
    if not re.search(r"\d|nan|inf|[-+][ij]$", cell):
        return None
    cell = _GAP.sub("", cell).replace("+-", "-").replace("d", "e")  # 1 234, 1+-2j, Fortran's 1D0
    cell = re.sub(r"(?<=[-+])[ij]\*?([\d.]+)$", r"\1j", re.sub(r"\*?[ij](?=\)?$)", "j", cell))
    try:
        value = complex(cell)
    except ValueError:
        return None
    return value if "j" in cell else None if "(" in cell else value.real


def likely_dialects(lines: list[str]) -> Iterator[list[Dialect]]:
    """Sets of dialects that have an equal claim, the most telling delimiter first."""
    lines = lines[:: 1 + sum(map(len, lines)) // _SAMPLE]
    bare = [line for line in lines if not re.search(r"[^\W\d]{2}", line) and re.search(r"\d", line)]
    text = "\n".join(bare if 2 * len(bare) >= len(lines) else bare + lines[len(lines) // 2 :])
    for delimiter in ";\t|":
        if delimiter in text:
            yield _marks(delimiter, text)
    # 1,05 is no pair of numbers, as nobody writes 05.
    decimals = "." not in text and re.search(r"\d,0\d", text)
    spaces, commas = _marks(" ", text), _marks(",", text) if "," in text else []
    if re.search(r"^ *[-+]?\d{1,3}( \d{3})+(,\d+)? *$", text, re.M) and not _is_rectangular(text):
        spaces += _marks(";", text)  # one column, with spaces between thousands
    yield from (spaces, commas) if decimals else (commas + spaces,)


def _is_rectangular(text: str) -> bool:
    return len({len(line.split()) for line in text.splitlines()}) == 1


def _marks(delimiter: str, text: str) -> list[Dialect]:
    """What commas and points may mean within the cells."""
    plain = Dialect(delimiter, imaginary=bool(re.search(r"[-+\d]i\b", text)))
    if delimiter == ",":
        text = " ".join(re.findall(r'"[^"]*"', text))
    if not re.search(r"\d,\d", text):
        # 1.234 may be a count, if all have three decimals, beside whole numbers or semicolons.
        numbers = re.findall(r"[\d.]+", text) if not re.search(r"\.(?!\d{3}\b)", text) else []
        mixed = {"." in number for number in numbers} >= {True, delimiter == ";"}
        return [plain, *[replace(plain, decimal=",", grouped=True)] * mixed]
    comma = replace(plain, decimal=",", grouped="." in text)
    if delimiter == ";" and "." not in text and not re.search(r"(?<![\d,])\d+(?![\d,])", text):
        return [comma]  # semicolons are used because of decimal commas
    return [comma, replace(plain, grouped=True)]
