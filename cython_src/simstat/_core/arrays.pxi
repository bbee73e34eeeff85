# NumPy's arrays as plain memory, and products of small matrices. Memoryviews would be as safe, but
# taking a dozen of them costs more than the arithmetic of a small fit's step.

cimport numpy as cnp
from scipy.linalg.cython_blas cimport dgemm

cnp.import_array()


cdef int require(bint matching) except -1:
    # The loops check no bounds, and a damaged saved fit could bring any shapes.
    if not matching:
        raise ValueError("the arrays' shapes do not match")
    return 0


cdef inline cnp.ndarray contiguous(values, int dimensions):
    return cnp.PyArray_FROMANY(
        values, cnp.NPY_DOUBLE, dimensions, dimensions, cnp.NPY_ARRAY_IN_ARRAY
    )


cdef inline double* start_of(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array)


cdef double* read(list held, values, Py_ssize_t size) except NULL:
    """The ``size`` numbers of ``values`` in C's order, which last as long as ``held``."""
    cdef cnp.ndarray array = contiguous(values, 0)
    require(cnp.PyArray_SIZE(array) == size)
    held.append(array)
    return start_of(array)


cdef inline double* optional(list held, values, Py_ssize_t size) except? NULL:
    return NULL if values is None else read(held, values, size)


cdef inline cnp.ndarray zeros(cnp.npy_intp rows, cnp.npy_intp columns=-1):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_ZEROS(1 + (columns >= 0), shape, cnp.NPY_DOUBLE, 0)


cdef inline cnp.ndarray empty(cnp.npy_intp rows, cnp.npy_intp columns=-1):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_EMPTY(1 + (columns >= 0), shape, cnp.NPY_DOUBLE, 0)


cdef double* scratch(list held, Py_ssize_t size) except NULL:
    """Zeros that begin a cache line, so that no vector in them lies across two."""
    cdef cnp.ndarray array = zeros(size + 8)
    held.append(array)
    return <double*>((<size_t>start_of(array) + 63) // 64 * 64)


cdef struct Matrix:
    # In C's order, with rows ``stride`` apart. A ``transposed`` one is stored as its transpose.
    double* first
    int rows
    int columns
    int stride
    bint transposed


cdef inline Matrix matrix(const double* first, int rows, int columns, int stride) noexcept nogil:
    return Matrix(<double*>first, rows, columns, stride, False)


cdef inline Matrix read_matrix(list held, values, int rows, int columns) except *:
    return matrix(read(held, values, <Py_ssize_t>rows * columns), rows, columns, columns)


cdef inline Matrix transpose(Matrix a) noexcept nogil:
    return Matrix(a.first, a.columns, a.rows, a.stride, not a.transposed)


cdef inline void multiply(
    Matrix a, Matrix b, double* out, int stride, double kept=0
) noexcept nogil:
    """out = a @ b + kept * out"""
    cdef double one = 1
    if a.rows and b.columns and a.columns:
        # BLAS reads by columns, so it is asked for the transposed product.
        dgemm(
            "T" if b.transposed else "N", "T" if a.transposed else "N", &b.columns, &a.rows,
            &a.columns, &one, b.first, &b.stride, a.first, &a.stride, &kept, out, &stride,
        )


cdef inline void mirror(double* square, int size, int stride) noexcept nogil:
    """Copy the upper triangle to the lower."""
    cdef Py_ssize_t i, j
    for i in range(size):
        for j in range(i):
            square[i * stride + j] = square[j * stride + i]
