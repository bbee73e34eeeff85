# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""Passes over the rows for a piecewise cubic curve of an index.

A curve is given by increasing ``breaks`` and one more piece than breaks: piece k holds where
exactly k breaks are at or below the index, and is a cubic in the distance from break
max(k - 1, 0). Callers pass arrays of matching shapes; nothing here checks them.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from scipy.linalg.cython_blas cimport dgemm

include "losses.pxi"

# Rows per block: its two work arrays stay in cache up to a few hundred columns.
cdef enum:
    BLOCK = 128
    BLOCKS_BETWEEN_SIGNALS = 64

cdef enum Curvature:
    GAUSS_NEWTON = 0
    NEWTON = 1
    SQUARED_SCORES = 2


cdef inline void locate(
    const double[::1] breaks, const double* index, int count, int* piece, double* offset
) noexcept nogil:
    # Bisecting a whole block in step leaves no branch to mispredict.
    cdef int i, half, span = breaks.shape[0]
    for i in range(count):
        piece[i] = 0
    while span > 1:
        half = span // 2
        for i in range(count):
            piece[i] += half * (breaks[piece[i] + half] <= index[i])
        span -= half
    for i in range(count):
        offset[i] = index[i] - breaks[piece[i]]
        piece[i] += breaks[piece[i]] <= index[i]


cdef inline double centred_dot(
    const double* row, const double* centre, const double* coef, int d
) noexcept nogil:
    cdef double even = 0, odd = 0
    cdef int j
    for j in range(0, d - 1, 2):
        even += (row[j] - centre[j]) * coef[j]
        odd += (row[j + 1] - centre[j + 1]) * coef[j + 1]
    return even + odd + ((row[d - 1] - centre[d - 1]) * coef[d - 1] if d % 2 else 0)


def project(const double[:, ::1] X, const double[::1] centre, const double[::1] coef):
    """``(X - centre) @ coef`` without the temporary."""
    cdef Py_ssize_t i
    result = np.empty(X.shape[0])
    cdef double[::1] out = result
    with nogil:
        for i in range(X.shape[0]):
            out[i] = centred_dot(&X[i, 0], &centre[0], &coef[0], X.shape[1])
    return result


