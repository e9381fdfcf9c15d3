"""Matrix Market files, through SciPy."""

from __future__ import annotations

import io
from typing import Any

import scipy.io

from fastbp.errors import FormatError
from fastbp.formats.files import PathLike, parsing, read_lines


def read_matrix_market(path: PathLike) -> Any:
    lines = [line.strip() for line in read_lines(path)]
    text = "\n".join(filter(None, lines)) + "\n"
    with parsing(path):
        entries = scipy.io.mminfo(io.StringIO(text))[2]
        if entries > 2 * len(lines):  # a symmetric array lists half of its entries
            raise FormatError(
                f"{path}: the header promises {entries} entries in {len(lines)} lines"
            )
        # SciPy would read 0,5 as 0.
        for number, line in enumerate(lines, 1):
            if "," in line and not line.startswith("%"):
                raise FormatError(f"{path}, line {number}: Matrix Market has no commas; write 0.5")
        return scipy.io.mmread(io.StringIO(text))
