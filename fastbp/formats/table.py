"""Rows of numbers, as people type them and spreadsheets save them."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from fastbp.errors import FormatError
from fastbp.formats.files import PathLike, parsing, read_lines, suffix

_NUMBER_FIRST = re.compile(r"[\s,;|]*[-+]?(\.?\d|(inf|infinity|nan)\b)", re.IGNORECASE)
_INTEGERS = re.compile(r"\s*([-+]?[0-9]{1,18}\s+)+")
_SEPARATOR = re.compile(r"[\s,;|]+")
# How R, pandas and spreadsheets write a missing value, which must not pass for a title or comment.
_MISSING = re.compile(r'^(NA|N/A|null|"")(?=[,;\t]|$)|#(N/A|DIV/0!|VALUE!|REF!|NUM!)', re.MULTILINE)
_PLAIN = str.maketrans({'"': None, "−": "-", "\xa0": " "})
_NUMERALS = str.maketrans("", "", "0123456789+-.eE \t\n")


@dataclass
class Rows:
    """The lines of a file that hold numbers, with their cells apart by white space."""

    path: PathLike
    lines: list[str]
    numbers: list[int]  # of those lines in the file
    maybe_one_column: bool = False  # every row is like 0,5
    title: str = ""  # the last line above the numbers

    def fail(self, row: int, reason: str) -> NoReturn:
        raise FormatError(f"{self.path}, line {self.numbers[row]}: {reason}")

    def array(self, skip: int = 0) -> np.ndarray:
        """The rows after the first `skip`, which must have equal lengths."""
        try:
            return np.loadtxt(self.lines[skip:], ndmin=2, comments=None)
        except ValueError:
            width = len(self.lines[skip].split())
            for row in range(skip, len(self.lines)):
                if (found := len(self.cells(row))) != width:
                    self.fail(row, f"expected {width} numbers as in the rows above, found {found}")
            raise

    def cells(self, row: int) -> np.ndarray:
        try:
            return np.loadtxt([self.lines[row]], ndmin=1, comments=None)
        except ValueError:
            self.fail(row, f"expected only numbers, found {self.lines[row][:60]!r}")


def read_rows(path: PathLike) -> Rows:
    """Skips titles above the numbers, blank rows, and comments after # or %."""
    lines = read_lines(path)
    whole = "\n".join(lines)
    if _NUMBER_FIRST.match(whole) and not whole.translate(_NUMERALS):  # as programs write them
        numbers = [number for number, line in enumerate(lines, 1) if line and not line.isspace()]
        return Rows(path, [lines[number - 1] for number in numbers], numbers)
    rows, title = Rows(path, [], []), ""
    if any(letter in whole for letter in 'Nn"#'):
        whole = _MISSING.sub("nan?", whole)
    whole = whole.translate(_PLAIN)
    indents = []  # empty cells in front, which are harmless only if every row has as many
    for number, text in enumerate(whole.split("\n"), 1):
        line = text.partition("#")[0].strip(" \t,;|")
        if not line or line[0] == "%":
            continue
        if rows.lines or _NUMBER_FIRST.match(line):
            rows.lines.append(line)
            rows.numbers.append(number)
            indents.append(text.lstrip(" \t").index(line[0]) if text.lstrip()[0] in ",;|" else 0)
        else:
            title, title_number = line, number
    if not rows.lines:
        raise FormatError(f"{path}: found no rows of numbers")
    rows.title = title
    above, below = (_SEPARATOR.split(line) for line in (title, rows.lines[0]))
    if len(above) == len(below) > 1 and all(map(_NUMBER_FIRST.match, above[1:])):
        raise FormatError(
            f"{path}, line {title_number}: {above[0]!r} is not a number; a title needs a #"
        )
    if any(indents) and not all(indents):
        rows.fail(int(np.flatnonzero(indents)[0]), "a cell is empty")
    if (
        rows.lines[0] == ",".join(map(str, range(len(below))))
        and len(rows.lines) > 1
        and all("." in line for line in rows.lines[1:])
    ):
        rows.fail(0, "these may be column numbers or data; delete the row, or write 2.0 for 2")

    text = "\n".join(rows.lines)
    rows.maybe_one_column = "," in text and bool(re.fullmatch(r"(-?\d+(,\d+)?\n)*", text + "\n"))
    if gap := re.search(r"[,;|] *[,;|]", text):
        rows.fail(text.count("\n", 0, gap.start()), "a cell is empty")
    # Where something else parts the cells, a comma within one is a decimal mark.
    if (
        "," in text
        and any(mark in text for mark in ";| \t")
        and re.search(r"[;|]|\d[ \t]+[-+.\d]", text)
    ):
        marks = re.findall(r"(\d*),(\d*)", text)
        if "." in text or all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", ",".join(m)) for m in marks):
            row = text.count("\n", 0, text.index(","))
            rows.fail(row, "a comma here could be a decimal mark or not; write numbers like 1234.5")
        text = text.replace(",", ".")
    rows.lines[:] = text.translate(str.maketrans(",;|", "   ")).split("\n")
    return rows


def read_array(path: PathLike) -> np.ndarray:
    """A .npy file, or a table in text, which has two axes."""
    if suffix(path) == ".npy":
        with parsing(path):
            return np.lib.format.open_memmap(path, mode="r")
    rows = read_rows(path)
    if rows.maybe_one_column:
        rows.fail(0, "a row like 0,5 may be one number or two; write 0.5, or 0 5")
    return rows.array()


@dataclass(frozen=True)
class Integers:
    """All the whole numbers of a file in one array, and how many each row has."""

    rows: Rows
    numbers: np.ndarray
    widths: np.ndarray

    def fail(self, index: int, reason: str) -> NoReturn:
        """Blame the line of the number at this index."""
        row = np.searchsorted(np.cumsum(self.widths), index % len(self.numbers), "right")
        self.rows.fail(int(row), reason)


def read_integers(path: PathLike) -> Integers:
    rows = read_rows(path)
    cells = [line.split() for line in rows.lines]
    try:
        numbers = np.array(list(itertools.chain.from_iterable(cells)), np.int64)
    except (ValueError, OverflowError):
        bad = next(k for k, line in enumerate(rows.lines) if not _INTEGERS.fullmatch(line + " "))
        rows.fail(bad, f"expected whole numbers, found {rows.lines[bad][:60]!r}")
    return Integers(rows, numbers, np.array(list(map(len, cells))))