def evaluate(
    const double[::1] breaks, const double[:, :, ::1] pieces, const double[::1] index, bint slope
):
    """The values, or slopes, of the curves ``pieces[:, :, k]``: one column per curve."""
    cdef Py_ssize_t n = index.shape[0], block, start
    cdef int i, k, count, width = pieces.shape[2]
    cdef int piece[BLOCK]
    cdef double offset[BLOCK]
    cdef double x
    cdef const double* c
    cdef double* row
    result = np.empty((n, width))
    cdef double[:, ::1] out = result
    with nogil:
        for block in range((n + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            count = min(n - start, <Py_ssize_t>BLOCK)
            locate(breaks, &index[start], count, piece, offset)
            for i in range(count):
                x, c, row = offset[i], &pieces[piece[i], 0, 0], &out[start + i, 0]
                if slope:
                    for k in range(width):
                        row[k] = c[width + k] + x * (
                            2 * c[2 * width + k] + 3 * x * c[3 * width + k]
                        )
                else:
                    for k in range(width):
                        row[k] = c[k] + x * (
                            c[width + k] + x * (c[2 * width + k] + x * c[3 * width + k])
                        )
    return result


def row_losses(int family, double cutoff, const double[::1] y, const double[::1] eta):
    """Each row's loss, its score, and its second derivative."""
    cdef Py_ssize_t i
    cdef RowLoss loss
    result = np.empty((3, y.shape[0]))
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(y.shape[0]):
            loss = row_loss(family, cutoff, y[i], eta[i])
            out[0, i], out[1, i], out[2, i] = loss.value, loss.score, loss.exact
    return result


def accumulate(
    const double[:, ::1] X,
    const double[::1] centre,
    const double[::1] coef,
    const double[::1] index,
    const double[::1] y,
    const double[::1] weights,
    const double[::1] counts,
    const double[::1] breaks,
    const double[:, ::1] pieces,
    int family,
    double cutoff,
    int curvature,
):
    """Every sum that a Newton step on the curve, and on ``coef`` if ``X`` is given, needs.

    With ``X`` the index is ``(X - centre) @ coef``; without, it is ``index``. Writing g and h
    for a row's weighted score and curvature, s for the curve, x for the offset within the
    piece and z for the centred row, the results are

    - the loss, the sum of squared scores, and the sum of exact second derivatives;
    - per piece, the sums of h x^k for k < 7 followed by those of g x^k for k < 4;
    - per piece and k < 4, the sum of z (h s' x^k - g k x^(k-1));
    - the sum of z z' (h s'^2 - g s''), with the sum of z g s' as a last column.

    The terms in g of the last two are left out unless ``curvature`` is NEWTON.
    """
    cdef Py_ssize_t n = y.shape[0], block, start
    cdef int d = 0 if X is None else X.shape[1], width = d + 1, i, j, k, count
    curve_sums = np.zeros((pieces.shape[0], 11))
    cross_sums = np.zeros((pieces.shape[0], 4, d))
    index_sums = np.zeros((d, width))
    cdef double[:, ::1] by_piece = curve_sums, outer = index_sums
    cdef double[:, :, ::1] cross = cross_sums
    cdef double[:, ::1] centred = np.empty((BLOCK, d)), scaled = np.empty((BLOCK, width))
    cdef int piece[BLOCK]
    cdef double offset[BLOCK]
    cdef double projected[BLOCK]
    cdef double power[7]
    cdef double total = 0, squares = 0, information = 0, one = 1
    cdef double x, weight, mass, g, h, second, slope, factor
    cdef const double* c
    cdef const double* row
    cdef double* z
    cdef double* out
    cdef RowLoss loss
    with nogil:
        for block in range((n + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            count = min(n - start, <Py_ssize_t>BLOCK)
            if d:
                for i in range(count):
                    projected[i] = centred_dot(&X[start + i, 0], &centre[0], &coef[0], d)
                locate(breaks, projected, count, piece, offset)
            else:
                locate(breaks, &index[start], count, piece, offset)
            for i in range(count):
                x, c = offset[i], &pieces[piece[i], 0]
                loss = row_loss(
                    family, cutoff, y[start + i], c[0] + x * (c[1] + x * (c[2] + x * c[3]))
                )
                weight = 1 if weights is None else weights[start + i]
                mass = weight if counts is None else weight * counts[start + i]
                g = mass * loss.score
                total += mass * loss.value
                squares += g * weight * loss.score
                information += mass * loss.exact
                if curvature == SQUARED_SCORES:
                    h = g * weight * loss.score
                else:
                    h = mass * (loss.exact if curvature == NEWTON else loss.safe)

                power[0], power[1], power[2] = 1, x, x * x
                for k in range(3, 7):
                    power[k] = power[k - 2] * power[2]
                out = &by_piece[piece[i], 0]
                for k in range(7):
                    out[k] += h * power[k]
                for k in range(4):
                    out[7 + k] += g * power[k]
                if not d:
                    continue

                second = g if curvature == NEWTON else 0
                slope = c[1] + x * (2 * c[2] + 3 * x * c[3])
                factor = h * slope * slope - second * (2 * c[2] + 6 * x * c[3])
                row, z, out = &X[start + i, 0], &centred[i, 0], &scaled[i, 0]
                for j in range(d):
                    z[j] = row[j] - centre[j]
                for j in range(d):
                    out[j] = factor * z[j]
                out[d] = g * slope
                for k in range(4):
                    factor = h * slope * power[k] - (second * k * power[k - 1] if k else 0)
                    out = &cross[piece[i], k, 0]
                    for j in range(d):
                        out[j] += factor * z[j]
            if d:
                # In BLAS's column order: outer' += scaled' centred.
                dgemm(
                    "N", "T", &width, &d, &count, &one, &scaled[0, 0], &width,
                    &centred[0, 0], &d, &one, &outer[0, 0], &width
                )
            if block % BLOCKS_BETWEEN_SIGNALS == BLOCKS_BETWEEN_SIGNALS - 1:
                with gil:
                    PyErr_CheckSignals()
    return (total, squares, information), curve_sums, cross_sums, index_sums
