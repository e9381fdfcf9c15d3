"""A progress bar that costs nothing until it shows."""

from __future__ import annotations

import sys
import time
from typing import Any

PATIENCE_SECONDS = 2.0


class Progress:
    """A bar on standard error. With `show=None` it appears on a terminal, once a job is slow."""

    def __init__(self, show: bool | None, label: str, total: int, unit: str = "it") -> None:
        self._show = show
        self._style: dict[str, Any] = {"desc": label, "total": total, "unit": unit}
        self._due = time.monotonic() + (0 if show else PATIENCE_SECONDS)
        self._bar: Any = None

    def wanted(self) -> bool:
        if self._show is None and time.monotonic() >= self._due:
            self._show = sys.stderr is not None and sys.stderr.isatty()
            self._style["leave"] = False
        return bool(self._show)

    def update(self, done: int, note: str = "") -> None:
        if not self.wanted():
            return
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(initial=done, **self._style)
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(done - self._bar.n)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
