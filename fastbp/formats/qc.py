"""Quasi-cyclic matrices: 'columns rows size', the shifts, and perhaps which blocks are sent."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastbp import checks
from fastbp.formats.files import PathLike, parsing
from fastbp.formats.table import read_integers

MAX_WRITTEN_BLOCKS = 10**7


def expand_circulants(shifts: np.ndarray, size: int) -> sparse.csr_array:
    """Each shift s becomes the identity rotated right by s, and each -1 a block of zeros."""
    block_rows, block_columns = np.nonzero(shifts >= 0)
    checks.require_size(
        max(shifts.shape) * size, checks.MAX_CODE_SIDE, "the lifting size", "rows or columns"
    )
    checks.require_size(len(block_rows) * size, checks.MAX_EDGES, "the lifting size", "ones")
    checks.require_memory(64 * len(block_rows) * size, "this matrix")
    within = np.arange(size)
    rows = size * block_rows[:, None] + within
    columns = size * block_columns[:, None] + (within + shifts[shifts >= 0][:, None] % size) % size
    shape = tuple(size * side for side in shifts.shape)
    return sparse.csr_array((np.ones(rows.size, np.uint8), (rows.ravel(), columns.ravel())), shape)


def read_qc(path: PathLike) -> tuple[sparse.csr_array, np.ndarray | None]:
    file = read_integers(path)
    numbers, widths = file.numbers, file.widths
    if widths[0] != 3 or numbers[:3].min() < 1:
        file.fail(0, "expected 'columns rows size', all positive")
    columns, rows, size = numbers[:3].tolist()
    if (wrong := np.flatnonzero(widths[1:] != columns)).size:
        file.rows.fail(1 + wrong[0], f"expected {columns} numbers, found {widths[1 + wrong[0]]}")
    if len(widths) - 1 not in (rows, rows + 1):
        file.fail(-1, f"the header promises {rows} rows of shifts, but there are {len(widths) - 1}")
    if numbers.min() < -1:
        file.fail(
            int(numbers.argmin()), "a shift is -1 for a zero block, and otherwise not negative"
        )
    shifts, sent = np.split(numbers[3:], [rows * columns])
    if not np.isin(sent, (0, 1)).all():
        file.fail(
            -1,
            f"after the {rows} rows of shifts, expected 1 for each sent block and 0 for the rest",
        )
    with parsing(path):
        H = expand_circulants(shifts.reshape(rows, columns), size)
    return H, np.flatnonzero(sent.repeat(size)) if len(sent) else None


def write_qc(H: sparse.csr_array, positions: np.ndarray) -> bytes:
    """With the largest circulants that describe both the matrix and its puncturing."""
    sent = np.bincount(positions, minlength=H.shape[1])
    if (np.diff(positions) <= 0).any():
        raise ValueError("a .qc file cannot repeat or reorder bits; use .npz")
    (rows, columns), common = H.nonzero(), math.gcd(*H.shape)
    for size in (d for d in range(common, 0, -1) if common % d == 0):
        if not 0 < H.shape[0] * H.shape[1] <= MAX_WRITTEN_BLOCKS * size**2:
            break
        shifts = np.full((H.shape[0] // size, H.shape[1] // size), -1)
        shifts[rows // size, columns // size] = (columns - rows) % size
        whole = (
            np.count_nonzero(shifts >= 0) * size == H.nnz
            and (sent == sent[::size].repeat(size)).all()
        )
        if whole and not (expand_circulants(shifts, size) != H).nnz:
            parts: list[Any] = [
                [(*shifts.shape[::-1], size)],
                shifts,
                *([] if sent.all() else [[sent[::size]]]),
            ]
            return "\n".join(
                "".join(" ".join(map(str, line)) + "\n" for line in part) for part in parts
            ).encode()
    raise ValueError("H is not made of circulants; use .alist or .npz")
