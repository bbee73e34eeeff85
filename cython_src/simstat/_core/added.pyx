# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""The sums of a score test, whose added columns are made a strip of rows at a time."""

import numpy as np

from libc.math cimport sqrt
from libc.string cimport memcpy

include "tables.pxi"

cdef enum:
    STRIP = STRIP_BYTES // 8  # observations
    # Curves are evaluated this many at a time.
    CURVES = 4

MAX_CURVES = CURVES
# A product's factors are squashed to within this many deviations, or a few extreme rows would
# decide.
cdef double SQUASH = 3


cdef class Table:
    """For some rows, the columns of `jacobian`, then those of `given`, then those of a `Recipe`.

    That reads the matrix `values` and the `index`. Last, each column in `replaced` becomes the
    combination of the first columns that its row of `combinations` gives.
    """

    cdef Columns jacobian, given, values
    cdef const double[::1] index
    cdef const Py_ssize_t[:, ::1] pairs, curves
    cdef const Py_ssize_t[::1] replaced
    cdef const double[:, ::1] breaks, combinations
    cdef const double[:, :, :, ::1] pieces
    cdef const unsigned char[::1] inside
    cdef Py_ssize_t n
    cdef readonly Py_ssize_t width
    cdef double* table
    cdef double* inputs
    # The owners of the memory that the pointers above refer to.
    cdef list owners

    def __init__(
        self, const double[:, :] jacobian, const double[:, :] given, const double[:, :] values,
        const double[::1] index, recipe, replaced=None, combinations=None,
    ):
        self.index, self.n = index, index.shape[0]
        if not jacobian.shape[0] == given.shape[0] == values.shape[0] == self.n:
            raise ValueError("the arrays' shapes do not match")
        self.pairs, self.curves, self.inside = recipe.pairs, recipe.curves, recipe.inside
        self.breaks, self.pieces = recipe.breaks, recipe.pieces
        self.replaced, self.combinations = replaced, combinations
        self.jacobian, self.given = columns_of(jacobian), columns_of(given)
        self.values = some_of(values, recipe.positions, recipe.centre, recipe.factor)
        self.width = self.jacobian.count + self.given.count + self.inside.shape[0]
        self.owners = [jacobian.base, given.base, values.base, recipe]
        self.table = <double*>allocate(self.owners, self.width + self.values.count + 1)
        self.inputs = self.table + self.width * STRIP

    cdef Py_ssize_t fill(self, Py_ssize_t at) noexcept nogil:
        """Make the strip that starts at this row, and return its length."""
        cdef Py_ssize_t i, k, n = min(self.n - at, <Py_ssize_t>STRIP)
        cdef double* given = self.table + self.jacobian.count * STRIP
        cdef double* made = given + self.given.count * STRIP
        cdef double* out = made
        transpose(self.jacobian, at, n, self.table, STRIP, NULL)
        transpose(self.given, at, n, given, STRIP, NULL)
        transpose(self.values, at, n, self.inputs, STRIP, NULL)
        for i in range(n):
            self.inputs[self.values.count * STRIP + i] = self.index[at + i]
        for k in range(self.curves.shape[0]):
            evaluate(
                self.inputs + self.curves[k, 0] * STRIP, n, &self.breaks[k, 0],
                self.breaks.shape[1], &self.pieces[k, 0, 0, 0], self.curves[k, 1], out,
            )
            out += self.curves[k, 1] * STRIP
        for k in range(self.values.count + 1 if self.pairs.shape[0] else 0):
            squash(self.inputs + k * STRIP, n)
        multiply_pairs(self.inputs, &self.pairs[0, 0], self.pairs.shape[0], out, n)
        for k in range(self.inside.shape[0]):
            if self.inside[k]:
                scale(made + k * STRIP, given, n)
        for k in range(0 if self.replaced is None else self.replaced.shape[0]):
            gemm(
                "N", n, 1, self.combinations.shape[1], 1.0, self.table, STRIP,
                &self.combinations[k, 0], self.width, 0.0, self.inputs, STRIP,
            )
            memcpy(self.table + self.replaced[k] * STRIP, self.inputs, n * sizeof(double))
        return n

    def add_products(
        self, const double[:, ::1] weights, const double[::1] scores, Py_ssize_t shared,
        const Py_ssize_t[::1] starts, double[:, :, ::1] sums, double[::1] totals,
    ):
        """Add the columns' products to `sums`, under each row of `weights`.

        Column i is multiplied only by those up to it that are among the first `shared`, or from
        ``starts[i]`` on. The products with `scores` are added to `totals`.
        """
        cdef Py_ssize_t k, n, at = 0
        cdef Tiles tiles = tiles_for(self.owners)
        if not (self.width == starts.shape[0] == sums.shape[1] == sums.shape[2] == totals.shape[0]):
            raise ValueError("the arrays' shapes do not match")
        with nogil:
            while at < self.n:
                n = self.fill(at)
                for k in range(sums.shape[0]):
                    add_lower_products(
                        self.table, self.width, n, &weights[k, at], shared, &starts[0],
                        &sums[k, 0, 0], tiles,
                    )
                gemm(
                    "T", self.width, 1, n, 1.0, self.table, STRIP, &scores[at], STRIP, 1.0,
                    &totals[0], self.width,
                )
                at += n

    def residuals(self, const double[:, ::1] explained):
        """The last columns less ``first @ explained.T``, as a matrix with a row for each row."""
        cdef Py_ssize_t n, at = 0, width = explained.shape[0], size = explained.shape[1]
        if self.width != size + width:
            raise ValueError("the arrays' shapes do not match")
        cdef double[:, ::1] out = np.empty((self.n, width))
        cdef double* last = self.table + size * STRIP
        cdef Columns rest = Columns(
            <char*>last, 0, STRIP * sizeof(double), sizeof(double), NULL, NULL, NULL, NULL, NULL
        )
        with nogil:
            while at < self.n:
                n = rest.count = self.fill(at)
                add_combinations(last, width, -1.0, &explained[0, 0], self.table, size, n)
                transpose(rest, 0, width, &out[at, 0], width, NULL)
                at += n
        return out.base


