"""A table that reads well in a terminal and in a notebook."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, repr=False)
class Table:
    """`rows` begin with the headings. Columns after the first `left` are aligned to the right."""

    rows: Sequence[Sequence[Any]]
    left: int = 1
    above: str = ""
    below: str = ""

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        specs = [f"{'<' if k < self.left else '>'}{width}" for k, width in enumerate(widths)]
        lines = ("  ".join(map(format, row, specs)).rstrip() for row in cells)
        return "\n".join(filter(None, [self.above, *lines, self.below]))

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="text-align: {"left" if k < self.left else "right"}">'
                    f"{html.escape(cell)}</{tag}>"
                    for k, cell in enumerate(cells)
                )
            )

        headings, *body = self._cells()
        above, below = (f"<p>{html.escape(t)}</p>" * bool(t) for t in (self.above, self.below))
        rows = "".join(row(cells, "td") for cells in body)
        table = f"<table><thead>{row(headings, 'th')}</thead><tbody>{rows}</tbody></table>"
        # The classes keep Jupyter from setting a name with dollars as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{above}{table}{below}</div>'

    def _cells(self) -> list[list[str]]:
        """A user's name cannot send codes to the terminal."""
        return [[t if t.isprintable() else repr(t) for t in map(str, row)] for row in self.rows]
