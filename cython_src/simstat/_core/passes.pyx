# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""Passes over the rows for a piecewise cubic curve of an index.

A curve is given by increasing ``breaks`` and one more piece than breaks: piece k holds where
exactly k breaks are at or below the index, and is a cubic in the distance from break
max(k - 1, 0).
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dgemm

include "vectors.pxi"
include "losses.pxi"

# Rows per block: its two work arrays stay in cache up to a few hundred columns.
cdef enum:
    BLOCK = 128
    # Up to this many breaks, comparing with them all in vectors beats bisection.
    FEW_BREAKS = 32
    BLOCKS_BETWEEN_SIGNALS = 64

cdef enum Curvature:
    GAUSS_NEWTON = 0
    NEWTON = 1
    SQUARED_SCORES = 2


cdef inline const double* from_row(const double[::1] values, Py_ssize_t row) noexcept nogil:
    if values is None:
        return NULL
    return &values[row]


cdef kernel locate(
    const double* breaks, int span, const double* index, int count, int* piece, double* offset
) noexcept nogil:
    # A whole block moves in step, which leaves no branch to mispredict.
    cdef int i, k, half
    cdef long long passed[BLOCK]
    for i in range(count):
        passed[i] = 0
    if span <= FEW_BREAKS:
        for k in range(span):
            for i in range(count):
                passed[i] += breaks[k] <= index[i]
    else:
        while span > 1:
            half = span // 2
            for i in range(count):
                passed[i] += half * (breaks[passed[i] + half] <= index[i])
            span -= half
        for i in range(count):
            passed[i] += breaks[passed[i]] <= index[i]
    for i in range(count):
        piece[i] = <int>passed[i]
        offset[i] = index[i] - breaks[passed[i] - (passed[i] > 0)]


cdef inline double centred_dot(
    const double* row, const double* centre, const double* coef, int d
) noexcept nogil:
    cdef double even = 0, odd = 0
    cdef int j
    for j in range(0, d - 1, 2):
        even += (row[j] - centre[j]) * coef[j]
        odd += (row[j + 1] - centre[j + 1]) * coef[j + 1]
    return even + odd + ((row[d - 1] - centre[d - 1]) * coef[d - 1] if d % 2 else 0)


cdef int require(bint matching) except -1:
    # The loops below check no bounds, and a damaged saved fit could bring any shapes.
    if not matching:
        raise ValueError("the arrays' shapes do not match")
    return 0


