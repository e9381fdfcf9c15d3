"""Ctrl-C in a kernel that runs without the GIL."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

cdef enum:
    WORK_BETWEEN_SIGNALS = 1 << 24

cdef struct Watch:
    PyObject* abandoned  # None, or an event that stops the threads that get no signals
    int64_t work


cdef inline int count_work(Watch* watch, int64_t steps) except -1 nogil:
    watch.work += steps
    if watch.work > WORK_BETWEEN_SIGNALS:
        watch.work = 0
        with gil:
            PyErr_CheckSignals()
            if <object>watch.abandoned is not None and (<object>watch.abandoned).is_set():
                raise InterruptedError
    return 0
