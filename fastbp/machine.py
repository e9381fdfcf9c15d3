"""The memory and the cores that this process may use, in a container too."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

ROOT = Path("/")


def memory() -> tuple[float, str]:
    """The lowest limit in bytes, and whose it is."""
    limits = [*_fixed_memory()]
    if sys.platform == "linux":
        import resource

        if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append((cap, "this process's limit (ulimit -v) is"))
    return min(limits, default=(2.0**63, "an address space has"))


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(count or 1, _cpu_quota()))


@cache
def _fixed_memory() -> list[tuple[float, str]]:
    sizes = _cgroup_values("memory", ["memory.max"], ["memory.limit_in_bytes"])
    limits = [(float(size), "this container has") for size, *_ in sizes]
    if sys.platform == "win32":
        import ctypes

        kibibytes = ctypes.c_ulonglong()
        if ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kibibytes)):
            limits.append((1024 * kibibytes.value, "this machine has"))
    else:
        pages = os.sysconf("SC_PHYS_PAGES")
        limits.append((os.sysconf("SC_PAGE_SIZE") * pages, "this machine has"))
    return limits


@cache
def _cpu_quota() -> float:
    pairs = _cgroup_values("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min((quota / period for quota, period in pairs if quota > 0), default=math.inf)


def _cgroup_values(controller: str, unified: list[str], older: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for this process's control group and each one above it."""
    try:
        lines = (ROOT / "proc/self/cgroup").read_text("utf-8", "replace").splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and controller not in controllers.split(","):
            continue
        top, names = ROOT / "sys/fs/cgroup" / controllers, older if controllers else unified
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # not mounted here, or "max"
                text = " ".join((top / folder / name).read_text("ascii") for name in names)
                yield [int(word) for word in text.split()]
