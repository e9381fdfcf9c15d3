"""MacKay's alist format: sizes, largest degrees, all degrees, then each column's and row's list."""

from __future__ import annotations

from functools import cache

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
    """With padding, which more programs read, unless a few large degrees would make it vast."""
    sides = H.tocsc(), H
    degrees = [np.diff(side.indptr) for side in sides]
    largest = [int(each.max(initial=0)) for each in degrees]
    widths = [[2, 2, *H.shape[::-1]]]
    numbers = [H.shape[::-1], largest, *degrees]
    for side, own, width in zip(sides, degrees, largest, strict=True):
        if len(own) * width > max(16 * H.nnz, 10**7):
            widths.append(own.tolist())
            numbers.append(side.indices + 1)
        else:
            padded = np.zeros((len(own), width), np.int32)
            padded[np.arange(width) < own[:, None]] = side.indices + 1
            widths.append([width] * len(own))
            numbers.append(padded.ravel())
    line = cache(lambda width: b" ".join([b"%d"] * width) + b"\n")
    template = b"".join(line(width) for part in widths for width in part)
    return template % tuple(np.concatenate(numbers, dtype=np.int64).tolist())
