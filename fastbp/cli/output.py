"""Tables and plots, for a terminal or a file."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from fastbp.display import Table
from fastbp.formats.files import replacing, write_bytes

PLOT_SUFFIXES = (".png", ".pdf", ".svg")
# What a spreadsheet would run as a formula. A plain number is safe.
_FORMULA = re.compile(r"(?![-+]?\d*\.?\d+(e[-+]?\d+)?\Z)(\s*[-+=@]|[\t\r])")


def echo_row(cells: Iterable[Any], names: Sequence[str]) -> None:
    """One row of a table with these columns, which can be printed as it grows."""
    texts = (f"{cell:.7g}" if isinstance(cell, float) else _word(cell) for cell in cells)
    click.echo(
        "  ".join(text.rjust(max(len(name), 12)) for text, name in zip(texts, names, strict=True))
    )


def echo_table(rows: Sequence[Sequence[Any]]) -> None:
    click.echo(repr(Table(rows, left=len(rows[0]))))


def echo_facts(facts: dict[str, Any]) -> None:
    for name, value in facts.items():
        click.echo(
            f"{name:<16}{value:.10g}" if isinstance(value, float) else f"{name:<16}{_word(value)}"
        )


def write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    with replacing(path) as temporary, temporary.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def write_text_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    """For rows with users' names, which a spreadsheet must show as the text that they are."""
    csv.writer(buffer := io.StringIO()).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in rows
    )
    text = buffer.getvalue()
    write_bytes(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))


@contextmanager
def plotting(path: Path, panels: int = 1) -> Iterator[Any]:
    """Matplotlib axes, one above the other, which are saved when the block ends."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3 + 1.8 * panels), layout="constrained")
    yield figure.subplots(panels, sharex=True)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=150)


def _word(value: Any) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)
