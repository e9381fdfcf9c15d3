"""The container: a version, a JSON header, and arrays whose every claim is checked."""

from __future__ import annotations

import io
import json
import math
import numbers
import zipfile
from collections.abc import Hashable
from typing import Any

import numpy as np

from fastbp import checks

VERSION = 1
_KINDS = {"bool": "b", "integer": "iu", "real": "iuf", "text": "SU"}


def pack(fields: dict[str, Any], holds: str = "model") -> bytes:
    np.savez(buffer := io.BytesIO(), **members(fields, holds))
    return buffer.getvalue()


def members(fields: dict[str, Any], holds: str) -> dict[str, Any]:
    """Arrays become members, and the rest goes into the header. None is left out."""
    arrays = {k: v for k, v in fields.items() if hasattr(v, "shape")}
    header = {k: v for k, v in fields.items() if k not in arrays and v is not None}
    text = json.dumps(header, allow_nan=False, separators=(",", ":"))
    return {f"fastbp_{holds}": np.array(VERSION), "header": np.array(text.encode()), **arrays}


def plain(label: Any) -> Any:
    """A label, or a tuple of labels, as JSON holds it."""
    if label is None or isinstance(label, str | bool):
        return label
    if isinstance(label, np.bool_):
        return bool(label)
    if isinstance(label, tuple):
        return [plain(part) for part in label]
    if isinstance(label, numbers.Integral):
        return int(label)
    if isinstance(label, numbers.Real) and math.isfinite(label) and float(label) == label:
        return float(label)
    raise ValueError(
        f".npz cannot hold {label!r}: it takes strings, numbers and tuples of those; use pickle"
    )


class Archive:
    """Of a file's bytes, or of each member's. `holds` is "model" or "beliefs"."""

    def __init__(self, data: bytes | dict[str, Any]) -> None:
        self._members = _unzip(data) if isinstance(data, bytes) else data
        self.holds = "beliefs" if "fastbp_beliefs" in self else "model"
        if f"fastbp_{self.holds}" not in self:
            is_code = "format" in self or "H" in self
            hint = "; for a code's matrix, use fastbp.codes.LdpcCode.load" * is_code
            if "mean" in self:
                hint = "; it has plain arrays, as `fastbp ising -o` writes them: use numpy.load"
            raise ValueError(f"not a model that fastbp.save wrote{hint}")
        if (version := self.array(f"fastbp_{self.holds}", "integer", 0).item()) != VERSION:
            raise ValueError(f"format version {version} needs a newer fastbp")
        self.header = json.loads(self.array("header", "text", 0).item())
        if not isinstance(self.header, dict):
            raise ValueError("header must be a JSON object")

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._members

    def array(self, name: str, kind: str, axes: int | None = None) -> np.ndarray:
        """Read-only. NumPy's own reader would first take the memory that a header claims."""
        if name not in self:
            raise ValueError(f"the array {name} is missing")
        data = self._members[f"{name}.npy"]
        shape, fortran, dtype, offset = _array_header(name, data)
        if dtype.kind not in _KINDS[kind] or axes not in (None, len(shape)):
            raise ValueError(f"{name} must be {kind}{f' with {axes} axes' * (axes is not None)}")
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != len(data) - offset:
            raise ValueError(f"{name} claims the shape {shape}, which its bytes do not fill")
        array = np.frombuffer(data, dtype, offset=offset).reshape(
            shape, order="F" if fortran else "C"
        )
        return array if dtype.isnative else array.astype(dtype.newbyteorder())

    def shaped(self, name: str, shape: tuple[int, ...], kind: str = "real") -> np.ndarray:
        if (array := self.array(name, kind)).shape != shape:
            raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")
        return array

    def integers(self, name: str, low: int, high: int, length: int | None = None) -> np.ndarray:
        values = whole_numbers(self.array(name, "integer", 1), name, low, high)
        if length not in (None, len(values)):
            raise ValueError(f"{name} must have {length:,} entries, not {len(values):,}")
        return values

    def listed(self, name: str) -> list[Any]:
        if not isinstance(self.header.get(name), list):
            raise ValueError(f"header must have a list {name}")
        return self.header[name]

    def choice(self, name: str, *choices: Any) -> Any:
        checks.one_of(self.header.get(name), name, choices)
        return self.header.get(name)

    def labels(self, count: int) -> tuple[Hashable, ...] | None:
        if "labels" not in self.header:
            return None
        labels = _hashable(self.listed("labels"))
        if not len(labels) == len(set(labels)) == count:
            raise ValueError(f"labels must be {count:,} different ones")
        return labels or None


def whole_numbers(given: Any, name: str, low: int, high: int, axes: int = 1) -> np.ndarray:
    values = checks.real_array(given, name)
    whole = values.dtype.kind in "iu" or not values.size
    if not whole or values.ndim != axes or ((values < low) | (values > high)).any():
        raise ValueError(f"{name} must be an array of whole numbers from {low:,} to {high:,}")
    return values.astype(np.int64)


def _hashable(label: Any) -> Any:
    return tuple(map(_hashable, label)) if isinstance(label, list) else plain(label)


def _unzip(data: bytes) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            checks.require_memory(
                sum(each.file_size for each in archive.infolist()), "unpacking it"
            )
            return {name: archive.read(name) for name in archive.namelist()}
    except MemoryError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise ValueError(f"not a whole .npz file: {error}") from error


def _array_header(name: str, data: bytes) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    npy, stream = np.lib.format, io.BytesIO(data[: 1 << 17])
    try:
        first_version = npy.read_magic(stream) == (1, 0)
        read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        return *read(stream), stream.tell()
    except Exception as error:  # it is parsed as Python, whose errors are many
        raise ValueError(f"{name} is not a NumPy array: {error}") from error
