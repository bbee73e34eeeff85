# Dense vector arithmetic. Every length is a multiple of LANES: arrays are padded with zeros.

from libc.string cimport memset


cdef extern from "lanes.h" nogil:
    ctypedef double lanes
    # The return type of a function compiled once per instruction set and chosen at run time.
    ctypedef void kernel "SIMSTAT_KERNEL"
    enum: LANES
    double lane_sum(lanes)
    lanes lane_zero()

cdef enum:
    # From this length a plain loop is faster: it has a start-up cost, but the compiler may give it
    # wider vectors than `lanes`.
    LONG = 32


cdef inline Py_ssize_t padded(Py_ssize_t length) noexcept nogil:
    return (length + 3) // 4 * 4


cdef inline lanes* vector(const double* first) noexcept nogil:
    return <lanes*>first


cdef inline double dot(const double* x, const double* y, Py_ssize_t length) noexcept nogil:
    cdef const lanes* a = <const lanes*>x
    cdef const lanes* b = <const lanes*>y
    cdef lanes first = lane_zero(), second = first, third = first, fourth = first
    cdef Py_ssize_t k = 0, count = length // LANES
    while k + 4 <= count:
        first += a[k] * b[k]
        second += a[k + 1] * b[k + 1]
        third += a[k + 2] * b[k + 2]
        fourth += a[k + 3] * b[k + 3]
        k += 4
    while k < count:
        first += a[k] * b[k]
        k += 1
    first += second + (third + fourth)
    return lane_sum(first)


cdef inline void add(double* y, double scale, const double* x, Py_ssize_t length) noexcept nogil:
    """y += scale * x"""
    cdef Py_ssize_t k
    for k in range(length // LANES):
        (<lanes*>y)[k] += scale * (<const lanes*>x)[k]


cdef inline void add_difference(
    double* y, double scale, const double* plus, const double* minus, Py_ssize_t length
) noexcept nogil:
    """y += scale * (plus - minus)"""
    cdef Py_ssize_t k
    if length >= LONG:
        for k in range(length):
            y[k] += scale * (plus[k] - minus[k])
        return
    for k in range(length // LANES):
        (<lanes*>y)[k] += scale * ((<const lanes*>plus)[k] - (<const lanes*>minus)[k])


cdef inline void rotate(
    double* x, double* y, double cosine, double sine, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t k
    cdef lanes a, b
    if length >= LONG:
        for k in range(length):
            x[k], y[k] = cosine * x[k] + sine * y[k], cosine * y[k] - sine * x[k]
        return
    for k in range(length // LANES):
        a, b = (<lanes*>x)[k], (<lanes*>y)[k]
        (<lanes*>x)[k] = cosine * a + sine * b
        (<lanes*>y)[k] = cosine * b - sine * a


cdef inline void clear(double* x, Py_ssize_t length) noexcept nogil:
    memset(x, 0, length * sizeof(double))


cdef inline void dot_four(
    const double* x, const double* rows, Py_ssize_t stride, Py_ssize_t length, double* out
) noexcept nogil:
    """out = rows @ x, for four adjacent rows of a matrix."""
    cdef Py_ssize_t k, row
    cdef lanes sums[4]
    for row in range(4):
        sums[row] = lane_zero()
    for k in range(length // LANES):
        for row in range(4):
            sums[row] += (<const lanes*>x)[k] * (<const lanes*>(rows + row * stride))[k]
    for row in range(4):
        out[row] = lane_sum(sums[row])


cdef inline void subtract_four(
    double* x, const double* rows, Py_ssize_t length, const double* scales
) noexcept nogil:
    """x -= scales @ rows, for four adjacent rows of a matrix."""
    cdef double a = scales[0], b = scales[1], c = scales[2], d = scales[3]
    cdef Py_ssize_t k
    for k in range(length):
        x[k] = (
            x[k] - a * rows[k] - b * rows[length + k]
            - c * rows[2 * length + k] - d * rows[3 * length + k]
        )
