"""Opening files: gzip by suffix, errors that name the file, and writes that never leave a torso."""

from __future__ import annotations

import gzip
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fastbp import checks
from fastbp.errors import FormatError

PathLike = str | os.PathLike[str]
_COMPLAINTS = (
    ValueError,
    OverflowError,
    EOFError,
    RecursionError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
)


def suffix(path: PathLike) -> str:
    """The suffix that tells the format, in lower case and without ".gz"."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def by_suffix(path: PathLike, formats: dict[str, Any], holds: str) -> Any:
    if suffix(path) not in formats:
        raise FormatError(
            f"{path}: a {holds}'s file must end in {', '.join(formats)}, and perhaps .gz"
        )
    return formats[suffix(path)]


def is_gzipped(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".gz")


@contextmanager
def parsing(path: PathLike, *others: type[Exception]) -> Iterator[None]:
    """Turn a parser's complaints into a FormatError that names the file."""
    try:
        yield
    except FormatError:
        raise
    except _COMPLAINTS + others as error:
        raise FormatError(f"{path}: {error}") from error


def read_bytes(path: PathLike) -> bytes:
    with parsing(path), _opener(path)(path, "rb") as file:
        return file.read()


def read_text(path: PathLike, errors: str = "strict") -> str:
    """UTF-8, with every kind of line end as a line feed."""
    with parsing(path), _opener(path)(path, "rt", encoding="utf-8-sig", errors=errors) as file:
        try:
            text = file.read()
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise FormatError(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise FormatError(f"{path}: not a UTF-8 text file; if it is UTF-16, save it as UTF-8")
    return text


def read_lines(path: PathLike) -> list[str]:
    # Only numbers matter, so a title in another encoding does no harm.
    return read_text(path, errors="replace").splitlines()


def write_bytes(path: PathLike, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(gzip.compress(data, 6, mtime=0) if is_gzipped(path) else data)


def _opener(path: PathLike) -> Callable[..., Any]:
    checks.require_memory(2 * Path(path).stat().st_size, f"reading {path}")
    return gzip.open if is_gzipped(path) else open


def put_in_place(new: Path, target: Path) -> None:
    """With the old file's permissions, so that a private one stays private."""
    if target.is_file():
        shutil.copymode(target, new)
    new.replace(target)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary name with the same suffix, which takes the place of `path` on success."""
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(4)}.{target.name.lower()}")
    try:
        yield temporary
        put_in_place(temporary, target)
    except OSError as error:
        if error.filename not in (temporary, str(temporary)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()
