"""Rows of numbers, as people type them and spreadsheets save them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from fastbp.errors import FormatError
from fastbp.formats.files import PathLike, parsing, read_lines, suffix

_NUMBER_FIRST = re.compile(r"[\s,;|]*[-+]?(\.?\d|(inf|infinity|nan)\b)", re.IGNORECASE)
_PLAIN = str.maketrans({'"': None, "−": "-", "\xa0": " "})


@dataclass(frozen=True)
class Rows:
    """The lines of a file that hold numbers, with their cells apart by white space."""

    path: PathLike
    lines: list[str]
    numbers: list[int]  # of those lines in the file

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
    rows = Rows(path, [], [])
    for number, text in enumerate("\n".join(read_lines(path)).translate(_PLAIN).split("\n"), 1):
        line = text.partition("#")[0].strip(" \t,;|")
        if line and line[0] != "%" and (rows.lines or _NUMBER_FIRST.match(line)):
            rows.lines.append(line)
            rows.numbers.append(number)
    if not rows.lines:
        raise FormatError(f"{path}: found no rows of numbers")

    text = "\n".join(rows.lines)
    if gap := re.search(r"[,;|] *[,;|]", text):
        rows.fail(text.count("\n", 0, gap.start()), "a cell is empty")
    # Where something else parts the cells, a comma within one is a decimal mark.
    if "," in text and re.search(r"[;|]|\d[ \t]+[-+.\d]", text):
        marks = re.findall(r"(\d*),(\d*)", text)
        if "." in text or all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", ",".join(m)) for m in marks):
            row = text.count("\n", 0, text.index(","))
            rows.fail(row, "a comma here could be a decimal mark or not; write numbers like 1234.5")
        text = text.replace(",", ".")
    rows.lines[:] = text.translate(str.maketrans(",;|", "   ")).split("\n")
    return rows


def read_array(path: PathLike) -> np.ndarray:
    """A .npy file, or a table in text. A single row or column is a vector."""
    if suffix(path) == ".npy":
        with parsing(path):
            return np.lib.format.open_memmap(path, mode="r")
    table = read_rows(path).array()
    return table.ravel() if 1 in table.shape else table
