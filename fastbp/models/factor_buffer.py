"""A list of factors that can grow."""

from __future__ import annotations

from array import array

import numpy as np

from fastbp import checks
from fastbp.factors.structure import Structure
from fastbp.models.factor_list import FactorList, Tables


class FactorBuffer:
    """Takes checked factors, one at a time or a million."""

    def __init__(self) -> None:
        self._arities, self._scopes, self._source = array("i"), array("i"), array("i")
        self._strengths, self._values = array("d"), array("d")
        self._sizes, self._is_log = array("q"), array("b")
        self._structures: list[Structure] = []

    def __len__(self) -> int:
        return len(self._source)

    def mark(self) -> list[int]:
        return [*map(len, vars(self).values())]

    def go_back(self, mark: list[int]) -> None:
        """Drop all that was added since."""
        for each, length in zip(vars(self).values(), mark, strict=True):
            del each[length:]

    def add_table(self, scope: list[int], table: np.ndarray, log: bool) -> None:
        self._add_scope(scope, len(self._sizes), 1.0)
        self._values.frombytes(table.tobytes())
        self._sizes.append(table.size)
        self._is_log.append(bool(log))

    def add_tables(self, scopes: np.ndarray, tables: np.ndarray, log: bool) -> None:
        """`tables` is (1, entries) for one that all share, or else (factors, entries)."""
        self._add_scopes(scopes, len(self._sizes) + np.arange(len(tables)), 1.0)
        _extend(self._values, tables)
        _extend(self._sizes, np.full(len(tables), tables.shape[1]))
        _extend(self._is_log, np.full(len(tables), bool(log)))

    def add_structure(
        self, scopes: np.ndarray, structure: Structure, strengths: np.ndarray | float
    ) -> None:
        if len(scopes) == 1:
            self._add_scope(
                scopes[0].tolist(), ~len(self._structures), np.asarray(strengths).item()
            )
        else:
            self._add_scopes(scopes, ~len(self._structures), strengths)
        self._structures.append(structure)

    def add_list(self, factors: FactorList) -> None:
        source, tables = factors.source, factors.tables
        shift = np.where(source < 0, -len(self._structures), len(self._sizes))
        _extend(self._arities, factors.arities)
        _extend(self._scopes, factors.scopes)
        _extend(self._source, source + shift)
        _extend(self._strengths, factors.strengths)
        _extend(self._values, tables.values)
        _extend(self._sizes, np.diff(tables.starts))
        _extend(self._is_log, tables.is_log)
        self._structures += factors.structures

    def freeze(self, counts: np.ndarray) -> FactorList:
        """A copy, on variables with so many states."""
        table_starts = checks.offsets(np.array(self._sizes))
        return FactorList(
            counts,
            checks.offsets(np.array(self._arities)),
            np.array(self._scopes),
            np.array(self._source),
            np.array(self._strengths),
            Tables(np.array(self._values), table_starts, np.array(self._is_log, bool)),
            tuple(self._structures),
        )

    def _add_scope(self, scope: list[int], source: int, strength: float) -> None:
        self._arities.append(len(scope))
        self._scopes.extend(scope)
        self._source.append(source)
        self._strengths.append(strength)

    def _add_scopes(
        self, scopes: np.ndarray, source: np.ndarray | int, strengths: np.ndarray | float
    ) -> None:
        checks.require_size(len(self._scopes) + scopes.size, checks.MAX_SITES, "scopes", "messages")
        _extend(self._arities, np.full(len(scopes), scopes.shape[1], np.int32))
        _extend(self._scopes, scopes)
        _extend(self._source, np.broadcast_to(source, len(scopes)))
        _extend(self._strengths, np.broadcast_to(strengths, len(scopes)))


def _extend(buffer: array, values: np.ndarray) -> None:
    buffer.frombytes(np.ascontiguousarray(values, buffer.typecode).reshape(-1).view(np.uint8).data)
