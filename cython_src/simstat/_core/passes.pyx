# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""Passes over the rows for a piecewise cubic curve of an index.

A curve is given by increasing ``breaks`` and one more piece than breaks: piece k holds where
exactly k breaks are at or below the index, and is a cubic in the distance from break
max(k - 1, 0). A basis is ``table[piece, power, function]``.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy

# Rows per block: its two work arrays stay in cache up to a few hundred columns.
cdef enum:
    BLOCK = 128
    BLOCKS_BETWEEN_SIGNALS = 64

include "arrays.pxi"
include "vectors.pxi"
include "losses.pxi"
include "pieces.pxi"
include "levels.pxi"


cdef inline int block_rows(Py_ssize_t n, Py_ssize_t start) noexcept nogil:
    return min(n - start, <Py_ssize_t>BLOCK)


cdef inline void copy(double* to, const double* values, Py_ssize_t count) noexcept nogil:
    memcpy(to, values, count * sizeof(double))


cdef class Index:
    """Rows' index, block by block: ``(X - centre) @ coef``, or without a centre ``X`` itself."""

    cdef list held
    cdef Py_ssize_t n
    cdef int d, span
    cdef const double* X
    cdef const double* breaks
    cdef const double* centre
    cdef double* coef
    cdef Block block

    cdef int begin(self, X, centre, breaks) except -1:
        cdef cnp.ndarray rows = contiguous(X, 1 if centre is None else 2)
        self.held, self.X, self.n = [rows], start_of(rows), rows.shape[0]
        if breaks is not None:
            self.span = len(breaks)
            self.breaks = read(self.held, breaks, self.span)
            require(self.span > 0)
        if centre is not None:
            self.d = rows.shape[1]
            require(self.d > 0)
            self.centre, self.coef = read(self.held, centre, self.d), scratch(self.held, self.d)
        return 0

    cdef int load(self, Py_ssize_t start, double* centred, Py_ssize_t stride) except -1 nogil:
        """Fill ``block`` from this row on, as far as the offsets. Returns its number of rows."""
        cdef int d = self.d, count = block_rows(self.n, start)
        if count <= 0:
            return 0
        self.block.count = count
        if start and start % (BLOCK * BLOCKS_BETWEEN_SIGNALS) == 0:
            with gil:
                PyErr_CheckSignals()
        if d:
            centre_rows(
                self.X + start * d, self.centre, self.coef, d, count, self.block.index, centred,
                stride,
            )
        else:
            copy(self.block.index, self.X + start, count)
        if self.span:
            locate(self.breaks, self.span, &self.block)
        return count


include "jacobian.pxi"


def project(X, centre, coef):
    """``(X - centre) @ coef`` without the temporary."""
    cdef Index rows = Index()
    rows.begin(X, centre, None)
    copy(rows.coef, read(rows.held, coef, rows.d), rows.d)
    cdef cnp.ndarray result = empty(rows.n)
    cdef double* out = start_of(result)
    cdef Py_ssize_t start = 0
    with nogil:
        while rows.load(start, NULL, 0):
            copy(out + start, rows.block.index, rows.block.count)
            start += BLOCK
    return result


def second_moments(X, centre, weights):
    """The weighted sums of the centred rows, and of their outer products."""
    cdef Index rows = Index()
    rows.begin(X, centre, None)
    cdef int d = rows.d, width = padded(d), i
    cdef const double* weight = optional(rows.held, weights, rows.n)
    cdef cnp.ndarray first = zeros(width), second = zeros(d, d)
    cdef double* totals = start_of(first)
    cdef double* products = start_of(second)
    cdef double* centred = scratch(rows.held, 2 * BLOCK * width)
    cdef double* scaled = centred + BLOCK * width if weight else centred
    cdef Block* block = &rows.block
    cdef Py_ssize_t start = 0
    for i in range(BLOCK):
        block.slope[i] = 1
    with nogil:
        while rows.load(start, centred, width):
            if weight:
                copy(scaled, centred, block.count * width)
                scale_rows(scaled, block.count, width, weight + start)
            add_rows(block, block.slope, scaled, width, totals)
            add_upper(
                matrix(centred, block.count, d, width), matrix(scaled, block.count, d, width),
                products, d,
            )
            start += BLOCK
    mirror(products, d, d)
    return first[:d], second


def evaluate(breaks, table, index, bint slope):
    """The values, or slopes, of the curves ``table[:, :, k]``: one column per curve."""
    cdef Index rows = Index()
    rows.begin(index, None, breaks)
    cdef int width = contiguous(table, 3).shape[2]
    cdef const double* pieces = read(rows.held, table, 4 * (rows.span + 1) * width)
    cdef const double* single = &rows.block.slope[0] if slope else &rows.block.value[0]
    cdef cnp.ndarray result = empty(rows.n, width)
    cdef double* out = start_of(result)
    cdef Py_ssize_t start = 0
    with nogil:
        while rows.load(start, NULL, 0):
            if width == 1:
                follow(pieces, slope, &rows.block)
                copy(out + start, single, rows.block.count)
            else:
                write_curves(&rows.block, pieces, width, slope, out + start * width, width)
            start += BLOCK
    return result


def offset_moments(breaks, index, weights):
    """Per piece and k < 4, the weighted sum of the k-th power of the offset within the piece."""
    cdef Index rows = Index()
    rows.begin(index, None, breaks)
    cdef const double* weight = read(rows.held, weights, rows.n)
    cdef cnp.ndarray result = zeros(rows.span + 1, 4)
    cdef double* out = start_of(result)
    cdef Py_ssize_t start = 0
    with nogil:
        while rows.load(start, NULL, 0):
            add_moments(&rows.block, NULL, weight + start, NULL, out)
            start += BLOCK
    return result


def row_losses(int family, double cutoff, y, working):
    """Each row's loss, its score, and its second derivative."""
    cdef list held = []
    cdef Py_ssize_t start = 0, n = len(y)
    cdef const double* response = read(held, y, n)
    cdef const double* eta = read(held, working, n)
    cdef cnp.ndarray result = empty(3, n)
    cdef double* out = start_of(result)
    cdef Losses losses
    cdef int count
    with nogil:
        while start < n:
            count = block_rows(n, start)
            block_losses(family, cutoff, response + start, eta + start, count, &losses)
            copy(out + start, losses.value, count)
            copy(out + n + start, losses.score, count)
            copy(out + 2 * n + start, losses.exact, count)
            start += BLOCK
    return result
