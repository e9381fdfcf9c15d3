from libc.math cimport exp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libcpp.vector cimport vector


cdef class Network:
    cdef const int32_t[::1] counts, scopes
    cdef const int64_t[::1] starts, bases
    cdef const double[::1] strengths, logs
    cdef const uint8_t[::1] banded
    cdef readonly Py_ssize_t size, factors
    cdef readonly tuple arrays
    # A slot is a place in `scopes`. Variable v has slots[slot_starts[v]:slot_starts[v + 1]].
    cdef vector[int64_t] firsts, strides, slot_starts, slots
    cdef vector[int32_t] owner
    cdef int link(self) except -1 nogil
    cdef int64_t entry(self, Py_ssize_t factor, const int32_t* states) noexcept nogil
    cdef vector[uint8_t] _find_zeros(self)
    cdef int _prune_row(self, double* unary, Choices choices, vector[uint8_t] idle) except -1
    cdef bint _forbid_unsupported(
        self, double* unary, Choices choices, int64_t variable, int64_t run
    ) noexcept


cdef class Choices:
    cdef Network network
    cdef vector[int32_t] sizes, states
    cdef vector[int64_t] entries
    cdef bint read(self, const double* unary, Py_ssize_t variable) noexcept nogil
    cdef int begin(self, int64_t base) except -1 nogil
    cdef int spread(self, Py_ssize_t variable, int64_t stride) except -1 nogil


cdef inline double uniform(uint64_t* state) noexcept nogil:
    """In [0, 1), by SplitMix64."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = (state[0] ^ state[0] >> 30) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL
    return <int64_t>((z ^ z >> 31) >> 11) * (1.0 / 9007199254740992.0)


cdef inline double peak_of(const double* values, int64_t count) noexcept nogil:
    """Four at a time, since the compiler may not reorder a reduction."""
    cdef double a = values[0], b = a, c = a, d = a
    cdef int64_t x = 0
    while x + 4 <= count:
        a, b = max(values[x], a), max(values[x + 1], b)
        c, d = max(values[x + 2], c), max(values[x + 3], d)
        x += 4
    for x in range(x, count):
        a = max(values[x], a)
    return max(max(a, b), max(c, d))


cdef inline void accumulate(double* values, int64_t count) noexcept nogil:
    """From log weights, of which one is finite, to the running sums that `pick` takes."""
    cdef double peak = peak_of(values, count), total = 0, below
    cdef int64_t x
    for x in range(count):
        below = values[x] - peak
        if below > -40:  # or else it is too rare for 53 random bits
            total += exp(below) if below else 1
        values[x] = total


cdef inline int64_t pick(const double* sums, int64_t count, uint64_t* state) noexcept nogil:
    """A state at random, from the running sums of the weights. Never one of weight zero."""
    cdef double level = uniform(state) * sums[count - 1]
    cdef int64_t x, chosen = 0
    for x in range(count - 1):
        chosen += sums[x] <= level
    return chosen
