"""Lattices: each site is joined to the sites at fixed offsets from it.

An offset's *bonds* are an array with an entry for each site whose step stays on the lattice.
They are the lattice's edges, but for those that touch a masked site.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbp import checks
from fastbp.models.edge_list import EdgeList
from fastbp.models.geometry import Geometry, Steps, checked_geometry
from fastbp.models.topology import BLOCK_EDGES, Couplings, EdgeBlock, Places, Topology

# Up to so many edges, working out their places costs more than using them, so they are kept.
KEPT_EDGES = 1 << 12


class BondBlock(EdgeBlock):
    """A box within one offset's bonds. Its ends are listed only if they are asked for."""

    def __init__(
        self,
        start: int,
        geometry: Geometry,
        offset: int,
        box: tuple[slice, ...],
        exists: np.ndarray | None,
    ) -> None:
        self.geometry, self.offset, self.box = geometry, offset, box
        self._kept: dict[Any, tuple[Places, Places]] = {}
        self.origins = [r[cut] for r, cut in zip(geometry.origins[offset], box, strict=True)]
        self.exists = None if exists is None else np.ascontiguousarray(exists[box])
        count = math.prod(map(len, self.origins))
        count = count if self.exists is None else int(np.count_nonzero(self.exists))
        super().__init__(slice(start, start + count))

    @cached_property
    def first(self) -> np.ndarray:  # type: ignore[override]
        return self.listed(self._sites(0))

    @cached_property
    def second(self) -> np.ndarray:  # type: ignore[override]
        return self.listed(self._sites(1))

    @property
    def ends(self) -> tuple[Places, Places]:
        return self.of_both_ends("sites", self._sites)

    def of_both_ends(self, key: Any, places: Callable[[int], Places]) -> tuple[Places, Places]:
        """`places` of ends 0 and 1, which a small block keeps under this key."""
        both = self._kept.get(key) or (places(0), places(1))
        if self.count <= KEPT_EDGES:
            self._kept[key] = both
        return both

    def coordinates(self, end: int, dtype: type = np.int64) -> list[np.ndarray]:
        """Per axis, those of the bonds' first (0) or second (1) ends."""
        geometry = self.geometry
        result: list[np.ndarray] = []
        steps = geometry.offsets[self.offset]
        for origins, step, side in zip(self.origins, steps, geometry.shape, strict=True):
            start = (origins.start + end * step) % side
            result.append(np.arange(start, start + len(origins)).astype(dtype, copy=False))
            result[-1][side - start :] -= side
        return result

    def stored(self, couplings: Couplings) -> np.ndarray:
        array = couplings.arrays[self.offset]
        return self.flatten(array[self.box]) if array.ndim else array

    def _sites(self, end: int) -> Places:
        terms = self.coordinates(end, np.int32)
        for axis, term in enumerate(terms[:-1]):
            term *= math.prod(self.geometry.shape[axis + 1 :])
        return as_places(terms)


def as_places(terms: Sequence[np.ndarray]) -> Places:
    """The outer sum of a vector per axis."""
    inner = 1 if len(terms[-1]) >= 16 else len(terms)  # short runs would cost more than a list
    outer = outer_sum([np.zeros(1, terms[0].dtype), *terms[:-inner]])
    return outer.ravel(), outer_sum(terms[-inner:]).ravel()


def outer_sum(vectors: Sequence[np.ndarray]) -> np.ndarray:
    total = vectors[0]
    for vector in vectors[1:]:
        total = total[..., None] + vector
    return total


