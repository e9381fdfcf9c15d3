"""An Ising model's fields. Those that are given on a GPU are checked and kept there."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastbp import checks
from fastbp.gpu import Gpu, Resident, is_on_gpu
from fastbp.models.topology import Topology


def checked_field(h: Any, topology: Topology) -> tuple[np.ndarray | Resident, float]:
    """A copy with zeros where no site exists, and its largest finite size."""
    field: Any = Gpu().array(h) if is_on_gpu(h) else checks.real_array(h, "h")
    if (field.ndim and topology.shape not in (field.shape, field.shape[1:])) or not field.size:
        raise ValueError(
            f"h must be a number or have the model's shape {topology.shape}, with one more "
            f"leading axis for a batch; its shape is {field.shape}"
        )
    if is_on_gpu(field):
        if field.ndim:
            return _resident_field(field, topology)
        field = field.get()
    field = checks.owned(field)
    if topology.mask is not None and (field.ndim or field):
        field = field if field.ndim else np.full(topology.shape, field)
        field.reshape(-1, topology.size)[:, np.flatnonzero(~topology.mask)] = 0
    low, high = checks.value_range(field, "h", infinite=True)
    return field, max(-low, high)


def _resident_field(given: Any, topology: Topology) -> tuple[Resident, float]:
    field = given.astype(np.float32 if given.dtype == np.float32 else np.float64, order="C")
    if topology.mask is not None:
        field.reshape(-1, topology.size)[:, Gpu().array(np.flatnonzero(~topology.mask))] = 0
    sizes = abs(field)
    sizes[sizes == np.inf] = 0
    largest = float(sizes.max().get())
    if largest > checks.MAX_MAGNITUDE or not (field == field).all().get():
        checks.value_range(field.get(), "h", infinite=True)  # which names the bad entry
    return Resident(field), largest
