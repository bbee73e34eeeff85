# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""The spread of each of a matrix's columns."""

import numpy as np


cdef extern from "lanes.h" nogil:
    # The return type of a function compiled once per instruction set and chosen at run time.
    ctypedef void kernel "SIMSTAT_KERNEL"


def column_moments(const double[:, :] X, const double[::1] weights):
    """The weighted means and variances, and each column's largest weighted squared deviation."""
    if not X.shape[0] or (weights is not None and weights.shape[0] != X.shape[0]):
        raise ValueError("the arrays' shapes do not match")
    cdef double[:, ::1] found = np.zeros((3, X.shape[1]))
    cdef const double* own = NULL
    if weights is not None:
        own = &weights[0]
    with nogil:
        sum_columns(X, own, &found[0, 0], &found[1, 0], &found[2, 0])
    return found.base


cdef kernel sum_columns(
    const double[:, :] X, const double* weights, double* mean, double* variance, double* largest
) noexcept nogil:
    cdef Py_ssize_t i, j, n = X.shape[0], d = X.shape[1], step = X.strides[1] // <int>sizeof(double)
    cdef double weight, square, total = 0
    cdef const double* row
    # Summing about a value from the data keeps a column's digits when it sits far from zero.
    cdef const double* first = &X[0, 0]
    for i in range(n):
        row, weight = &X[i, 0], weights[i] if weights else 1
        total += weight
        for j in range(d):
            mean[j] += weight * (row[j * step] - first[j * step])
    for j in range(d):
        mean[j] = first[j * step] + mean[j] / total
    for i in range(n):
        row, weight = &X[i, 0], weights[i] if weights else 1
        for j in range(d):
            square = weight * (row[j * step] - mean[j]) ** 2
            variance[j] += square
            largest[j] = max(largest[j], square)
    for j in range(d):
        variance[j] /= total
