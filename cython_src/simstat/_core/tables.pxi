# Tables hold a variable in each row and an observation in each column, in single or double
# precision. Rows are `stride` apart, and are fastest when each starts on a cache line.

from cython cimport floating
from scipy.linalg.cython_blas cimport dgemm, sgemm


cdef extern from "lanes.h" nogil:
    # The return type of a function compiled once per instruction set and chosen at run time.
    ctypedef void kernel "SIMSTAT_KERNEL"
    void prefetch(const void*)

cdef enum:
    LINE = 64  # bytes in a cache line
    # Rows of a matrix that are transposed at once, which fill whole cache lines of the table.
    TRANSPOSED = 16
    # Products are taken for a panel of this many variables and observations, which stays in the
    # first-level cache, with up to this many others. BLAS multiplies such tiles where they lie, and
    # would spend as long again on copying larger ones.
    PANEL = 8
    PANEL_LENGTH = 480
    PARTNERS = 144
    # The same for the variables from which a linear combination is subtracted.
    COMBINED = 24


ctypedef struct Columns:
    # Some columns of a matrix. Without `positions` they are all of them, as they stand.
    const char* matrix
    Py_ssize_t count
    Py_ssize_t row_bytes, column_bytes
    const Py_ssize_t* positions
    const double* centre
    const double* factor
    # Bounds on the standardised values, or NULL.
    const double* low
    const double* high


cdef inline Columns columns_of(const double[:, :] matrix) noexcept nogil:
    return Columns(
        <const char*>&matrix[0, 0], matrix.shape[1], matrix.strides[0], matrix.strides[1],
        NULL, NULL, NULL, NULL, NULL,
    )


cdef kernel transpose(
    Columns given, Py_ssize_t start, Py_ssize_t n, floating* table, Py_ssize_t stride,
    double* excess,
) noexcept nogil:
    """Fill a table with n rows from `start` on. `excess` rises to how far they pass the bounds."""
    cdef Py_ssize_t at = 0
    while at + TRANSPOSED <= n:  # a constant length lets the compiler use whole vectors
        transpose_rows(given, start, at, TRANSPOSED, table, stride, excess)
        at += TRANSPOSED
    transpose_rows(given, start, at, n - at, table, stride, excess)


cdef inline void transpose_rows(
    Columns given, Py_ssize_t start, Py_ssize_t at, Py_ssize_t count, floating* table,
    Py_ssize_t stride, double* excess,
) noexcept nogil:
    cdef double values[TRANSPOSED]
    cdef double centre = 0, factor = 1, low, high
    cdef const char* column
    cdef const char* rows = given.matrix + (start + at) * given.row_bytes
    cdef Py_ssize_t i, j, position
    # The processor does not foresee reads that go down columns, so the next rows are asked for.
    cdef const char* ahead = rows + TRANSPOSED * given.row_bytes
    cdef Py_ssize_t pace = 2 * LINE if given.row_bytes > given.column_bytes else given.column_bytes
    for j in range(given.count):
        position = j
        if given.positions:
            position, centre, factor = given.positions[j], given.centre[j], given.factor[j]
        column = rows + position * given.column_bytes
        prefetch(ahead + j * pace)
        prefetch(ahead + j * pace + LINE)
        for i in range(count):
            values[i] = ((<const double*>(column + i * given.row_bytes))[0] - centre) * factor
        for i in range(count):
            table[j * stride + at + i] = <floating>values[i]
        if given.low:
            low, high = given.low[j], given.high[j]
            for i in range(count):
                excess[at + i] = max(excess[at + i], low - values[i], values[i] - high)


cdef inline void multiply(
    const floating* x, const floating* y, floating* out, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = x[i] * y[i]


cdef inline void gemm(
    char* first_form, int m, int n, int k, floating scale, const floating* a, int a_stride,
    const floating* b, int b_stride, floating kept, floating* out, int stride,
) noexcept nogil:
    """In BLAS's column order, ``out = kept * out + scale * a @ b``; the form "T" transposes a."""
    if floating is float:
        sgemm(
            first_form, "N", &m, &n, &k, &scale, <float*>a, &a_stride, <float*>b, &b_stride, &kept,
            out, &stride,
        )
    else:
        dgemm(
            first_form, "N", &m, &n, &k, &scale, <double*>a, &a_stride, <double*>b, &b_stride,
            &kept, out, &stride,
        )


cdef kernel add_lower_products(
    const floating* table, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride,
    const floating* weights, Py_ssize_t shared, const Py_ssize_t* starts, double* sums,
) noexcept nogil:
    """Add weighted products of a table's rows to the square matrix `sums`.

    Row i is multiplied by the rows up to it that are among the first `shared`, or from `starts[i]`
    on. Those starts do not decrease. Other entries of `sums` may change too, and mean nothing.
    """
    cdef floating room[PANEL * PANEL_LENGTH + LINE]
    cdef floating tile[PANEL * PARTNERS]
    cdef floating* panel = <floating*>((<size_t>&room[0] + LINE - 1) // LINE * LINE)
    cdef Py_ssize_t at = 0, top, rows, length, first, end, count, i, j
    while at < n:
        length, top = min(n - at, <Py_ssize_t>PANEL_LENGTH), 0
        while top < width:
            rows, first = min(width - top, <Py_ssize_t>PANEL), 0
            for i in range(rows):
                multiply(
                    table + (top + i) * stride + at, weights + at, panel + i * PANEL_LENGTH, length
                )
            while first < top + rows:
                if shared <= first < starts[top]:
                    first = starts[top]
                end = shared if first < shared < starts[top] else top + rows
                count = min(end - first, <Py_ssize_t>PARTNERS)
                gemm(
                    "T", count, rows, length, <floating>1, table + first * stride + at, stride,
                    panel, PANEL_LENGTH, <floating>0, &tile[0], PARTNERS,
                )
                for i in range(rows):
                    for j in range(count):
                        sums[(top + i) * width + first + j] += tile[i * PARTNERS + j]
                first += count
            top += rows
        at += length


cdef inline void add_combinations(
    floating* out, Py_ssize_t width, floating scale, const floating* coef, const floating* table,
    Py_ssize_t size, Py_ssize_t n, Py_ssize_t stride,
) noexcept nogil:
    """``out += scale * coef @ table``, for tables of `width` and of `size` rows."""
    cdef Py_ssize_t top = 0
    while size and top < width:
        gemm(
            "N", n, min(width - top, <Py_ssize_t>COMBINED), size, scale, table, stride,
            coef + top * size, size, <floating>1, out + top * stride, stride,
        )
        top += COMBINED
