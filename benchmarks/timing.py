"""The ways that every side of a benchmark is timed."""

import copy
import os
import time
from contextlib import contextmanager


def timed(function):
    """The seconds of one call, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def best_time(function, seconds=1.5, repeats=500):
    """The fastest of the calls that fit in `seconds`, and of two at least if they are short."""
    times = []
    while len(times) < repeats and sum(times) < (seconds if len(times) > 1 else 4 * seconds):
        times.append(timed(function)[0])
    return min(times)


def fresh_time(model, function):
    """On copies, so that nothing that a call keeps with the model helps the next."""
    times = []
    while len(times) < 50 and sum(times) < (0.2 if len(times) > 2 else 3):
        twin = copy.deepcopy(model)
        times.append(timed(lambda twin=twin: function(twin))[0])
    return min(times)


@contextmanager
def one_core():
    """Confine this process and its children, since JAX has no setting for its threads."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
