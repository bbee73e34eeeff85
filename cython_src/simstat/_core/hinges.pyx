# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""The work that the directions' check does on each row, between its matrix products.

A table holds a variable in each row and an observation in each column.
"""

import numpy as np

from cython cimport floating
from libc.math cimport INFINITY, sqrt

include "vectors.pxi"

cdef enum:
    # Observations taken at once: their partial sums fill a few vector registers.
    STRIP = 32
    # Rows of X that are transposed at once, which fill a cache line or two of the table.
    TRANSPOSED = 16
    # The sums that `contrast_sums` gives for each contrast.
    SUMS = 5


def projections(
    const double[:, :] X, const Py_ssize_t[::1] columns, const double[::1] centre,
    const double[::1] direction,
):
    """``(X[:, columns] - centre) @ direction``. Unlike BLAS, it rounds equal rows alike."""
    cdef double[::1] out = np.empty(X.shape[0])
    cdef double parts[4]
    cdef Py_ssize_t i, j, k, d = columns.shape[0]
    with nogil:
        for i in range(X.shape[0]):
            parts[0] = parts[1] = parts[2] = parts[3] = 0
            for j in range(d // 4):
                for k in range(4):
                    parts[k] += (X[i, columns[4 * j + k]] - centre[4 * j + k]) * direction[4 * j + k]
            for j in range(d // 4 * 4, d):
                parts[0] += (X[i, columns[j]] - centre[j]) * direction[j]
            out[i] = (parts[0] + parts[1]) + (parts[2] + parts[3])
    return out.base


def standardise(
    const double[:, :] X, const Py_ssize_t[::1] columns, const double[::1] centre,
    const double[::1] scale, const double[::1] low, const double[::1] high, double[:, ::1] Z,
):
    """Fill the table Z, and give 1 for the rows within the bounds and 0 for the rest.

    Those outside get zeros, so that their powers cannot overflow.
    """
    cdef double[::1] inside = np.ones(X.shape[0])
    cdef Py_ssize_t i, j, first = 0, n = X.shape[0], d = columns.shape[0]
    cdef Py_ssize_t step = X.strides[0]
    cdef const char* column
    cdef double* out
    with nogil:
        while first < n:
            for j in range(d):
                column, out = <const char*>&X[0, columns[j]], &Z[j, 0]
                for i in range(first, min(first + TRANSPOSED, n)):
                    out[i] = (<const double*>(column + i * step))[0]
            first += TRANSPOSED
        for j in range(d):
            rescale(&Z[j, 0], n, centre[j], 1 / scale[j], low[j], high[j], &inside[0])
        for i in range(n):
            if not inside[i]:
                for j in range(d):
                    Z[j, i] = 0
    return inside.base


cdef kernel rescale(
    double* z, Py_ssize_t n, double centre, double factor, double low, double high, double* inside
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double value, kept
    for i in range(n):
        value, kept = (z[i] - centre) * factor, inside[i]
        z[i] = value
        inside[i] = kept if (low <= value) & (value <= high) else 0


def leave_out(
    const double[::1] common, const double[:, ::1] Z, const Py_ssize_t[::1] without,
    const double[::1] coef, const double[::1] gain, double[:, ::1] out,
):
    """``out = gain * (common - coef * Z[without])``: an index, less one predictor at a time."""
    cdef Py_ssize_t k
    with nogil:
        for k in range(without.shape[0]):
            leave_one_out(&common[0], &Z[without[k], 0], coef[k], gain[k], &out[k, 0], Z.shape[1])


cdef kernel leave_one_out(
    const double* common, const double* z, double coef, double gain, double* out, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = gain * (common[i] - coef * z[i])


def fill_terms(
    const double[:, ::1] inputs, const Py_ssize_t[:, :] sources, const double[:, :] knots,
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
    const double* x, double knot, bint step, bint first, floating* out, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double origin = 0 if knot == -INFINITY else knot
    if step:
        for i in range(n):
            out[i] = (1 if first else out[i]) * (x[i] > knot)
    elif first:
        for i in range(n):
            out[i] = <floating>(max(x[i], knot) - origin)
    else:
        for i in range(n):
            out[i] *= <floating>(max(x[i], knot) - origin)


def add_products(
    const double[:, ::1] table, const Py_ssize_t[::1] first, const Py_ssize_t[::1] second,
    double[::1] sums,
):
    """Add to `sums` the inner products of the table's rows `first` with its rows `second`."""
    cdef Py_ssize_t k
    with nogil:
        for k in range(first.shape[0]):
            add_product(&table[first[k], 0], &table[second[k], 0], table.shape[1], &sums[k])


