"""Results of an Ising state: tiles are gathered from where it lies, for csrc/measures."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset
from libcpp cimport bool

from fastbp.kernels.arrays cimport address
from fastbp.kernels.isa cimport chosen_index

import numpy as np

cdef extern from "measures/api.hpp" namespace "fastbp" nogil:
    enum:
        TILE

    enum FunctionName:
        TANH, ATANH

    enum Measure:
        C_SUMS "fastbp::SUMS"
        C_TERMS "fastbp::TERMS"
        C_CORRELATIONS "fastbp::CORRELATIONS"
        C_TABLES "fastbp::TABLES"

    struct Spins:
        const double* belief
        const double* field
        const double* weight

    struct Pairs:
        const double* coupling
        const double* first
        const double* second
        const double* to_first
        const double* to_second
        const double* weight
        int rule
        bool adds_slack
        double values[2]

    cppclass MeasureKernels:
        void apply(int, bool, void*, int64_t) const
        void spins(int, const Spins&, int, double*) const
        void pairs(int, const Pairs&, int, double*) const

    const MeasureKernels* measure_kernels_for(int)

SUMS, TERMS, CORRELATIONS, TABLES = <int>C_SUMS, <int>C_TERMS, <int>C_CORRELATIONS, <int>C_TABLES

ctypedef fused real:
    float
    double


cdef inline const MeasureKernels* kernels() noexcept nogil:
    return measure_kernels_for(chosen_index())


cdef apply(int function, values):
    cdef bint is_double = values.itemsize == 8
    cdef char* data = address(values)
    cdef int64_t count = values.size
    with nogil:
        kernels().apply(function, is_double, data, count)
    return values


def tanh_in_place(values):
    return apply(TANH, values)


def atanh_in_place(values):
    return apply(ATANH, values)


cdef class Column:
    """A number for each problem and each entry of a block, in float32 or float64.

    `values` is (problems, entries), or (groups, entries, lanes) if problems are interleaved. One
    problem, or one entry, stands for all. With `places`, an (outer, inner) pair, the entries lie
    at their outer sum. `scale` has a factor per problem.
    """

    cdef object kept
    cdef char* data
    cdef Py_ssize_t group_stride, stride, lane_stride, lanes, width
    cdef bint is_double, is_constant
    cdef const int64_t* outer
    cdef const int64_t* inner
    cdef const double* scale

    def __init__(self, values, places=None, scale=None):
        if values.dtype != np.float32 or not values.flags.aligned:
            values = np.require(values, np.float64, "A")
        if values.ndim == 2:
            values = values[:, :, None]
        cdef const float[:, :, :] singles
        cdef const double[:, :, :] doubles
        self.is_double = values.itemsize == 8
        if self.is_double:
            doubles = values
            self.data = <char*>&doubles[0, 0, 0]
        else:
            singles = values
            self.data = <char*>&singles[0, 0, 0]
        self.group_stride, self.stride, self.lane_stride = values.strides
        self.lanes = values.shape[2]
        if len(values) == 1:
            self.group_stride = 0
        if values.shape[1] == 1:
            self.stride = 0
        if places is not None:
            places = [np.ascontiguousarray(each, np.int64) for each in places]
            self.outer, self.inner = <int64_t*>address(places[0]), <int64_t*>address(places[1])
            self.width = len(places[1])
        if scale is not None:
            scale = np.ascontiguousarray(scale, np.float64)
            self.scale = <double*>address(scale)
        self.is_constant = not (self.stride or self.group_stride or self.scale or self.lanes > 1)
        self.kept = values, places, scale

    cdef inline char* row(self, Py_ssize_t problem) noexcept nogil:
        return (self.data + problem // self.lanes * self.group_stride
                + problem % self.lanes * self.lane_stride)

    cdef void locate(self, int64_t start, int count, const uint8_t* exists,
                     int64_t* at) noexcept nogil:
        """Where these entries lie, leaving out those that do not exist."""
        cdef int64_t line = start // self.width, column = start % self.width, origin
        cdef const int64_t* inner
        cdef int done = 0, run, k
        while done < count:
            run = min(count - done, self.width - column)
            origin, inner = self.outer[line], self.inner + column
            for k in range(run):
                at[done + k] = origin + inner[k]
            done, line, column = done + run, line + 1, 0
        if exists:
            done = 0
            for k in range(count):
                at[done] = at[k]
                done += exists[start + k]

    cdef void read(self, Py_ssize_t problem, int64_t start, int count, const int64_t* at,
                   double* tile) noexcept nogil:
        cdef double scale = self.scale[problem] if self.scale else 1
        if not self.outer:
            at = NULL
        if self.is_double:
            gather(<double*>self.row(problem), self.stride // 8, start, count, at, scale, tile)
        else:
            gather(<float*>self.row(problem), self.stride // 4, start, count, at, scale, tile)

    cdef void write(self, Py_ssize_t problem, int64_t start, int count,
                    const double* tile) noexcept nogil:
        cdef char* to = self.row(problem) + start * self.stride
        if self.is_double:
            scatter(<double*>to, self.stride // 8, count, tile)
        else:
            scatter(<float*>to, self.stride // 4, count, tile)


cdef inline void gather(real* values, int64_t step, int64_t start, int count, const int64_t* at,
                        double scale, double* tile) noexcept nogil:
    cdef int k
    if at and step == 1:
        for k in range(count):
            tile[k] = values[at[k]]
    elif at:
        for k in range(count):
            tile[k] = values[at[k] * step]
    elif step:
        for k in range(count):
            tile[k] = scale * values[(start + k) * step]
    else:
        scale *= values[0]
        for k in range(count):
            tile[k] = scale


cdef inline void scatter(real* values, int64_t step, int count, const double* tile) noexcept nogil:
    cdef int k
    for k in range(count):
        values[k * step] = tile[k]


def measure(int what, inputs, outputs, Py_ssize_t begin, Py_ssize_t end, int64_t entries,
            exists=None, int rule=-1, bint adds_slack=False, values=(-1, 1)):
    """Of a block, for problems [begin, end). `inputs` are the members of Spins or Pairs.

    Without a `rule`, the block is of spins. Entries at which `exists` is false are left out: they
    have `places`, but are not in the other columns. `outputs` is a list of columns, or for SUMS an
    array (problems, 2) that is added to.
    """
    cdef double tiles[6][TILE]
    cdef double out[4][TILE]
    cdef int64_t at[6][TILE]
    cdef void* columns[10]
    cdef const uint8_t* flags = NULL
    cdef double* sums = NULL
    if exists is not None:
        flags = <uint8_t*>address(exists)
    if what == C_SUMS:
        sums = <double*>address(outputs)
    cdef int reads = len(inputs), writes = 0 if sums else len(outputs), k, count, kept
    for k in range(reads + writes):
        columns[k] = <void*><Column?>(inputs[k] if k < reads else outputs[k - reads])
    cdef Spins spins
    cdef Pairs pairs
    spins.belief, spins.field, spins.weight = tiles[0], tiles[1], tiles[2]
    pairs.coupling, pairs.first, pairs.second = tiles[0], tiles[1], tiles[2]
    pairs.to_first, pairs.to_second, pairs.weight = tiles[3], tiles[4], tiles[5]
    pairs.rule, pairs.adds_slack, pairs.values = rule, adds_slack, values
    cdef int64_t start = 0, listed = 0
    cdef Py_ssize_t problem
    cdef double* result
    with nogil:
        memset(tiles, 0, sizeof(tiles))
        for k in range(reads):
            if (<Column>columns[k]).is_constant:
                (<Column>columns[k]).read(0, 0, TILE, NULL, tiles[k])
        while start < entries:
            kept = count = min(entries - start, <int64_t>TILE)
            if flags:
                kept = 0
                for k in range(count):
                    kept += flags[start + k]
            for k in range(reads):
                if (<Column>columns[k]).outer:
                    (<Column>columns[k]).locate(start, count, flags, at[k])
            for problem in range(begin, end):
                for k in range(reads):
                    if not (<Column>columns[k]).is_constant:
                        (<Column>columns[k]).read(problem, listed, kept, at[k], tiles[k])
                result = sums + 2 * problem if sums else out[0]
                if rule < 0:
                    kernels().spins(what, spins, kept, result)
                else:
                    kernels().pairs(what, pairs, kept, result)
                for k in range(writes):
                    (<Column>columns[reads + k]).write(problem, listed, kept, out[k])
            start, listed = start + count, listed + kept