class Lattice(Topology):
    def __init__(self, geometry: Geometry, mask: np.ndarray | None) -> None:
        super().__init__(geometry.shape, mask)
        self.geometry = geometry
        self.max_degree = 2 * len(geometry.offsets)
        if mask is None:
            self.edge_count = sum(map(math.prod, geometry.bond_shapes))
        else:
            bonds = map(self.existing_bonds, range(len(geometry.offsets)))
            self.edge_count = int(sum(map(np.count_nonzero, bonds)))

    def existing_bonds(self, k: int) -> np.ndarray:
        """Of a masked lattice's bonds along offset k, those with both ends."""
        assert self.mask is not None
        origins = tuple(slice(r.start, r.stop) for r in self.geometry.origins[k])
        return self._with_successor(self.mask, k)[origins]

    def _with_successor(self, chosen: np.ndarray, k: int) -> np.ndarray:
        chosen = chosen.reshape(self.shape)
        back = [-step for step in self.geometry.offsets[k]]
        return chosen & np.roll(chosen, back, tuple(range(chosen.ndim)))

    def is_whole_and_connected(self) -> bool:
        """True only if no site is masked, and unit steps along each axis are among the offsets."""
        return self.mask is None and self.geometry.has_unit_steps

    def may_join(self, chosen: np.ndarray) -> bool:
        return any(self._with_successor(chosen, k).any() for k in range(self.max_degree // 2))

    def couplings(self, J: Any) -> Couplings:
        shapes = self.geometry.bond_shapes
        if not isinstance(J, list | tuple):
            J = checks.real_array(J, "J")
            if not J.ndim:
                J = checks.owned(J)
                return Couplings((J,) * len(shapes), *checks.value_range(J, "J"))
        arrays = []
        bounds: list[float] = []
        for k, given in enumerate(self._by_direction(J, (), "J")):
            array = checks.owned(given)
            if self.mask is not None and array.ndim:
                np.copyto(array, 0, where=~self.existing_bonds(k))
            arrays.append(array)
            bounds += checks.value_range(array, f"J[{k}]")
        return Couplings(tuple(arrays), min(bounds), max(bounds))

    def list_by_edge(self, given: Any, each: Steps, name: str) -> np.ndarray:
        """Copy values of shape `each` that are laid out like `J`, into the order of `edges`."""
        arrays = list(self._by_direction(given, each, name))
        single = all(array.dtype == np.float32 for array in arrays)
        checks.require_memory((4 if single else 8) * self.edge_count * math.prod(each), name)
        parts = [
            np.broadcast_to(array, (*shape, *each))[self.existing_bonds(k)]
            if self.mask is not None
            else np.broadcast_to(array, (*shape, *each)).reshape(-1, *each)
            for k, (array, shape) in enumerate(zip(arrays, self.geometry.bond_shapes, strict=True))
        ]
        return np.concatenate(parts, dtype=np.float32 if single else np.float64)

    def _by_direction(self, given: Any, each: Steps, name: str) -> Iterator[np.ndarray]:
        shapes = tuple([shape + each for shape in self.geometry.bond_shapes])
        one = f"table of shape {each}" if each else "number"
        if (len(shapes) == 1 and len(given) != 1) or (
            isinstance(given, np.ndarray) and (given.shape,) == shapes
        ):
            given = [given]
        if len(given) != len(shapes):
            found = f"shape {given.shape}" if hasattr(given, "shape") else f"length {len(given)}"
            raise ValueError(
                f"{name} must be a {one}, or one {one} or array for each of the {len(shapes)} "
                f"directions, of shapes {', '.join(map(str, shapes))}; it has {found}"
            )
        for k, shape in enumerate(shapes):
            array = checks.real_array(given[k], f"{name}[{k}]")
            if array.shape not in (each, shape):
                raise ValueError(
                    f"{name}[{k}] must be a {one} or have shape {shape}, not {array.shape}: it has "
                    f"an entry for each site that has a neighbour at {self.geometry.offsets[k]}"
                )
            yield array

    def from_per_edge(self, values: np.ndarray, constant: float) -> Couplings:
        (stored,) = super().from_per_edge(values, constant).arrays
        return self.couplings(self.arrange(stored, stored))

    def arrange(self, values: np.ndarray, loops: np.ndarray) -> Any:
        arrays, start, batch = [], 0, values.shape[:-1]
        for k, shape in enumerate(self.geometry.bond_shapes):
            if self.mask is None:
                stop = start + math.prod(shape)
                arrays.append(values[..., start:stop].reshape(*batch, *shape))
            else:
                exists = self.existing_bonds(k)
                stop = start + int(np.count_nonzero(exists))
                flat = np.full((*batch, exists.size), np.nan, values.dtype)
                flat[..., np.flatnonzero(exists)] = values[..., start:stop]
                arrays.append(flat.reshape(*batch, *shape))
            start = stop
        return tuple(arrays)

    def blocks(self, size: int = BLOCK_EDGES) -> Iterator[EdgeBlock]:
        if self.mask is None and self.edge_count <= min(size, KEPT_EDGES):
            return iter(_kept_blocks(self.geometry))
        return self._blocks(size)

    def _blocks(self, size: int) -> Iterator[EdgeBlock]:
        start = 0
        for k, shape in enumerate(self.geometry.bond_shapes):
            exists = None if self.mask is None else self.existing_bonds(k)
            for box in _boxes(shape, size):
                block = BondBlock(start, self.geometry, k, box, exists)
                if block.count:
                    yield block
                start = block.span.stop

    def neighbours(self, site: int) -> Sequence[int]:
        offsets = np.array(self.geometry.offsets)
        points = np.array(np.unravel_index(site, self.shape)) + np.vstack([offsets, -offsets])
        inside = (self.geometry.periodic | (points >= 0) & (points < self.shape)).all(axis=1)
        sites = np.sort(np.ravel_multi_index(tuple(points[inside].T), self.shape, mode="wrap"))
        return (sites if self.mask is None else sites[self.mask[sites]]).tolist()

    def same_edges(self, other: Topology) -> bool:
        if not isinstance(other, Lattice) or self.geometry != other.geometry:
            return False
        return self.mask is other.mask or np.array_equal(self.mask, other.mask)  # type: ignore[arg-type]


class FoldedLattice(EdgeList):
    """A lattice whose coinciding bonds are merged, as in any other list of edges."""

    def __init__(self, bonds: Lattice) -> None:
        super().__init__(bonds.shape, bonds.edges, bonds.mask)
        self.bonds = bonds

    def couplings(self, J: Any) -> Couplings:
        return super().couplings(self.bonds.per_edge(self.bonds.couplings(J)))

    def arrange(self, values: np.ndarray, loops: np.ndarray) -> Any:
        return self.bonds.arrange(super().arrange(values, loops), loops)


def make_lattice(
    shape: Any, periodic: Any, offsets: ArrayLike | None, mask: ArrayLike | None
) -> Topology:
    """Check a user's description of a lattice."""
    geometry = checked_geometry(shape, periodic, offsets)
    checks.require_size(math.prod(geometry.shape), checks.MAX_SITES, "shape", "sites")
    lattice = Lattice(geometry, None if mask is None else _checked_mask(mask, geometry.shape))
    return FoldedLattice(lattice) if geometry.folds else lattice


@lru_cache(maxsize=16)
def _kept_blocks(geometry: Geometry) -> tuple[EdgeBlock, ...]:
    return tuple(Lattice(geometry, None)._blocks(KEPT_EDGES))


def _checked_mask(mask: ArrayLike, shape: Steps) -> np.ndarray:
    given = checks.real_array(mask, "mask")
    if given.shape != shape:
        raise ValueError(f"mask must have the lattice's shape {shape}, not {given.shape}")
    checks.value_range(given, "mask")
    return checks.read_only(np.array(given, bool, order="C").ravel())


def _boxes(shape: Steps, size: int) -> Iterator[tuple[slice, ...]]:
    """Boxes of about `size` entries that tile an array in C order."""
    if not math.prod(shape):
        return
    inner = math.prod(shape[1:])
    if inner > size:
        for index in range(shape[0]):
            for rest in _boxes(shape[1:], size):
                yield (slice(index, index + 1), *rest)
    else:
        for start in range(0, shape[0], size // inner):
            yield (slice(start, start + size // inner), *[slice(None)] * (len(shape) - 1))
