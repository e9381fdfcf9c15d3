"""The tables of docs/performance.md: how a benchmark declares one, and how it is written there."""

import importlib.util
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
TABLES = {}


@dataclass(frozen=True)
class Peers:
    """Where the peers and the public data are. Each is an option of run.py."""

    data: Path | None
    pgmax: Path | None
    sionna: Path | None
    libdai: Path | None
    aff3ct: tuple[Path, ...]
    aff3ct_turbo: Path | None

    def lacks(self, need):
        """How to supply an option or an installed module, or None if it is here."""
        if hasattr(self, need):
            return None if getattr(self, need) else f"--{need.replace('_', '-')}"
        return None if importlib.util.find_spec(need) else f"the module {need}"


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    needs: tuple[str, ...]
    rows: Callable


def table(*columns, needs=()):
    """Declares the table `module.function`. The function takes `Peers`, and yields rows."""

    def declare(rows):
        TABLES[f"{rows.__module__}.{rows.__name__}"] = Table(columns, needs, rows)
        return rows

    return declare


def line(cells):
    return f"| {' | '.join(map(str, cells))} |\n"


def write(name, lines):
    """Replaces the table that follows `<!-- name -->`."""
    pattern = rf"(?<=<!-- {re.escape(name)} -->\n)(\|.*\n)*"
    text, found = re.subn(pattern, lambda _: "".join(lines), PAGE.read_text("utf-8"))
    if found != 1:
        raise ValueError(f"{PAGE.name} must have one line <!-- {name} -->, and has {found}")
    PAGE.write_text(text, "utf-8")


def figure(value):
    """Three digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,.10g}"


def duration(seconds):
    scale, unit = next(
        (each for each in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if seconds * each[0] >= 1),
        (1e9, "ns"),
    )
    return f"{figure(seconds * scale)} {unit}"


def ratio(value):
    return f"{figure(value)}x"


def compared(ours, peer, theirs):
    """Cells for our time, the peer's, and how many times as fast we are."""
    return duration(ours), f"{peer} {duration(theirs)}", ratio(theirs / ours)
