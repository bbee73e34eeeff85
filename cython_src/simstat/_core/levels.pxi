# Sums by the levels of some factors. ``levels`` has a column for each factor.

cdef struct Levels:
    const Py_ssize_t* codes
    int ways


cdef Levels levels_of(list held, levels, Py_ssize_t n, Py_ssize_t size) except *:
    """For n rows, checked to lie below ``size``."""
    cdef cnp.ndarray array = cnp.PyArray_FROMANY(levels, cnp.NPY_INTP, 2, 2, cnp.NPY_ARRAY_IN_ARRAY)
    cdef Levels result = Levels(<const Py_ssize_t*>cnp.PyArray_DATA(array), array.shape[1])
    cdef Py_ssize_t signs = 0
    require(array.shape[0] == n)
    held.append(array)
    with nogil:
        join_signs(result.codes, n * result.ways, size, &signs)
    require(signs >= 0)
    return result


cdef kernel join_signs(
    const Py_ssize_t* codes, Py_ssize_t count, Py_ssize_t size, Py_ssize_t* out
) noexcept nogil:
    cdef Py_ssize_t i, signs = 0
    for i in range(count):
        signs |= codes[i] | (size - 1 - codes[i])
    out[0] = signs


cdef inline void add_any(double* y, double scale, const double* x, int length) noexcept nogil:
    """y += scale * x, for a length that need not fill whole vectors."""
    cdef int k
    add(y, scale, x, length)
    for k in range(length // LANES * LANES, length):
        y[k] += scale * x[k]


cdef kernel scatter(
    Levels levels, Py_ssize_t n, const double* weights, const double* values, int width,
    double* totals, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t i, way, level
    if values:
        for i in range(n):
            for way in range(levels.ways):
                level = levels.codes[i * levels.ways + way]
                add_any(totals + level * stride, weights[i], values + i * width, width)
    else:
        for i in range(n):
            for way in range(levels.ways):
                totals[levels.codes[i * levels.ways + way] * stride] += weights[i]


cdef kernel gather(
    Levels levels, Py_ssize_t n, double scale, const double* coef, int width, double* values
) noexcept nogil:
    cdef Py_ssize_t i, way
    if width == 1:
        for way in range(levels.ways):
            for i in range(n):
                values[i] += scale * coef[levels.codes[i * levels.ways + way]]
        return
    for i in range(n):
        for way in range(levels.ways):
            add_any(
                values + i * width, scale, coef + levels.codes[i * levels.ways + way] * width, width
            )


cdef kernel scatter_jacobian(
    const Block* block, Levels levels, const double* h, const double* centred, int width,
    const double* local, const int* firsts, double* totals, Py_ssize_t stride,
) noexcept nogil:
    """Add to each level the centred row and the four B-splines that it touches, times h."""
    cdef Py_ssize_t i, j, way
    cdef double x
    cdef double[4] values
    cdef const lanes* c
    cdef double* out
    for i in range(block.count):
        x, c = block.offset[i], vector(local + 16 * block.piece[i])
        for j in range(4 // LANES):
            vector(values)[j] = c[j] + x * (
                c[4 // LANES + j] + x * (c[8 // LANES + j] + x * c[12 // LANES + j])
            )
        for way in range(levels.ways):
            out = totals + levels.codes[i * levels.ways + way] * stride
            add(out, h[i] * block.slope[i], centred + i * width, width)
            add(out + width + firsts[block.piece[i]], h[i], values, 4)


cdef inline double* writable(cnp.ndarray array) except NULL:
    require(cnp.PyArray_ISCARRAY(array) and cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE)
    return start_of(array)


def add_by_level(levels, weights, values, cnp.ndarray totals not None, int first=0):
    """Add each row of ``values``, times its weight, to ``totals`` at each of the row's levels.

    They go to the columns from ``first`` on. Without ``values`` the weights themselves are added.
    """
    cdef list held = []
    cdef Py_ssize_t n = len(weights)
    cdef int width = 1 if values is None else values.shape[1]
    require(totals.ndim == 2 and 0 <= first <= totals.shape[1] - width)
    cdef Levels codes = levels_of(held, levels, n, totals.shape[0])
    cdef const double* weight = read(held, weights, n)
    cdef const double* rows = optional(held, values, n * width)
    cdef double* out = writable(totals) + first
    cdef Py_ssize_t stride = totals.shape[1]
    with nogil:
        scatter(codes, n, weight, rows, width, out, stride)


def add_from_levels(levels, double scale, coef, cnp.ndarray values not None):
    """To each row of ``values``, add ``scale`` times the rows of ``coef`` at its levels."""
    cdef list held = []
    cdef Py_ssize_t n = len(values), size = len(coef)
    cdef int width = values.shape[1] if values.ndim > 1 else 1
    cdef Levels codes = levels_of(held, levels, n, size)
    cdef const double* rows = read(held, coef, size * width)
    cdef double* out = writable(values)
    with nogil:
        gather(codes, n, scale, rows, width, out)