def project(const double[:, ::1] X, const double[::1] centre, const double[::1] coef):
    """``(X - centre) @ coef`` without the temporary."""
    cdef Py_ssize_t i
    require(0 < X.shape[1] == centre.shape[0] == coef.shape[0])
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
    require(1 < pieces.shape[0] == breaks.shape[0] + 1 and pieces.shape[1] == 4)
    result = np.empty((n, width))
    cdef double[:, ::1] out = result
    with nogil:
        for block in range((n + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            count = min(n - start, <Py_ssize_t>BLOCK)
            locate(&breaks[0], breaks.shape[0], &index[start], count, piece, offset)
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
    require(y.shape[0] == eta.shape[0])
    result = np.empty((3, y.shape[0]))
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(y.shape[0]):
            loss = row_loss(family, cutoff, y[i], eta[i])
            out[0, i], out[1, i], out[2, i] = loss.value, loss.score, loss.exact
    return result


def offset_moments(const double[::1] breaks, const double[::1] index, const double[::1] weights):
    """Per piece and k < 4, the weighted sum of the k-th power of the offset within the piece."""
    cdef Py_ssize_t n = index.shape[0], block, start
    cdef int i, k, count
    cdef int piece[BLOCK]
    cdef double offset[BLOCK]
    cdef double term
    require(breaks.shape[0] > 0 and weights.shape[0] == n)
    result = np.zeros((breaks.shape[0] + 1, 4))
    cdef double[:, ::1] out = result
    with nogil:
        for block in range((n + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            count = min(n - start, <Py_ssize_t>BLOCK)
            locate(&breaks[0], breaks.shape[0], &index[start], count, piece, offset)
            for i in range(count):
                term = weights[start + i]
                for k in range(4):
                    out[piece[i], k] += term
                    term *= offset[i]
    return result


def add_by_level(
    const Py_ssize_t[:, ::1] levels,
    const double[::1] weights,
    const double[:, ::1] values,
    double[:, ::1] totals,
):
    """Add each row of ``values``, times its weight, to ``totals`` at each of the row's levels."""
    cdef Py_ssize_t i, way, j, level
    cdef bint inside = True
    require(levels.shape[0] == weights.shape[0] == values.shape[0])
    require(values.shape[1] == totals.shape[1])
    with nogil:
        for i in range(levels.shape[0]):
            for way in range(levels.shape[1]):
                level = levels[i, way]
                if 0 <= level < totals.shape[0]:
                    for j in range(values.shape[1]):
                        totals[level, j] += weights[i] * values[i, j]
                else:
                    inside = False
    require(inside)


cdef struct Block:
    # One block of rows, as it passes from the curve's sums to the index's.
    int count
    int piece[BLOCK]
    double index[BLOCK]
    double offset[BLOCK]
    double score[BLOCK]
    double curvature[BLOCK]

cdef struct Totals:
    double loss
    double squares
    double information


cdef kernel add_curve_sums(
    Block* block,
    const double* y,
    const double* weights,
    const double* counts,
    const double* added,
    const double* pieces,
    int family,
    double cutoff,
    const double* given,
    int curvature,
    double* by_piece,
    Totals* totals,
) noexcept nogil:
    cdef int i
    cdef double x, working, weight, sample_weight, g, h
    cdef double loss_sum = 0, squares = 0, information = 0
    cdef double power[4 * BLOCK]
    cdef const double* c
    cdef double* out
    cdef RowLoss loss
    for i in range(block.count):
        x, c = block.offset[i], pieces + 4 * block.piece[i]
        if given:
            loss = RowLoss(given[3 * i], given[3 * i + 1], given[3 * i + 2], given[3 * i + 2])
        else:
            working = c[0] + x * (c[1] + x * (c[2] + x * c[3])) + (added[i] if added else 0)
            loss = row_loss(family, cutoff, y[i], working)
        weight = weights[i] if weights else 1
        sample_weight = weight * counts[i] if counts else weight
        g = sample_weight * loss.score
        loss_sum += sample_weight * loss.value
        squares += g * weight * loss.score
        information += sample_weight * loss.exact
        if curvature == SQUARED_SCORES:
            h = g * weight * loss.score
        else:
            h = sample_weight * (loss.exact if curvature == NEWTON else loss.safe)
        block.score[i], block.curvature[i] = g, h
        out = power + 4 * i
        out[0], out[1], out[2], out[3] = 1, x, x * x, x * x * x
    for i in range(block.count):
        x, out = block.offset[i], by_piece + 12 * block.piece[i]
        g, h = block.score[i], block.curvature[i]
        add(out, h, power + 4 * i, 4)
        add(out + 4, h * (x * x) * (x * x), power + 4 * i, 4)
        add(out + 8, g, power + 4 * i, 4)
    totals.loss += loss_sum
    totals.squares += squares
    totals.information += information


cdef kernel centre_rows(
    Block* block, const double* X, const double* centre, const double* coef, int d, double* out
) noexcept nogil:
    # Rows of ``out`` are padded with zeros to whole vectors, so later loops have no remainder.
    cdef int i, j, width = padded(d + 1), whole = d // LANES
    for i in range(block.count):
        for j in range(whole):
            (<lanes*>(out + i * width))[j] = (<lanes*>(X + i * d))[j] - (<lanes*>centre)[j]
        for j in range(whole * LANES, d):
            out[i * width + j] = X[i * d + j] - centre[j]
    for i in range(block.count):
        block.index[i] = dot(out + i * width, coef, width)


cdef kernel add_index_sums(
    Block* block,
    const double* pieces,
    bint exact,
    int d,
    double* centred,
    double* scaled,
    double* cross,
    double* outer,
) noexcept nogil:
    cdef int i, j, width = padded(d + 1), vectors = width // LANES
    cdef double x, second, slope, mixed, own, one = 1
    cdef const double* c
    cdef lanes z
    cdef lanes* out
    for i in range(block.count):
        x, c = block.offset[i], pieces + 4 * block.piece[i]
        second = block.score[i] if exact else 0
        slope = c[1] + x * (2 * c[2] + 3 * x * c[3])
        mixed = block.curvature[i] * slope
        own = mixed * slope - second * (2 * c[2] + 6 * x * c[3])
        out = <lanes*>cross + 4 * vectors * block.piece[i]
        for j in range(vectors):
            z = (<lanes*>centred)[i * vectors + j]
            (<lanes*>scaled)[i * vectors + j] = own * z
            out[j] += mixed * z
            out[vectors + j] += (mixed * x - second) * z
            out[2 * vectors + j] += x * (mixed * x - 2 * second) * z
            out[3 * vectors + j] += x * x * (mixed * x - 3 * second) * z
        scaled[i * width + d] = block.score[i] * slope
    # In BLAS's column order: outer' += scaled' centred.
    dgemm(
        "N", "T", &width, &d, &block.count, &one, scaled, &width, centred, &width, &one, outer,
        &width,
    )


def accumulate(
    const double[:, ::1] X,
    const double[::1] centre,
    const double[::1] coef,
    const double[::1] index,
    const double[::1] y,
    const double[::1] weights,
    const double[::1] counts,
    const double[::1] added,
    const double[::1] breaks,
    const double[:, ::1] pieces,
    int family,
    double cutoff,
    const double[::1] given,
    int curvature,
    double[:, ::1] by_row,
):
    """Every sum that a Newton step on the curve, and on ``coef`` if ``X`` is given, needs.

    With ``X`` the index is ``(X - centre) @ coef``; without, it is ``index``. Writing g and h
    for a row's weighted score and curvature, s for the curve, x for the offset within the
    piece and z for the centred row, the results are

    - the loss, the sum of squared scores, and the sum of exact second derivatives;
    - per piece, the sums of h x^k for k < 8 followed by those of g x^k for k < 4;
    - per piece and k < 4, the sum of z (h s' x^k - g k x^(k-1));
    - the sum of z z' (h s'^2 - g s''), with the sum of z g s' as a last column.

    The terms in g of the last two are left out unless ``curvature`` is NEWTON. A family with no
    compiled loss has ``given`` hold each row's loss, score and second derivative in turn.
    ``added`` is added to the curve's values. ``by_row``, if given, receives g and h as its rows.
    """
    cdef Py_ssize_t n = y.shape[0], number, start
    cdef int d = 0 if X is None else X.shape[1], width = padded(d + 1)
    require(1 < pieces.shape[0] == breaks.shape[0] + 1 and pieces.shape[1] == 4)
    require(X.shape[0] == n and centre.shape[0] == coef.shape[0] == d if d else len(index) == n)
    require((weights is None or len(weights) == n) and (counts is None or len(counts) == n))
    require((given is None or len(given) == 3 * n) and (added is None or len(added) == n))
    require(by_row is None or (by_row.shape[0] == 2 and by_row.shape[1] == n))
    curve_sums = np.zeros((pieces.shape[0], 12))
    cross_sums, index_sums = np.zeros((4 * pieces.shape[0], width)), np.zeros((d, width))
    cdef double[:, ::1] by_piece = curve_sums, cross = cross_sums, outer = index_sums
    cdef double[:, ::1] work = np.zeros((3, BLOCK * width if d else 1))
    if d:
        work[2, :d] = coef
    cdef const double* position
    cdef Block block
    cdef Totals totals = Totals(0, 0, 0)
    with nogil:
        for number in range((n + BLOCK - 1) // BLOCK):
            start = number * BLOCK
            block.count = min(n - start, <Py_ssize_t>BLOCK)
            if d:
                centre_rows(&block, &X[start, 0], &centre[0], &work[2, 0], d, &work[0, 0])
                position = block.index
            else:
                position = &index[start]
            locate(&breaks[0], breaks.shape[0], position, block.count, block.piece, block.offset)
            add_curve_sums(
                &block, &y[start], from_row(weights, start), from_row(counts, start),
                from_row(added, start), &pieces[0, 0], family, cutoff, from_row(given, 3 * start),
                curvature, &by_piece[0, 0], &totals,
            )
            if by_row is not None:
                memcpy(&by_row[0, start], block.score, block.count * sizeof(double))
                memcpy(&by_row[1, start], block.curvature, block.count * sizeof(double))
            if d:
                add_index_sums(
                    &block, &pieces[0, 0], curvature == NEWTON, d, &work[0, 0], &work[1, 0],
                    &cross[0, 0], &outer[0, 0],
                )
            if number % BLOCKS_BETWEEN_SIGNALS == BLOCKS_BETWEEN_SIGNALS - 1:
                with gil:
                    PyErr_CheckSignals()
    return (
        (totals.loss, totals.squares, totals.information),
        curve_sums,
        cross_sums[:, :d],
        index_sums[:, :d + 1],
    )
