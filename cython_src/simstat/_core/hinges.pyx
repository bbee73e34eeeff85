# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""The work that the directions' check does on each row, between its matrix products.

A table holds a variable in each row and an observation in each column. It is in single or double
precision, and sums over its observations are added up in double.
"""

import numpy as np

from cython cimport floating
from libc.math cimport INFINITY, sqrt


cdef extern from "lanes.h" nogil:
    # The return type of a function compiled once per instruction set and chosen at run time.
    ctypedef void kernel "SIMSTAT_KERNEL"
    void prefetch(const void*)

cdef enum:
    # Observations taken at once: their partial sums fill a few vector registers.
    STRIP = 32
    QUARTER = 8  # of a strip
    # Rows of X that are transposed at once, which fill whole cache lines of the table.
    TRANSPOSED = 16
    LINE = 64  # bytes in a cache line
    # The sums that `contrast_sums` gives for each contrast.
    SUMS = 6


def projections(
    const double[:, :] X, const Py_ssize_t[::1] columns, const double[::1] centre,
    const double[::1] direction,
):
    """``(X[:, columns] - centre) @ direction``. Unlike BLAS, it rounds equal rows alike."""
    cdef double[::1] out = np.empty(X.shape[0])
    cdef double parts[4]
    cdef Py_ssize_t i, j, k, at, d = columns.shape[0]
    with nogil:
        for i in range(X.shape[0]):
            parts[0] = parts[1] = parts[2] = parts[3] = 0
            for j in range(d // 4):
                for k in range(4):
                    at = 4 * j + k
                    parts[k] += (X[i, columns[at]] - centre[at]) * direction[at]
            for j in range(d // 4 * 4, d):
                parts[0] += (X[i, columns[j]] - centre[j]) * direction[j]
            out[i] = (parts[0] + parts[1]) + (parts[2] + parts[3])
    return out.base


def standardise(
    const double[:, :] X, const Py_ssize_t[::1] columns, const double[::1] centre,
    const double[::1] scale, const double[::1] low, const double[::1] high, floating[:, ::1] Z,
):
    """Fill the table Z, and give 1 for the rows within the bounds and 0 for the rest.

    Those outside get zeros, so that their powers cannot overflow.
    """
    cdef double[::1] inside = np.ones(X.shape[0]), factor = np.reciprocal(scale)
    cdef Py_ssize_t i, j, at = 0, n = X.shape[0], d = columns.shape[0]
    cdef Columns given = Columns(
        d, X.strides[0], X.strides[1], &columns[0], &centre[0], &factor[0], &low[0], &high[0]
    )
    with nogil:
        while at < n:
            transpose(given, <const char*>&X[at, 0], n - at, &Z[0, at], n, &inside[at])
            at += TRANSPOSED
        for i in range(n):
            if not inside[i]:
                for j in range(d):
                    Z[j, i] = 0
    return inside.base


ctypedef struct Columns:
    Py_ssize_t count
    Py_ssize_t row_bytes, column_bytes
    const Py_ssize_t* positions
    const double* centre
    const double* factor
    const double* low
    const double* high


cdef kernel transpose(
    Columns given, const char* X, Py_ssize_t left, floating* Z, Py_ssize_t stride, double* inside
) noexcept nogil:
    if left >= TRANSPOSED:  # a constant length lets the compiler use whole vectors
        transpose_rows(given, X, TRANSPOSED, Z, stride, inside)
    else:
        transpose_rows(given, X, left, Z, stride, inside)


cdef inline void transpose_rows(
    Columns given, const char* X, Py_ssize_t count, floating* Z, Py_ssize_t stride, double* inside
) noexcept nogil:
    cdef double values[TRANSPOSED]
    cdef double beyond[TRANSPOSED]
    cdef double centre, factor, low, high
    cdef const char* column
    cdef Py_ssize_t i, j
    # The processor does not foresee reads that go down columns, so the next rows are asked for.
    cdef const char* ahead = X + TRANSPOSED * given.row_bytes
    cdef Py_ssize_t pace = 2 * LINE if given.row_bytes > given.column_bytes else given.column_bytes
    for i in range(count):
        beyond[i] = 0
    for j in range(given.count):
        column = X + given.positions[j] * given.column_bytes
        prefetch(ahead + j * pace)
        prefetch(ahead + j * pace + LINE)
        centre, factor, low, high = given.centre[j], given.factor[j], given.low[j], given.high[j]
        for i in range(count):
            values[i] = ((<const double*>(column + i * given.row_bytes))[0] - centre) * factor
        for i in range(count):
            Z[j * stride + i] = <floating>values[i]
            beyond[i] = max(beyond[i], low - values[i], values[i] - high)
    for i in range(count):
        inside[i] = beyond[i] <= 0


def leave_out(
    const floating[::1] common, const floating[:, ::1] Z, const Py_ssize_t[::1] without,
    const floating[::1] coef, const floating[::1] gain, floating[:, ::1] out,
):
    """``out = gain * (common - coef * Z[without])``: an index, less one predictor at a time."""
    cdef Py_ssize_t k
    with nogil:
        for k in range(without.shape[0]):
            leave_one_out(&common[0], &Z[without[k], 0], coef[k], gain[k], &out[k, 0], Z.shape[1])


cdef kernel leave_one_out(
    const floating* common, const floating* z, floating coef, floating gain, floating* out,
    Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = gain * (common[i] - coef * z[i])


def fill_terms(
    const floating[:, ::1] inputs, const Py_ssize_t[:, :] sources, const floating[:, :] knots,
    const unsigned char[:, :] steps, const Py_ssize_t[::1] places, floating[:, ::1] out,
):
    """Put each term, a product of hinges of `inputs`, in its place among the rows of `out`."""
    cdef Py_ssize_t term, slot
    with nogil:
        for term in range(sources.shape[0]):
            for slot in range(sources.shape[1]):
                if sources[term, slot] >= 0:
                    apply_hinge(
                        &inputs[sources[term, slot], 0], knots[term, slot], steps[term, slot],
                        slot == 0, &out[places[term], 0], out.shape[1],
                    )


cdef kernel apply_hinge(
    const floating* x, floating knot, bint step, bint first, floating* out, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    cdef floating origin = 0 if knot == -INFINITY else knot
    if step:
        for i in range(n):
            out[i] = (1 if first else out[i]) * (x[i] > knot)
    elif first:
        for i in range(n):
            out[i] = max(x[i], knot) - origin
    else:
        for i in range(n):
            out[i] *= max(x[i], knot) - origin


def add_products(
    const floating[:, ::1] table, const Py_ssize_t[::1] first, const Py_ssize_t[::1] second,
    double[::1] sums,
):
    """Add to `sums` the inner products of the table's rows `first` with its rows `second`."""
    cdef Py_ssize_t k
    with nogil:
        for k in range(first.shape[0]):
            add_product(&table[first[k], 0], &table[second[k], 0], table.shape[1], &sums[k])