cdef kernel add_product(const double* x, const double* y, Py_ssize_t n, double* out) noexcept nogil:
    cdef Py_ssize_t i, whole = n // LANES * LANES
    out[0] += dot(x, y, whole)
    for i in range(whole, n):
        out[0] += x[i] * y[i]


ctypedef struct Layout:
    Py_ssize_t n           # observations, and the stride of every table
    Py_ssize_t response    # its row
    Py_ssize_t size        # the contrast's number of terms
    const Py_ssize_t* terms  # their rows
    bint corrected         # whether residuals are corrected for leverage
    double limit           # of leverage


def contrast_sums(
    floating[:, ::1] rest, const floating[:, ::1] fitted, const floating[:, ::1] whitened,
    floating[:, ::1] influence, const Py_ssize_t[::1] starts, const Py_ssize_t[::1] terms,
    const floating[::1] maps, const floating[:, ::1] weights, bint corrected, double limit,
    double[:, ::1] sums, floating[:, ::1] scores,
):
    """Add each contrast's row of `sums`, and return the largest leverage.

    `rest` holds the terms and then the response, and loses `fitted`, their part that the linear
    columns explain. `influence` starts as those columns' part. Contrast c has the terms
    ``terms[starts[c]:starts[c + 1]]``, and for each of them `maps` holds a row of a triangular
    whitener, then its coefficient and its loading. The rows of `weights` are the weights, the
    counts, and the weights over their total.

    The sums are of the squared influence; its square; the squared residual; the squared influence
    where the leverage passes `limit`; and the squared score. Unless `scores` is None, it gets the
    scores, and `influence` the whole weighted influence.
    """
    cdef Py_ssize_t c, k, n = rest.shape[1]
    cdef Layout layout = Layout(n, rest.shape[0] - 1, 0, NULL, corrected, limit)
    cdef floating[::1] linear = np.ones(n, np.float32 if floating is float else np.float64)
    cdef const floating* matrix = &maps[0]
    cdef floating* out
    cdef bint wanted = scores is not None
    cdef double largest = 0
    with nogil:
        subtract(&rest[0, 0], &fitted[0, 0], rest.shape[0] * n)
        for k in range(whitened.shape[0]):
            add_squares(&linear[0], &whitened[k, 0], n)
        for c in range(influence.shape[0]):
            layout.size, layout.terms = starts[c + 1] - starts[c], &terms[starts[c]]
            out = &scores[c, 0] if wanted else NULL
            one_contrast(
                layout, &rest[0, 0], matrix, &linear[0], &weights[0, 0], &influence[c, 0], out,
                &sums[c, 0], &largest,
            )
            matrix += layout.size * (layout.size + 1) // 2 + 2 * layout.size
    return largest


cdef kernel subtract(floating* x, const floating* y, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] -= y[i]


cdef kernel add_squares(floating* x, const floating* y, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] += y[i] * y[i]


cdef kernel one_contrast(
    Layout layout, const floating* rest, const floating* matrix, const floating* linear,
    const floating* weights, floating* influence, floating* scores, double* sums, double* largest,
) noexcept nogil:
    cdef floating parts[(SUMS + 1) * STRIP]  # for each place in a strip: the sums, then the maximum
    cdef Py_ssize_t i, k, at = 0
    for i in range((SUMS + 1) * STRIP):
        parts[i] = 0
    while at + STRIP <= layout.n:  # a constant length lets the compiler keep a strip in registers
        one_strip(layout, at, STRIP, rest, matrix, linear, weights, influence, scores, &parts[0])
        at += STRIP
    one_strip(layout, at, layout.n - at, rest, matrix, linear, weights, influence, scores, &parts[0])
    for i in range(STRIP):
        for k in range(SUMS):
            sums[k] += parts[k * STRIP + i]
        largest[0] = max(largest[0], parts[SUMS * STRIP + i])


cdef inline void one_strip(
    Layout layout, Py_ssize_t at, Py_ssize_t count, const floating* rest, const floating* matrix,
    const floating* linear, const floating* weights, floating* influence, floating* scores,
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
        resid[i], own[i] = rest[layout.response * n + at + i], influence[at + i]
        leverage[i] = linear[at + i]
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
    if scores != NULL:
        for i in range(count):
            influence[at + i] = own[i]
            scores[at + i] = own[i] * resid[i] / <floating>sqrt(white[i])
