# The arithmetic on one block of rows, for a piecewise cubic curve of their index.

cdef enum:
    # Up to this many breaks, comparing with them all in vectors beats bisection.
    FEW_BREAKS = 48
    # So many rows' counts of the breaks that they have passed stay in registers.
    TOGETHER = 32
    # A symmetric product is taken in four panels, which skip most of one triangle, of at least
    # this many columns.
    PANEL = 16

cdef struct Block:
    # Loops may run to the end of these arrays, so what lies beyond ``count`` is finite.
    int count
    int piece[BLOCK]
    double index[BLOCK]
    double offset[BLOCK]
    # The curve, and its first two derivatives.
    double value[BLOCK]
    double slope[BLOCK]
    double bend[BLOCK]


cdef kernel locate(const double* breaks, int span, Block* block) noexcept nogil:
    # A whole block moves in step, which leaves no branch to mispredict.
    cdef Py_ssize_t i, k, half, group, first, count = block.count
    cdef long long passed[BLOCK]
    cdef long long few[TOGETHER]
    if span <= FEW_BREAKS:
        for group in range((count + TOGETHER - 1) // TOGETHER):
            first = group * TOGETHER
            for i in range(TOGETHER):
                few[i] = 0
            for k in range(span):
                for i in range(TOGETHER):
                    few[i] += breaks[k] <= block.index[first + i]
            for i in range(TOGETHER):
                passed[first + i] = few[i]
    else:
        memset(passed, 0, sizeof(passed))
        while span > 1:
            half = span // 2
            for i in range(count):
                passed[i] += half * (breaks[passed[i] + half] <= block.index[i])
            span -= half
        for i in range(count):
            passed[i] += breaks[passed[i]] <= block.index[i]
    for i in range(count):
        block.piece[i] = <int>passed[i]
        block.offset[i] = block.index[i] - breaks[passed[i] - (passed[i] > 0)]


cdef kernel follow(const double* pieces, bint derivatives, Block* block) noexcept nogil:
    cdef Py_ssize_t i
    cdef double x, cubic, square, line
    cdef const double* c
    for i in range(block.count):
        x, c = block.offset[i], pieces + 4 * block.piece[i]
        cubic = x * c[3]
        square = c[2] + cubic
        line = c[1] + x * square
        block.value[i] = c[0] + x * line
        if derivatives:
            block.slope[i] = line + x * (square + cubic)
            block.bend[i] = 2 * square + 4 * cubic


cdef kernel write_curves(
    const Block* block, const double* table, int width, bint slope, double* out, Py_ssize_t stride
) noexcept nogil:
    """The values or slopes of the curves ``table[:, :, k]``, in a row of ``out`` for each row."""
    cdef Py_ssize_t i, k, at
    cdef double x
    cdef const double* c
    for i in range(block.count):
        x, c = block.offset[i], table + 4 * width * block.piece[i]
        if slope:
            for k in range(width):
                out[k] = c[width + k] + x * (2 * c[2 * width + k] + 3 * x * c[3 * width + k])
        elif width < LANES:
            for k in range(width):
                out[k] = c[k] + x * (c[width + k] + x * (c[2 * width + k] + x * c[3 * width + k]))
        else:
            for k in range((width + LANES - 1) // LANES):
                # The last vector overlaps the one before it.
                at = min(k * LANES, width - LANES)
                vector(out + at)[0] = vector(c + at)[0] + x * (
                    vector(c + width + at)[0]
                    + x * (vector(c + 2 * width + at)[0] + x * vector(c + 3 * width + at)[0])
                )
        out += stride


cdef inline void centre_in_vectors(
    const double* X, const double* centre, const double* coef, int d, int leading, int count,
    double* index, double* out, Py_ssize_t stride,
) noexcept nogil:
    # After the ``leading`` vectors comes one that ends the row, and may overlap them.
    cdef Py_ssize_t i, j, last = d - LANES
    cdef double[4] once
    cdef lanes z, total
    for j in range(LANES):
        once[j] = coef[last + j] if last + j >= leading * LANES else 0
    for i in range(count):
        z = vector(X + i * d + last)[0] - vector(centre + last)[0]
        total = z * vector(once)[0]
        if out:
            vector(out + i * stride + last)[0] = z
        for j in range(leading):
            z = vector(X + i * d)[j] - vector(centre)[j]
            total += z * vector(coef)[j]
            if out:
                vector(out + i * stride)[j] = z
        index[i] = lane_sum(total)


cdef kernel centre_rows(
    const double* X, const double* centre, const double* coef, int d, int count, double* index,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    """Give the rows' index and, unless ``out`` is NULL, the centred rows."""
    cdef Py_ssize_t i, j
    cdef int leading = (d - 1) // LANES
    # A short loop of known length is unrolled.
    if leading == 1:
        centre_in_vectors(X, centre, coef, d, 1, count, index, out, stride)
    elif leading == 2:
        centre_in_vectors(X, centre, coef, d, 2, count, index, out, stride)
    elif d >= LANES:
        centre_in_vectors(X, centre, coef, d, leading, count, index, out, stride)
    else:
        clear(index, count)
        for j in range(d):
            for i in range(count):
                index[i] += (X[i * d + j] - centre[j]) * coef[j]
                if out:
                    out[i * stride + j] = X[i * d + j] - centre[j]


cdef kernel add_moments(
    const Block* block, const double* h, const double* g, double* of_h, double* of_g
) noexcept nogil:
    """By piece, add up h x^k for k < 8 and g x^k for k < 4. ``h`` may be NULL."""
    cdef Py_ssize_t i, j, piece
    cdef double x
    # (1, x, x², x³) is (first + x second) (third + x² fourth).
    cdef double[16] factors = [1, 0, 1, 0, 0, 1, 0, 1, 1, 1, 0, 0, 0, 0, 1, 1]
    cdef lanes p
    for i in range(block.count):
        x, piece = block.offset[i], block.piece[i]
        for j in range(4 // LANES):
            p = vector(factors)[j] + x * vector(factors + 4)[j]
            p *= vector(factors + 8)[j] + (x * x) * vector(factors + 12)[j]
            vector(of_g + 4 * piece)[j] += g[i] * p
            if h:
                p *= h[i]
                vector(of_h + 8 * piece)[j] += p
                vector(of_h + 8 * piece + 4)[j] += p * ((x * x) * (x * x))


cdef kernel add_rows(
    const Block* block, const double* g, const double* rows, Py_ssize_t width, double* total
) noexcept nogil:
    """Add up the rows, each times g and the curve's slope."""
    cdef Py_ssize_t i, j, k, whole = block.count // 4 * 4
    cdef double factors[BLOCK]
    # Four sums at once hide the time that each addition takes.
    cdef lanes sums[4]
    for i in range(block.count):
        factors[i] = g[i] * block.slope[i]
    for j in range(width // LANES):
        for k in range(4):
            sums[k] = lane_zero()
        for i in range(whole // 4):
            for k in range(4):
                sums[k] += factors[4 * i + k] * vector(rows + (4 * i + k) * width)[j]
        for i in range(whole, block.count):
            sums[0] += factors[i] * vector(rows + i * width)[j]
        vector(total)[j] += (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void cross_in_vectors(
    const Block* block, const double* factors, int vectors, const double* centred, double* scaled,
    Py_ssize_t stride, double* cross,
) noexcept nogil:
    cdef Py_ssize_t i, j, k
    cdef double own[5]
    cdef lanes z
    cdef lanes* out
    for i in range(block.count):
        for k in range(5):
            own[k] = factors[k * BLOCK + i]
        out = vector(cross) + 4 * vectors * block.piece[i]
        for j in range(vectors):
            z = vector(centred + i * stride)[j]
            vector(scaled + i * stride)[j] = own[4] * z
            for k in range(4):
                out[k * vectors + j] += own[k] * z


cdef kernel add_cross(
    const Block* block, const double* h, const double* g, int d, const double* centred,
    double* scaled, Py_ssize_t stride, double* cross,
) noexcept nogil:
    """Writing s for the curve and z for a centred row, add up z (h s' x^k - g k x^(k-1)) by piece.

    ``scaled`` receives z (h s'^2 - g s'').
    """
    cdef Py_ssize_t i
    cdef int vectors = padded(d) // LANES
    cdef double x, mixed
    cdef double factors[5 * BLOCK]
    for i in range(block.count):
        x, mixed = block.offset[i], h[i] * block.slope[i]
        factors[i] = mixed
        factors[BLOCK + i] = mixed * x - g[i]
        factors[2 * BLOCK + i] = x * (mixed * x - 2 * g[i])
        factors[3 * BLOCK + i] = x * x * (mixed * x - 3 * g[i])
        factors[4 * BLOCK + i] = mixed * block.slope[i] - g[i] * block.bend[i]
    if vectors == 1:
        cross_in_vectors(block, factors, 1, centred, scaled, stride, cross)
    elif vectors == 2:
        cross_in_vectors(block, factors, 2, centred, scaled, stride, cross)
    elif vectors == 3:
        cross_in_vectors(block, factors, 3, centred, scaled, stride, cross)
    else:
        cross_in_vectors(block, factors, vectors, centred, scaled, stride, cross)


cdef inline int panel_of(int d) noexcept nogil:
    return max(<int>PANEL, (d + 31) // 32 * 8)


cdef inline void add_upper(Matrix left, Matrix right, double* out, int stride) noexcept nogil:
    """Add ``left.T @ right`` to ``out``, at least on and above the diagonal."""
    cdef int d = left.columns, panel = panel_of(d), first = 0
    while first < d:
        multiply(
            transpose(matrix(left.first + first, left.rows, min(panel, d - first), left.stride)),
            matrix(right.first + first, right.rows, d - first, right.stride),
            out + <Py_ssize_t>first * (stride + 1), stride, 1,
        )
        first += panel


cdef inline void times_upper(Matrix left, const double* upper, double* out) noexcept nogil:
    """``left`` times an upper triangular matrix. All three have the same stride."""
    cdef int d = left.columns, stride = left.stride, panel = panel_of(d), first = 0, last
    while first < d:
        last = min(first + panel, d)
        multiply(
            matrix(left.first, left.rows, last, stride),
            matrix(upper + first, last, last - first, stride), out + first, stride,
        )
        first = last


cdef kernel quadratic_forms(
    const Block* block, int d, const double* centred, const double* turned, Py_ssize_t stride,
    const double* cross, const double* by_piece, double* out,
) noexcept nogil:
    """s' z · (s' turned + the piece's cubics in ``cross``) + its sextic in ``by_piece``."""
    cdef Py_ssize_t i, j, vectors = padded(d) // LANES
    cdef double x, slope, sextic
    cdef lanes total
    cdef const lanes* c
    for i in range(block.count):
        x, slope, total, sextic = block.offset[i], block.slope[i], lane_zero(), 0
        c = vector(cross) + 4 * vectors * block.piece[i]
        for j in range(vectors):
            total += vector(centred + i * stride)[j] * (
                slope * vector(turned + i * stride)[j] + c[j]
                + x * (c[vectors + j] + x * (c[2 * vectors + j] + x * c[3 * vectors + j]))
            )
        for j in range(6, -1, -1):
            sextic = sextic * x + by_piece[8 * block.piece[i] + j]
        out[i] = slope * lane_sum(total) + sextic


cdef kernel add_to(double* values, const double* more, int count) noexcept nogil:
    cdef int i
    for i in range(count):
        values[i] += more[i]


cdef kernel scale_rows(double* rows, int count, int width, const double* factors) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(count):
        for j in range(width // LANES):
            vector(rows + i * width)[j] *= factors[i]