cdef kernel add_product(
    const floating* x, const floating* y, Py_ssize_t n, double* out
) noexcept nogil:
    cdef floating parts[STRIP]
    cdef Py_ssize_t i, at = 0
    for i in range(STRIP):
        parts[i] = 0
    while at + STRIP <= n:
        for i in range(STRIP):
            parts[i] += x[at + i] * y[at + i]
        at += STRIP
    for i in range(at, n):
        out[0] += x[i] * y[i]
    out[0] += strip_sum(&parts[0])


cdef inline double strip_sum(const floating* parts) noexcept nogil:
    cdef double quarter[QUARTER]
    cdef double total = 0
    cdef Py_ssize_t i, k = QUARTER
    for i in range(k):
        quarter[i] = (parts[i] + parts[k + i]) + (parts[2 * k + i] + parts[3 * k + i])
    for i in range(k):
        total += quarter[i]
    return total


ctypedef struct Layout:
    Py_ssize_t n           # observations, and the stride of every table
    Py_ssize_t response    # its row
    Py_ssize_t size        # the contrast's number of terms
    const Py_ssize_t* terms  # their rows
    bint corrected         # whether residuals are corrected for leverage
    double limit           # of leverage


def contrast_sums(
    floating[:, ::1] rest, const floating[:, ::1] Z, const floating[:, ::1] mapped,
    const Py_ssize_t[::1] predictors, const Py_ssize_t[::1] starts, const Py_ssize_t[::1] terms,
    const floating[::1] maps, const floating[:, ::1] weights, bint corrected, double limit,
    double[:, ::1] sums, floating[:, :, ::1] kept,
):
    """Add to each contrast's row of `sums`, and return the largest leverage.

    `rest` holds the terms and then the response. `mapped` holds their parts that the centred
    predictors `Z` explain, which they lose here, and then the precision matrix times `Z`.
    Contrast c has the terms ``terms[starts[c]:starts[c + 1]]``. In `maps` it has the multiple of
    its predictor's influence and then, for each term, a row of a triangular whitener, a
    coefficient and a loading. The rows of `weights` are the weights, the counts, and the weights
    over their total.

    The sums are of the squared influence; its square; the squared residual; the squared influence
    where the leverage passes `limit`; the squared score; and the influence times the residual.
    Unless `kept` is None, it gets each contrast's scores and influence.
    """
    cdef Py_ssize_t c, k, n = rest.shape[1], first = rest.shape[0]
    cdef Layout layout = Layout(n, first - 1, 0, NULL, corrected, limit)
    cdef floating[::1] linear = np.ones(n, np.float32 if floating is float else np.float64)
    cdef const floating* matrix = &maps[0]
    cdef bint wanted = kept is not None
    cdef floating* out = NULL
    cdef double largest = 0
    with nogil:
        subtract(&rest[0, 0], &mapped[0, 0], first * n)
        for k in range(Z.shape[0]):
            add_each_product(&linear[0], &Z[k, 0], &mapped[first + k, 0], n)
        for c in range(predictors.shape[0]):
            layout.size, layout.terms = starts[c + 1] - starts[c], &terms[starts[c]]
            if wanted:
                out = &kept[c, 0, 0]
            one_contrast(
                layout, &rest[0, 0], matrix, &linear[0], &weights[0, 0],
                &mapped[first + predictors[c], 0], out, &sums[c, 0], &largest,
            )
            matrix += 1 + layout.size * (layout.size + 1) // 2 + 2 * layout.size
    return largest