cdef kernel squash(double* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double curvature = 1 / (SQUASH * SQUASH)
    for i in range(n):
        x[i] /= sqrt(1 + curvature * x[i] * x[i])


cdef kernel multiply_pairs(
    const double* table, const Py_ssize_t* pairs, Py_ssize_t count, double* out, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        multiply(table + pairs[2 * k] * STRIP, table + pairs[2 * k + 1] * STRIP, out + k * STRIP, n)


cdef kernel scale(double* x, const double* factor, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] *= factor[i]


cdef kernel evaluate(
    const double* x, Py_ssize_t n, const double* breaks, Py_ssize_t count, const double* pieces,
    Py_ssize_t width, double* out,
) noexcept nogil:
    """Fill `width` rows of a table with piecewise cubics, in the form that `passes` reads."""
    cdef long long passed[STRIP]
    cdef double values[STRIP * CURVES]
    cdef double offset
    cdef const double* c
    cdef Py_ssize_t i, k
    for i in range(n):
        passed[i] = 0
    for k in range(count):
        for i in range(n):
            passed[i] += breaks[k] <= x[i]
    for i in range(n):
        offset, c = x[i] - breaks[passed[i] - (passed[i] > 0)], pieces + passed[i] * 4 * CURVES
        for k in range(CURVES):
            values[i * CURVES + k] = c[k] + offset * (
                c[CURVES + k] + offset * (c[2 * CURVES + k] + offset * c[3 * CURVES + k])
            )
    for k in range(width):
        for i in range(n):
            out[k * STRIP + i] = values[i * CURVES + k]
