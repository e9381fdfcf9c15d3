"""The one way that every side of a benchmark is timed."""

import time


def best_time(function, seconds=3.0, repeats=500):
    """The fastest of the calls that fit in `seconds`, and of two at least if they are short."""
    times = []
    while len(times) < repeats and sum(times) < (seconds if len(times) > 1 else 4 * seconds):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
