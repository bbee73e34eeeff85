# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""The directions' passes over the rows, in which terms are made a strip of rows at a time.

They multiply in single or double precision, and add up the strips' sums in double.
"""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

include "tables.pxi"

cdef enum:
    LONGEST = STRIP_BYTES // 4  # of strips, which is one in single precision
    # The sums that `add_contrasts` gives for each contrast.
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
    const double[::1] scale, floating[:, ::1] Z,
):
    """Fill the table Z with these columns of X, standardised."""
    cdef double[::1] factor = np.reciprocal(scale)
    with nogil:
        transpose(some_of(X, columns, centre, factor), 0, X.shape[0], &Z[0, 0], X.shape[0], NULL)


cdef class Strips:
    """Makes tables of the predictors, a constant, the response, and then `terms`.

    The predictors are the `Standardised` columns of X. Rows beyond their bounds have no weight, and
    get zeros so that their powers cannot overflow. The last of its centres and scales is for y.
    """

    cdef Columns given
    cdef const double[:] y, weights, counts
    cdef double y_centre, y_factor
    cdef const Py_ssize_t[:, ::1] sources
    cdef const Py_ssize_t[::1] places, without
    cdef const double[:, ::1] knots
    cdef const unsigned char[:, ::1] steps
    cdef const double[::1] gain
    # In the tables' type: the common index's coefficients, and then the other indexes'.
    cdef const unsigned char[::1] matrix
    cdef Py_ssize_t n, d, others, width
    cdef bint single
    # The owners of the memory that `given` refers to.
    cdef object owners

    def __init__(
        self, const double[:, :] X, const double[:] y, const double[:] weights,
        const double[:] counts, standardised, terms,
    ):
        cdef const double[::1] centre = standardised.centre, factor = 1 / standardised.scale
        cdef const double[::1] low = standardised.low, high = standardised.high
        self.given = some_of(X, standardised.columns, centre, factor)
        if low is not None:
            self.given.low, self.given.high = &low[0], &high[0]
        self.n, self.d, self.owners = X.shape[0], self.given.count, (X.base, standardised, factor)
        self.y, self.weights, self.counts = y, weights, counts
        self.y_centre, self.y_factor = centre[self.d], factor[self.d]
        self.sources, self.knots, self.steps = terms.sources, terms.knots, terms.steps
        self.places, self.without, self.gain = terms.places, terms.without, terms.gain
        self.matrix, self.others = terms.matrix.ravel().view(np.uint8), len(terms.matrix) - 1
        self.width, self.single = self.d + 2 + self.places.shape[0], terms.matrix.itemsize == 4

    cdef void* room(self, list held, Py_ssize_t further) except NULL:
        """For a table and `further` rows. Before it lie the indexes, the common one first."""
        cdef Py_ssize_t before = 1 + self.without.shape[0] + self.others
        return <char*>allocate(held, before + self.width + further) + before * STRIP_BYTES

    def terms(self):
        """Their values in double precision, with a row for each term."""
        cdef list held = []
        cdef double* table = <double*>self.room(held, 2)
        cdef double[:, ::1] out = np.empty((self.places.shape[0], self.n))
        cdef Py_ssize_t i, k, n, at = 0, strip = STRIP_BYTES // sizeof(double)
        while at < self.n:
            n = fill(self, at, table, table + self.width * strip)
            for k in range(out.shape[0]):
                for i in range(n):
                    out[k, at + i] = table[(self.d + 2 + k) * strip + i]
            at += n
        return out.base

    def add_products(self, Py_ssize_t shared, const Py_ssize_t[::1] starts, double[:, ::1] sums):
        """Add the weighted products, as in `add_lower_products`. Count the observations within."""
        cdef list held = []
        cdef void* table = self.room(held, 2)
        cdef Tiles tiles = tiles_for(held)
        cdef double nobs = 0
        with nogil:
            if self.single:
                sum_products(self, <float*>table, shared, &starts[0], &sums[0, 0], &nobs, tiles)
            else:
                sum_products(self, <double*>table, shared, &starts[0], &sums[0, 0], &nobs, tiles)
        return nobs

    def add_contrasts(
        self, const floating[::1] centre, const floating[:, ::1] linear,
        const Py_ssize_t[::1] predictors, const Py_ssize_t[::1] starts,
        const Py_ssize_t[::1] terms, const floating[::1] maps, double sum_weights, bint corrected,
        double limit, double[:, ::1] sums, double[:, :, ::1] kept,
    ):
        """Add to each contrast's row of `sums`, and return the largest leverage.

        From the predictors less their `centre`, and the constant, `linear` gives the parts of the
        response and the terms that they explain, and then minus their influence on the linear
        coefficients. Contrast c has the terms ``terms[starts[c]:starts[c + 1]]``. In `maps` it has
        the multiple of its predictor's influence, a triangular whitener, and then for the whitened
        terms minus their coefficients, and their loadings. A predictor's later contrasts have the
        first of its earlier ones' terms, whitened alike.

        The sums are of the squared influence; its square; the squared residual; the squared
        influence where the leverage passes `limit`; the squared score; and the influence times the
        residual. Unless `kept` is None, it gets each contrast's scores and influence.
        """
        cdef list held = []
        cdef Py_ssize_t c, i, k, n, size = 0, at = 0, d = self.d
        cdef Py_ssize_t strip = STRIP_BYTES // sizeof(floating)
        for c in range(predictors.shape[0]):
            size = max(size, starts[c + 1] - starts[c])
        cdef floating* table = <floating*>self.room(held, d + 4)
        cdef floating* rest = table + (d + 1) * strip
        cdef floating* influence = table + self.width * strip
        # These are followed by the counts.
        cdef floating* weights = influence + d * strip
        cdef floating* in_linear = weights + 2 * strip
        cdef floating* largest = weights + 3 * strip
        # For one contrast: each row's residual, influence and leverage, and its parts in the sums.
        cdef floating* found = <floating*>allocate(held, 3 + SUMS)
        cdef floating* white = <floating*>allocate(held, 2 * size)
        cdef floating totals[SUMS]
        cdef floating share = <floating>(1 / sum_weights), correction = corrected
        cdef const floating* matrix
        with nogil:
            memset(largest, 0, STRIP_BYTES)
            while at < self.n:
                n, matrix = fill(self, at, table, weights), &maps[0]
                for k in range(d):
                    shift(table + k * strip, centre[k], n)
                memset(influence, 0, d * STRIP_BYTES)
                add_combinations(rest, len(linear), <floating>-1, &linear[0, 0], table, d + 1, n)
                plus_products(table + d * strip, table, influence, d, n, in_linear)
                for c in range(predictors.shape[0]):
                    size = starts[c + 1] - starts[c]
                    if not c or predictors[c] != predictors[c - 1]:
                        whiten(rest + strip, &terms[starts[c]], size, matrix + 1, n, white)
                    adjust(
                        rest, influence + predictors[c] * strip, in_linear, matrix[0],
                        matrix + 1 + size * size, white, size, n, found,
                    )
                    weigh(found, weights, n, share, correction, <floating>limit, largest)
                    gemm(
                        "T", SUMS, 1, n, <floating>1, found + 3 * strip, strip, weights + strip,
                        strip, <floating>0, &totals[0], SUMS,
                    )
                    for k in range(SUMS):
                        sums[c, k] += totals[k]
                    for i in range(0 if kept is None else n):
                        kept[c, 1, at + i] = found[strip + i]
                        kept[c, 0, at + i] = kept[c, 1, at + i] * found[i]
                        kept[c, 0, at + i] /= sqrt(found[2 * strip + i])
                    matrix += 1 + size * (size + 2)
                at += n
        for i in range(strip):
            largest[0] = max(largest[0], largest[i])
        return largest[0]


cdef Py_ssize_t fill(Strips self, Py_ssize_t at, floating* table, floating* weights) noexcept nogil:
    """Make the strip that starts at this row, with its weights and counts. Return its length."""
    cdef Py_ssize_t i, k, slot, strip = STRIP_BYTES // sizeof(floating)
    cdef Py_ssize_t n = min(self.n - at, strip), d = self.d, derived = self.without.shape[0]
    cdef const floating* matrix = <const floating*>&self.matrix[0]
    cdef floating* inputs = table - (derived + self.others) * strip
    cdef double excess[LONGEST]
    memset(excess, 0, n * sizeof(double))
    transpose(self.given, at, n, table, strip, excess)
    for i in range(n):
        table[d * strip + i] = 1
        table[(d + 1) * strip + i] = <floating>((self.y[at + i] - self.y_centre) * self.y_factor)
        weights[i] = 1 if self.weights is None else <floating>self.weights[at + i]
        weights[strip + i] = 1 if self.counts is None else <floating>self.counts[at + i]
    for i in range(n):
        if excess[i] > 0:
            weights[i] = 0
            for k in range(d + 1):
                table[k * strip + i] = 0
    memset(inputs - strip, 0, STRIP_BYTES)
    add_combinations(inputs - strip, derived > 0, <floating>1, matrix, table, d, n)
    for k in range(derived):
        leave_one_out(
            inputs - strip, table + self.without[k] * strip, matrix[self.without[k]],
            <floating>self.gain[k], inputs + k * strip, n,
        )
    memset(inputs + derived * strip, 0, self.others * STRIP_BYTES)
    add_combinations(inputs + derived * strip, self.others, <floating>1, matrix + d, table, d, n)
    for k in range(self.sources.shape[0]):
        for slot in range(self.sources.shape[1]):
            if self.sources[k, slot] >= 0:
                apply_hinge(
                    inputs + self.sources[k, slot] * strip, <floating>self.knots[k, slot],
                    self.steps[k, slot], slot == 0, table + (d + 2 + self.places[k]) * strip, n,
                )
    return n


cdef void sum_products(
    Strips self, floating* table, Py_ssize_t shared, const Py_ssize_t* starts, double* sums,
    double* nobs, Tiles tiles,
) noexcept nogil:
    cdef Py_ssize_t i, n, at = 0, strip = STRIP_BYTES // sizeof(floating)
    cdef floating* weights = table + self.width * strip
    cdef floating* counts = weights + strip
    cdef double within
    while at < self.n:
        n, within = fill(self, at, table, weights), 0
        for i in range(n):
            weights[i] *= counts[i]
            within += table[self.d * strip + i] * counts[i]
        add_lower_products(table, self.width, n, weights, shared, starts, sums, tiles)
        nobs[0] += within
        at += n


cdef kernel leave_one_out(
    const floating* common, const floating* z, floating coef, floating gain, floating* out,
    Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = gain * (common[i] - coef * z[i])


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


cdef kernel shift(floating* x, floating centre, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] -= centre


cdef kernel plus_products(
    const floating* base, const floating* x, const floating* y, Py_ssize_t width, Py_ssize_t n,
    floating* out,
) noexcept nogil:
    """``out = base + (x * y).sum(axis=0)``, for two strips of `width` variables."""
    cdef Py_ssize_t i, k, strip = STRIP_BYTES // sizeof(floating)
    memcpy(out, base, STRIP_BYTES)
    for k in range(width):
        for i in range(n):
            out[i] += x[k * strip + i] * y[k * strip + i]


cdef kernel whiten(
    const floating* table, const Py_ssize_t* terms, Py_ssize_t size, const floating* whitener,
    Py_ssize_t n, floating* white,
) noexcept nogil:
    """``white = whitener @ table[terms]``. It has as much room again after it."""
    cdef Py_ssize_t i, k, rows, top = 0, strip = STRIP_BYTES // sizeof(floating)
    cdef floating* taken = white + size * strip
    for k in range(size):
        for i in range(n):
            taken[k * strip + i] = table[terms[k] * strip + i]
    while top < size:
        rows = min(size - top, 2 * NARROW)
        gemm(
            "N", n, rows, top + rows, <floating>1, taken, strip, whitener + top * size, size,
            <floating>0, white + top * strip, strip,
        )
        top += rows


cdef kernel adjust(
    const floating* resid, const floating* influence, const floating* leverage, floating multiple,
    const floating* loadings, const floating* white, Py_ssize_t size, Py_ssize_t n, floating* found,
) noexcept nogil:
    """From the linear fit's residual, influence and leverage to those of one contrast."""
    cdef Py_ssize_t i, strip = STRIP_BYTES // sizeof(floating)
    for i in range(n):
        found[i], found[strip + i] = resid[i], multiple * influence[i]
    add_combinations(found, 2, <floating>1, loadings, white, size, n)
    plus_products(leverage, white, white, size, n, found + 2 * strip)


cdef kernel weigh(
    floating* found, const floating* weights, Py_ssize_t n, floating share, floating correction,
    floating limit, floating* largest,
) noexcept nogil:
    """Give one observation's part in each sum. `share` is that of a unit of weight in the total.

    The influence becomes the weighted one, and the leverage the divisor of the squared score.
    """
    cdef Py_ssize_t i, strip = STRIP_BYTES // sizeof(floating)
    cdef floating resid, own, leverage, divisor, one = 1
    cdef floating* parts = found + 3 * strip
    for i in range(n):
        resid, own = found[i], found[strip + i] * weights[i]
        leverage = found[2 * strip + i] * weights[i] * share
        divisor = one - correction * min(leverage, limit)
        found[strip + i], found[2 * strip + i] = own, divisor
        parts[i] = own * own
        parts[strip + i] = (own * own) * (own * own)
        parts[2 * strip + i] = weights[i] * resid * resid
        parts[3 * strip + i] = own * own * (leverage > limit)
        parts[4 * strip + i] = (own * resid) * (own * resid) / divisor
        parts[5 * strip + i] = own * resid
        largest[i] = max(largest[i], leverage)
