"""An Ising model's graph: Matrix Market, or rows of `i j J`."""

from __future__ import annotations

import re

import numpy as np

from fastbp.formats.files import PathLike, parsing, suffix
from fastbp.formats.matrix_market import read_matrix_market
from fastbp.formats.table import read_rows
from fastbp.models.ising import Ising


def read_couplings(path: PathLike, size: int | None = None) -> tuple[Ising, int]:
    """The model without fields, and the number that the file gives to its first spin.

    Rows count from 0 if a 0 appears, and otherwise from 1. A first row of two numbers above rows
    of three gives the numbers of spins and of edges; `size` may give that of spins instead. Rows
    of `i j` alone have J = 1.
    """
    if suffix(path) in (".mtx", ".mm"):
        with parsing(path):
            return Ising(read_matrix_market(path)), 1

    rows = read_rows(path)
    skip = int([len(line.split()) for line in rows.lines[:2]] == [2, 3])
    table = rows.array(skip)
    if table.shape[1] not in (2, 3):
        rows.fail(skip, f"expected 'i j J', found {table.shape[1]} numbers")
    if table.shape[1] == 2 and len(re.findall("[,;|]", rows.title)) == 2:
        rows.fail(0, f"the title {rows.title[:40]!r} has three columns, but J is missing here")
    if skip:
        size, edges = rows.cells(0).tolist()
        if edges != len(table) or not 1 <= size < np.inf or size != np.floor(size):
            rows.fail(0, f"as 'spins edges' this does not fit the {len(table)} rows below")
    ends = table[:, :2]
    for bad, reason in (
        (~np.isfinite(table).all(axis=1), "numbers must be finite"),
        (
            ((ends != np.floor(ends)) | (ends < 0)).any(axis=1),
            "i and j must be whole and not negative",
        ),
        (ends[:, 0] == ends[:, 1], "a spin cannot be coupled to itself; give fields separately"),
    ):
        if bad.any():
            rows.fail(skip + int(bad.argmax()), reason)

    first = int(ends.min() > 0)
    if size and (beyond := (ends >= size + first).any(axis=1)).any():
        source = "the first row gives" if skip else "there are fields for"
        rows.fail(skip + int(beyond.argmax()), f"no such spin: {source} only {size:.0f}")
    if size and first and not skip and ends.max() < size:
        rows.fail(
            0,
            f"spins may count from 0 or 1; "
            f"add a first row '{size} {len(ends)}' for 1, or a row '0 1 0' for 0",
        )
    with parsing(path):
        spins = int(size or ends.max() + 1 - first)
        return Ising.from_edges(
            spins, ends - first, table[:, 2] if table.shape[1] == 3 else 1
        ), first
