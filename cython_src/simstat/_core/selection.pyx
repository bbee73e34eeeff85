# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""Forward selection of the terms that explain a predictor or the response."""

import numpy as np

from libc.math cimport fabs, sqrt

# Gains this close are tied, and the earlier term wins, so that rounding cannot decide.
cdef double TIE = 1e-5


def forward(
    const double[:, ::1] cov, const double[::1] slopes, double variance_x,
    const Py_ssize_t[::1] offered, const double[::1] floor, const double[::1] threshold,
    double least, double df_resid, Py_ssize_t limit,
):
    """Up to `limit` of the terms `offered`, their gains, and the shares of x that they explain.

    `cov` holds the covariances of the terms and, last, the response, given all the linear columns.
    `slopes` are their coefficients on the column x, of which the others leave `variance_x`. A term
    needs more variance than its `floor`, and a chi-squared statistic above its `threshold`. Its
    gain is their ratio for one row. `least` is added to a variance that is divided by.
    """
    cdef Py_ssize_t j, k, pick, step = 0, m = offered.shape[0]
    cdef Py_ssize_t[::1] columns = np.append(offered, cov.shape[0] - 1)
    # The Cholesky factor of the chosen terms grows by one row at each step.
    cdef double[:, ::1] factor = np.empty((limit, m + 1)), found = np.empty((2, limit))
    cdef double[:, ::1] work = np.empty((5, m + 1))
    cdef double* update = &work[0, 0]
    cdef double* with_x = &work[1, 0]
    cdef double* with_y = &work[2, 0]
    cdef double* variance = &work[3, 0]
    cdef double* gain = &work[4, 0]
    cdef double* row
    cdef Py_ssize_t[::1] chosen = np.empty(limit, np.intp)
    cdef double best, scale, part, left_x = variance_x
    # Conditional on the other linear columns only, the covariance gains a rank-one update.
    for j in range(m, -1, -1):
        with_x[j] = slopes[columns[j]] * variance_x
        update[j] = with_x[j] / sqrt(variance_x)
        with_y[j] = cov[columns[m], columns[j]] + update[m] * update[j]
        variance[j] = cov[columns[j], columns[j]] + update[j] ** 2
    while step < limit:
        best, pick = 0, 0
        for j in range(m):
            gain[j] = 0
            if variance[j] > floor[columns[j]]:
                gain[j] = max(
                    with_x[j] ** 2 / (fabs(left_x) + least),
                    with_y[j] ** 2 / (fabs(variance[m]) + least),
                ) / (variance[j] * threshold[columns[j]])
            best = max(best, gain[j])
        while pick < m and not gain[pick] >= best * (1 - TIE):
            pick += 1
        if pick == m or not gain[pick] * (df_resid - step) > 1:
            break
        row, scale = &factor[step, 0], 1 / sqrt(variance[pick])
        for j in range(m + 1):
            row[j] = cov[columns[pick], columns[j]] + update[pick] * update[j]
        for k in range(step):
            part = factor[k, pick]
            for j in range(m + 1):
                row[j] -= part * factor[k, j]
        part = with_x[pick] * scale
        left_x -= part**2
        chosen[step] = columns[pick]
        found[0, step], found[1, step] = gain[pick], part**2 / variance_x
        for j in range(m, -1, -1):
            row[j] *= scale
            with_x[j] -= part * row[j]
            with_y[j] -= row[m] * row[j]
            variance[j] -= row[j] ** 2
        step += 1
    return chosen.base[:step], found.base[0, :step], found.base[1, :step]