cdef kernel subtract(floating* x, const floating* y, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] -= y[i]


cdef kernel add_each_product(
    floating* x, const floating* y, const floating* z, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] += y[i] * z[i]


cdef kernel one_contrast(
    Layout layout, const floating* rest, const floating* matrix, const floating* linear,
    const floating* weights, const floating* influence, floating* kept, double* sums,
    double* largest,
) noexcept nogil:
    cdef floating parts[(SUMS + 1) * STRIP]  # for each place in a strip: the sums, then the maximum
    cdef Py_ssize_t i, k, at = 0
    for i in range((SUMS + 1) * STRIP):
        parts[i] = 0
    while at + STRIP <= layout.n:  # a constant length lets the compiler keep a strip in registers
        one_strip(layout, at, STRIP, rest, matrix, linear, weights, influence, kept, &parts[0])
        at += STRIP
    one_strip(layout, at, layout.n - at, rest, matrix, linear, weights, influence, kept, &parts[0])
    for k in range(SUMS):
        sums[k] += strip_sum(&parts[k * STRIP])
    for i in range(STRIP):
        largest[0] = max(largest[0], parts[SUMS * STRIP + i])


cdef inline void one_strip(
    Layout layout, Py_ssize_t at, Py_ssize_t count, const floating* rest, const floating* matrix,
    const floating* linear, const floating* weights, const floating* influence, floating* kept,
    floating* parts,
) noexcept nogil:
    cdef floating white[STRIP]
    cdef floating resid[STRIP]
    cdef floating own[STRIP]
    cdef floating leverage[STRIP]
    cdef floating entry, coef, loading, square, counts, nothing = 0, one = 1
    cdef floating limit = <floating>layout.limit, correction = layout.corrected
    cdef const floating* term
    cdef Py_ssize_t i, a, b, n = layout.n
    for i in range(count):
        resid[i], own[i] = rest[layout.response * n + at + i], matrix[0] * influence[at + i]
        leverage[i] = linear[at + i]
    matrix += 1
    for a in range(layout.size):
        for i in range(count):
            white[i] = 0
        b = 0
        while True:  # a counted loop would be fused with the one inside it, unvectorised
            term, entry = rest + layout.terms[b] * n + at, matrix[b]
            for i in range(count):
                white[i] += entry * term[i]
            b += 1
            if b > a:
                break
        coef, loading = matrix[b], matrix[b + 1]
        matrix += b + 2
        for i in range(count):
            leverage[i] += white[i] * white[i]
            resid[i] -= coef * white[i]
            own[i] += loading * white[i]
    for i in range(count):
        own[i] *= weights[at + i]
        leverage[i] *= weights[2 * n + at + i]
        square, counts = own[i] * own[i], weights[n + at + i]
        parts[i] += counts * square
        parts[STRIP + i] += counts * square * square
        parts[2 * STRIP + i] += counts * weights[at + i] * resid[i] * resid[i]
        parts[3 * STRIP + i] += square if leverage[i] > limit else nothing
        parts[SUMS * STRIP + i] = max(parts[SUMS * STRIP + i], leverage[i])
        white[i] = min(leverage[i], limit)
    for i in range(count):
        white[i] = one - correction * white[i]
        entry = own[i] * resid[i]
        parts[4 * STRIP + i] += weights[n + at + i] * entry * entry / white[i]
        parts[5 * STRIP + i] += weights[n + at + i] * entry
    if kept != NULL:
        for i in range(count):
            kept[n + at + i] = own[i]
            kept[at + i] = own[i] * resid[i] / <floating>sqrt(white[i])
