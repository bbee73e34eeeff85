# Dense vector arithmetic. Every length is a multiple of LANES: arrays are padded with zeros.

cdef extern from "lanes.h" nogil:
    ctypedef double lanes
    # The return type of a function compiled once per instruction set and chosen at run time.
    ctypedef void kernel "SIMSTAT_KERNEL"
    enum: LANES
    double lane_sum(lanes)
    lanes lane_zero()


cdef inline Py_ssize_t padded(Py_ssize_t length) noexcept nogil:
    return (length + LANES - 1) // LANES * LANES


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
    for k in range(length // LANES):
        (<lanes*>y)[k] += scale * ((<const lanes*>plus)[k] - (<const lanes*>minus)[k])


cdef inline void rotate(
    double* x, double* y, double cosine, double sine, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t k
    cdef lanes a, b
    for k in range(length // LANES):
        a, b = (<lanes*>x)[k], (<lanes*>y)[k]
        (<lanes*>x)[k] = cosine * a + sine * b
        (<lanes*>y)[k] = cosine * b - sine * a


cdef inline void clear(double* x, Py_ssize_t length) noexcept nogil:
    memset(x, 0, length * sizeof(double))
