# Tables hold a variable in each row and an observation in each column, in single or double
# precision. Most hold only a strip of the observations.

import numpy as np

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
    # Of each variable. A strip then stays in the second-level cache up to some hundreds of them.
    STRIP_BYTES = 28 * LINE
    # Triangles are multiplied this many variables at a time.
    NARROW = 8
    # The most multiplications in one call for linear combinations, as `Tiles` explains, unless that
    # leaves it fewer combinations than this.
    COMBINING = 1000000
    FEWEST_COMBINED = 32


ctypedef struct Tiles:
    # Products are taken for a `panel` of variables or, near the diagonal, for a `narrow` one. One
    # call gives at most `size` of them. With AVX-512, OpenBLAS multiplies a small tile where it
    # lies. Otherwise it copies every tile, which only a large one repays.
    Py_ssize_t panel, narrow, size
    # Room for a panel with its weights, and then for a tile.
    void* room


SMALL_TILES, LARGE_TILES = (32, 8, 1152), (96, 24, 49152)
# NumPy has had two names for AVX-512.
TILES = SMALL_TILES if {"X86_V4", "AVX512_SKX"}.intersection(
    np.show_config("dicts").get("SIMD Extensions", {}).get("found", ())
) else LARGE_TILES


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


cdef inline Columns some_of(
    const double[:, :] matrix, const Py_ssize_t[::1] positions, const double[::1] centre,
    const double[::1] factor,
) noexcept nogil:
    cdef Columns some = columns_of(matrix)
    some.count, some.positions = positions.shape[0], &positions[0]
    some.centre, some.factor = &centre[0], &factor[0]
    return some


cdef void* allocate(list held, Py_ssize_t width) except NULL:
    """A strip of `width` variables, each starting on a cache line. It lasts as long as `held`."""
    cdef unsigned char[::1] room = np.empty(width * STRIP_BYTES + LINE, np.uint8)
    held.append(room.base)
    return <void*>((<size_t>&room[0] + LINE - 1) // LINE * LINE)


cdef Tiles tiles_for(list held) except *:
    panel, narrow, size = TILES
    return Tiles(panel, narrow, size, allocate(held, panel + size * 8 // STRIP_BYTES + 1))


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
    const floating* table, Py_ssize_t width, Py_ssize_t n, const floating* weights,
    Py_ssize_t shared, const Py_ssize_t* starts, double* sums, Tiles tiles,
) noexcept nogil:
    """Add weighted products of a strip's rows to the square matrix `sums`.

    Row i is multiplied by the rows up to it that are among the first `shared`, or from `starts[i]`
    on. Those starts do not decrease. Other entries of `sums` may change too, and mean nothing.
    """
    cdef floating* panel = <floating*>tiles.room
    cdef const floating* part
    cdef Py_ssize_t top = 0, bottom, row, end, common, strip = STRIP_BYTES // sizeof(floating)
    while top < width:
        bottom = min(top + tiles.panel, width)
        for row in range(top, bottom):
            multiply(table + row * strip, weights, panel + (row - top) * strip, n)
        common, row = top if starts[bottom - 1] <= shared else min(top, shared), top
        add_block(table, panel, n, top, bottom, 0, common, sums, width, tiles)
        while row < bottom:
            part, end = panel + (row - top) * strip, min(row + tiles.narrow, bottom)
            if starts[row] <= shared:
                add_block(table, part, n, row, end, common, end, sums, width, tiles)
            else:
                add_block(table, part, n, row, end, common, shared, sums, width, tiles)
                add_block(table, part, n, row, end, starts[row], end, sums, width, tiles)
            row = end
        top = bottom


cdef inline void add_block(
    const floating* table, const floating* weighted, Py_ssize_t n, Py_ssize_t top,
    Py_ssize_t bottom, Py_ssize_t first, Py_ssize_t end, double* sums, Py_ssize_t width,
    Tiles tiles,
) noexcept nogil:
    """Add to ``sums[top:bottom, first:end]``, given the rows from `top` on with their weights."""
    cdef floating* tile = <floating*>(<char*>tiles.room + tiles.panel * STRIP_BYTES)
    cdef Py_ssize_t i, j, count, rows = bottom - top, strip = STRIP_BYTES // sizeof(floating)
    while first < end:
        count = min(end - first, tiles.size // rows)
        gemm(
            "T", count, rows, n, <floating>1, table + first * strip, strip, weighted, strip,
            <floating>0, tile, count,
        )
        for i in range(rows):
            for j in range(count):
                sums[(top + i) * width + first + j] += tile[i * count + j]
        first += count


cdef inline void add_combinations(
    floating* out, Py_ssize_t width, floating scale, const floating* coef, const floating* table,
    Py_ssize_t size, Py_ssize_t n,
) noexcept nogil:
    """``out += scale * coef @ table``, for strips of `width` and of `size` variables."""
    cdef Py_ssize_t top = 0, strip = STRIP_BYTES // sizeof(floating)
    cdef Py_ssize_t rows = COMBINING // (strip * max(size, 1)) // NARROW * NARROW
    if rows < FEWEST_COMBINED:
        rows = width
    while size and top < width:
        gemm(
            "N", n, min(width - top, rows), size, scale, table, strip, coef + top * size, size,
            <floating>1, out + top * strip, strip,
        )
        top += rows
