"""Matrix Market files, through SciPy."""

from __future__ import annotations

import io
import re
from typing import Any

import numpy as np
from scipy import sparse

from fastbp.errors import FormatError
from fastbp.formats.files import PathLike, parsing, read_lines


def read_matrix_market(path: PathLike) -> Any:
    import scipy.io  # slow to import, and seldom needed

    lines = [line.strip() for line in read_lines(path)]
    text = "\n".join(filter(None, lines)) + "\n"
    with parsing(path):
        _, _, entries, _, field, _ = scipy.io.mminfo(io.StringIO(text))
        if entries > 2 * len(lines):  # a symmetric array lists half of its entries
            raise FormatError(
                f"{path}: the header promises {entries} entries in {len(lines)} lines"
            )
        # SciPy stops at the first odd character, so it would read 0,5 as 0 and 1.5D-1 as 1.5.
        odd = re.compile(r"[^-+\d\s]" if field == "integer" else r"[^-+.eE\d\s]")
        body = text[re.match(r"(%.*\n)*", text).end() :]  # type: ignore[union-attr]
        for number, line in enumerate(lines if odd.search(body) else (), 1):
            if not line.startswith("%") and odd.search(line):
                raise FormatError(f"{path}, line {number}: {line[:60]!r} is not {field} numbers")
        matrix = scipy.io.mmread(io.StringIO(text), spmatrix=False)
        if sparse.issparse(matrix):
            places = np.sort(np.ravel_multi_index((matrix.row, matrix.col), matrix.shape))
            if not np.diff(places).all():
                raise FormatError(
                    f"{path}: an entry stands twice; a symmetric file lists one triangle"
                )
        return matrix


def write_matrix_market(matrix: Any) -> bytes:
    import scipy.io

    buffer = io.BytesIO()
    scipy.io.mmwrite(buffer, matrix.astype(int), symmetry="general")
    return buffer.getvalue()
