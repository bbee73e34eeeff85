# Allocation. Arrays of numbers come from NumPy; arrays of structs from here.

from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree as free


cdef void* allocate(size_t count, size_t size) except NULL:
    cdef void* memory = PyMem_RawCalloc(count, size)
    if memory == NULL:
        raise MemoryError()
    return memory


cdef inline Py_ssize_t line_padded(Py_ssize_t length) noexcept nogil:
    """The width to store a matrix's rows at: long ones take whole cache lines."""
    return padded(length) if length < LONG else (length + 7) // 8 * 8


cdef scatter(Py_ssize_t count):
    """Numbers spread over [0, 1) in no pattern, the same ones every time."""
    return np.sin(np.arange(1, count + 1)) * 1e4 % 1


cdef aligned_zeros(Py_ssize_t rows, Py_ssize_t columns):
    """A matrix that starts on a cache line, so that no vector load straddles two."""
    cdef double[::1] flat = np.zeros(rows * columns + 8)
    cdef Py_ssize_t skip = -<size_t>&flat[0] % 64 // sizeof(double)
    return flat.base[skip:skip + rows * columns].reshape(rows, columns)
