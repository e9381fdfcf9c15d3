"""MacKay's alist format: sizes, largest degrees, all degrees, then each column's and row's list."""

from __future__ import annotations

import itertools

import numpy as np
from scipy import sparse

from fastbp.formats.files import PathLike
from fastbp.formats.table import read_integers


def read_alist(path: PathLike) -> tuple[sparse.csr_array, None]:
    """Lists may be padded with zeros or not."""
    file = read_integers(path)
    numbers = file.numbers
    if len(numbers) < 4 or numbers.min() < 0:
        file.fail(
            int(np.argmax(numbers < 0)),
            "expected 'columns rows', two degrees, and no negative number",
        )
    columns, rows = numbers[:2].tolist()
    lists = 4 + columns + rows
    if len(numbers) < lists:
        file.fail(-1, f"the file ends before the degrees of its {columns} columns and {rows} rows")
    degrees = numbers[4:lists]
    if (too_large := degrees > np.repeat([rows, columns], [columns, rows])).any():
        file.fail(4 + int(too_large.argmax()), "a degree is larger than the matrix")
    ones = int(degrees[:columns].sum())
    if degrees[columns:].sum() != ones:
        file.fail(
            lists - 1,
            f"the columns' degrees add up to {ones}, the rows' to {degrees[columns:].sum()}",
        )
    places = lists + np.flatnonzero(numbers[lists:])
    if len(places) != 2 * ones:
        file.fail(-1, f"the degrees promise {2 * ones} entries, but the lists have {len(places)}")

    entries, owners = numbers[places] - 1, np.repeat(np.arange(columns + rows), degrees)
    if (outside := entries >= np.repeat([rows, columns], ones)).any():
        file.fail(int(places[outside.argmax()]), f"{entries[outside.argmax()] + 1} is out of range")
    by_column, by_row = (
        entries[:ones] * columns + owners[:ones],
        (owners[ones:] - columns) * columns + entries[ones:],
    )
    keys = np.sort(by_row)
    if (repeats := np.diff(keys) == 0).any():
        file.fail(
            int(places[ones + np.argmax(by_row == keys[repeats.argmax()])]),
            "an entry is listed twice",
        )
    if not np.array_equal(keys, np.sort(by_column)):
        file.fail(
            int(places[ones + np.isin(by_row, by_column).argmin()]),
            "this row disagrees with the columns' lists",
        )
    return sparse.csr_array(
        (np.ones(ones, np.uint8), np.divmod(keys, max(columns, 1))), (rows, columns)
    ), None


def write_alist(H: sparse.csr_array) -> bytes:
    """With padding, which more programs read."""
    sides = H.tocsc(), H
    degrees = [np.diff(side.indptr).tolist() for side in sides]
    largest = [max(each, default=0) for each in degrees]
    lines = [H.shape[::-1], largest, *degrees]
    for side, width in zip(sides, largest, strict=True):
        entries, ends = (side.indices + 1).tolist(), side.indptr.tolist()
        lines += [entries[a:b] + [0] * (width - b + a) for a, b in itertools.pairwise(ends)]
    return "".join(" ".join(map(str, line)) + "\n" for line in lines).encode()
