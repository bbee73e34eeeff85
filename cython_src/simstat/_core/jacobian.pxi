# A spline of an index, and sums of its Jacobian that are taken without forming it.

cimport cython

cdef enum Curvature:
    GAUSS_NEWTON = 0
    NEWTON = 1
    SQUARED_SCORES = 2
    NO_CURVATURE = 3

cdef double[BLOCK] NOTHING


@cython.final
cdef class Spline(Index):
    """A spline of the rows' index, and its Jacobian in the index's direction and its own ``coef``.

    The index is ``(X - centre) @ whitener @ direction``, or without a centre ``X`` itself. The
    Jacobian's columns are the direction's, then ``gap`` that are left alone, then the basis's.
    """

    cdef Matrix whitener, table
    cdef double* pieces
    # Where the basis's columns begin, and how many columns there are.
    cdef int link, size

    def __init__(self, X, centre, whitener, direction, int gap, breaks, table, coef):
        self.begin(X, centre, breaks)
        cdef int d = self.d, rank = len(direction) if d else 0, size = len(coef)
        cdef int rows = 4 * (self.span + 1)
        require(size > 0 and gap >= 0 and self.span > 0)
        self.table = read_matrix(self.held, table, rows, size)
        self.pieces = scratch(self.held, rows)
        multiply(self.table, read_matrix(self.held, coef, size, 1), self.pieces, 1)
        self.link, self.size = rank + gap, rank + gap + size
        if d:
            self.whitener = read_matrix(self.held, whitener, d, rank)
            multiply(self.whitener, read_matrix(self.held, direction, rank, 1), self.coef, 1)

    def values(self, form=None):
        """Rows of the index, the spline and its two derivatives; then of J ``form`` J', if given.

        J is a row of the Jacobian, whose gap counts as zeros.
        """
        cdef cnp.ndarray result = empty(4 + (form is not None), self.n)
        cdef double* out = start_of(result)
        cdef int d = self.d, width = padded(d), pieces = self.span + 1
        cdef Py_ssize_t start = 0, n = self.n
        cdef Block* block = &self.block
        cdef double* centred = NULL
        cdef double* turned = NULL
        cdef double* own = NULL
        cdef double* cross = NULL
        cdef double* sextics = NULL
        if form is not None:
            centred = scratch(self.held, (2 * BLOCK + d + 4 * pieces) * width + 8 * pieces)
            turned, own = centred + BLOCK * width, centred + 2 * BLOCK * width
            cross, sextics = own + d * width, own + (d + 4 * pieces) * width
            self.by_piece(read(self.held, form, self.size * self.size), own, cross, sextics)
        with nogil:
            while self.load(start, centred, width):
                follow(self.pieces, True, block)
                copy(out + start, block.index, block.count)
                copy(out + n + start, block.value, block.count)
                copy(out + 2 * n + start, block.slope, block.count)
                copy(out + 3 * n + start, block.bend, block.count)
                if centred:
                    times_upper(matrix(centred, block.count, d, width), own, turned)
                    quadratic_forms(
                        block, d, centred, turned, width, cross, sextics, out + 4 * n + start
                    )
                start += BLOCK
        return result

    cdef int by_piece(
        self, const double* form, double* own, double* cross, double* sextics
    ) except -1:
        """Express a quadratic form in the centred rows and the powers of the offset."""
        cdef int d = self.d, rank = self.whitener.columns, size = self.size, width = padded(d)
        cdef int functions = self.table.columns, rows = self.table.rows, i, j, k
        cdef double* half = scratch(self.held, max(d, rows) * max(rank, functions))
        cdef const double* link = form + self.link * size
        if d:
            multiply(self.whitener, matrix(form, rank, rank, size), half, rank)
            multiply(matrix(half, d, rank, rank), transpose(self.whitener), own, width)
            # The upper triangle alone can give the same form.
            for i in range(d):
                for j in range(i):
                    own[j * width + i], own[i * width + j] = 2 * own[j * width + i], 0
            multiply(self.table, matrix(link, functions, rank, size), half, rank)
            multiply(matrix(half, rows, rank, rank), transpose(self.whitener), cross, width)
            add(cross, 1, cross, rows * width)
        multiply(self.table, matrix(link + self.link, functions, functions, size), half, functions)
        for i in range(rows):
            for j in range(i // 4 * 4, i // 4 * 4 + 4):
                for k in range(functions):
                    sextics[i // 4 * 8 + i % 4 + j % 4] += (
                        half[i * functions + k] * self.table.first[j * functions + k]
                    )
        return 0

    def jacobian(self):
        """The index, the spline and the Jacobian."""
        cdef int d = self.d, width = padded(d), stride = self.size
        cdef Py_ssize_t start = 0, n = self.n
        cdef cnp.ndarray index = empty(n), value = empty(n), result = empty(n, stride)
        cdef double* out = start_of(result)
        cdef double* indexes = start_of(index)
        cdef double* values = start_of(value)
        cdef double* centred = scratch(self.held, BLOCK * width)
        cdef Block* block = &self.block
        with nogil:
            while self.load(start, centred, width):
                follow(self.pieces, d, block)
                copy(indexes + start, block.index, block.count)
                copy(values + start, block.value, block.count)
                if d:
                    scale_rows(centred, block.count, width, block.slope)
                    multiply(matrix(centred, block.count, d, width), self.whitener, out, stride)
                write_curves(
                    block, self.table.first, self.table.columns, False, out + self.link, stride
                )
                out += BLOCK * stride
                start += BLOCK
        return index, value, result

    def by_level(self, levels, Py_ssize_t size, weights):
        """``totals`` and ``to_jacobian``, whose product sums the weighted Jacobian by level."""
        cdef int d = self.d, width = padded(d), functions = self.table.columns, piece, j, k
        cdef int splines = max(functions, 4), stride = width + splines
        cdef Levels codes = levels_of(self.held, levels, self.n, size)
        cdef const double* h = read(self.held, weights, self.n)
        cdef cnp.ndarray totals = zeros(size, stride), to_jacobian = zeros(stride, self.size)
        cdef double* out = start_of(to_jacobian)
        cdef double* centred = scratch(self.held, BLOCK * width + 17 * (self.span + 1))
        cdef double* local = centred + BLOCK * width
        cdef int* firsts = <int*>(local + 16 * (self.span + 1))
        cdef const double* row
        cdef Py_ssize_t start = 0
        for j in range(d):
            copy(out + j * self.size, self.whitener.first + j * self.whitener.stride,
                 self.whitener.columns)
        # A function of the basis is the sum of the B-splines from its own onwards.
        for j in range(functions):
            for k in range(j + 1):
                out[(width + j) * self.size + self.link + k] = 1
        for piece in range(self.span + 1):
            firsts[piece] = max(min(piece - 1, splines - 4), 0)
            for k in range(4):
                row = self.table.first + (4 * piece + k) * functions
                for j in range(firsts[piece], min(firsts[piece] + 4, functions)):
                    local[16 * piece + 4 * k + j - firsts[piece]] = (
                        row[j] - (row[j + 1] if j + 1 < functions else 0)
                    )
        out = start_of(totals)
        with nogil:
            while self.load(start, centred, width):
                if d:
                    follow(self.pieces, True, &self.block)
                scatter_jacobian(
                    &self.block, Levels(codes.codes + start * codes.ways, codes.ways), h + start,
                    centred, width, local, firsts, out, stride,
                )
                start += BLOCK
        return totals, to_jacobian

    def products(self, curvature, scores):
        """J' diag(``curvature``) J, or None without that, and ``scores`` @ J for the Jacobian J."""
        cdef Sums sums = Sums(self, len(scores))
        cdef const double* h = optional(self.held, curvature, self.n)
        cdef const double* g = read(self.held, scores, sums.count * self.n)
        cdef Py_ssize_t start = 0
        with nogil:
            while self.load(start, sums.centred, sums.width):
                if self.d:
                    follow(self.pieces, True, &self.block)
                sums.add(&self.block, h + start if h else NULL, g + start, self.n, NOTHING)
                start += BLOCK
        return sums.hessian() if h else None, sums.scores(empty(sums.count, self.size))

    def criterion(
        self, y, weights, counts, added, int family, double cutoff, given, int curvature,
        bint by_row,
    ):
        """The loss, its summed squared scores and second derivatives, its score and its Hessian.

        ``added`` is added to the spline. A family with no compiled loss has rows of its loss, score
        and second derivative ``given``. If ``by_row``, the rows' weighted scores and curvatures
        come last.
        """
        cdef Py_ssize_t start = 0, n = self.n
        cdef const double* response = read(self.held, y, n)
        cdef const double* weight = optional(self.held, weights, n)
        cdef const double* count = optional(self.held, counts, n)
        cdef const double* offset = optional(self.held, added, n)
        cdef const double* known = optional(self.held, given, 3 * n)
        cdef cnp.ndarray rows = empty(2, n) if by_row else None
        cdef double* out = start_of(rows) if by_row else NULL
        cdef Sums sums = Sums(self, 1)
        cdef Block* block = &self.block
        cdef Losses losses
        cdef double[3] totals = [0, 0, 0]
        cdef double* h = NULL if curvature == NO_CURVATURE else &losses.safe[0]
        cdef double* second_order = &losses.score[0] if curvature == NEWTON else &NOTHING[0]
        with nogil:
            while self.load(start, sums.centred, sums.width):
                follow(self.pieces, self.d, block)
                if known:
                    copy(losses.value, known + start, block.count)
                    copy(losses.score, known + n + start, block.count)
                    copy(losses.exact, known + 2 * n + start, block.count)
                    copy(losses.safe, losses.exact, block.count)
                else:
                    if offset:
                        add_to(block.value, offset + start, block.count)
                    block_losses(
                        family, cutoff, response + start, block.value, block.count, &losses
                    )
                weigh(
                    &losses, weight + start if weight else NULL, count + start if count else NULL,
                    block.count, curvature, totals,
                )
                if out:
                    copy(out + start, losses.score, block.count)
                    copy(out + n + start, losses.safe, block.count)
                sums.add(block, h, losses.score, 0, second_order)
                start += BLOCK
        score, hessian = sums.scores(empty(self.size)), sums.hessian() if h else None
        return totals[0], totals[1], totals[2], score, hessian, rows


cdef kernel weigh(
    Losses* losses, const double* weights, const double* counts, int count, int curvature,
    double* totals,
) noexcept nogil:
    """Weigh the scores, put the ``curvature`` asked for in ``safe``, and add to the totals."""
    cdef int i, k
    cdef double weight, sample_weight
    cdef double squares[BLOCK]
    cdef lanes sums[3]
    for i in range(count):
        weight = weights[i] if weights else 1
        sample_weight = weight * counts[i] if counts else weight
        squares[i] = sample_weight * weight * losses.score[i] * losses.score[i]
        losses.value[i] *= sample_weight
        losses.score[i] *= sample_weight
        losses.exact[i] *= sample_weight
        losses.safe[i] *= sample_weight
    if curvature != GAUSS_NEWTON:
        copy(losses.safe, &losses.exact[0] if curvature == NEWTON else &squares[0], count)
    for i in range(count, padded(count)):
        losses.value[i] = squares[i] = losses.exact[i] = 0
    for k in range(3):
        sums[k] = lane_zero()
    for i in range(padded(count) // LANES):
        sums[0] += vector(losses.value)[i]
        sums[1] += vector(squares)[i]
        sums[2] += vector(losses.exact)[i]
    for k in range(3):
        totals[k] += lane_sum(sums[k])


@cython.final
cdef class Sums:
    """Products with a spline's Jacobian, kept by piece and power until all the rows are in."""

    cdef Spline spline
    # The number of scores for each row, and the padded number of the index's columns.
    cdef int count, width
    # A block's centred rows, and those times their curvatures in the index.
    cdef double* centred
    cdef double* scaled
    # Sums for the index, for the index with the pieces, and for the pieces.
    cdef double* outer
    cdef double* index_scores
    cdef double* cross
    cdef double* of_curvature
    cdef double* of_scores

    def __cinit__(self, Spline spline, int count):
        cdef Py_ssize_t d = spline.d, rows = spline.table.rows, width = padded(d)
        self.spline, self.count, self.width = spline, count, width
        require(count > 0)
        self.centred = scratch(
            spline.held, (2 * BLOCK + d + count + rows) * width + rows * (2 + count)
        )
        self.scaled = self.centred + BLOCK * width
        self.outer = self.scaled + BLOCK * width
        self.index_scores = self.outer + d * width
        self.cross = self.index_scores + count * width
        self.of_curvature = self.cross + rows * width
        self.of_scores = self.of_curvature + 2 * rows

    cdef void add(
        self, const Block* block, const double* h, const double* g, Py_ssize_t apart,
        const double* second_order,
    ) noexcept nogil:
        """Add rows with these curvatures, if any, and with scores whose kinds lie ``apart``.

        ``second_order`` are the scores by which the spline's own second derivatives count.
        """
        cdef int d = self.spline.d, rows = self.spline.table.rows, width = self.width, k
        cdef Matrix centred = matrix(self.centred, block.count, d, width)
        cdef const double* once = h
        for k in range(self.count):
            add_moments(block, once, g + k * apart, self.of_curvature, self.of_scores + k * rows)
            if d:
                add_rows(block, g + k * apart, self.centred, width, self.index_scores + k * width)
            once = NULL
        if d and h:
            add_cross(block, h, second_order, d, self.centred, self.scaled, width, self.cross)
            add_upper(centred, matrix(self.scaled, block.count, d, width), self.outer, width)

    cdef cnp.ndarray scores(self, cnp.ndarray result):
        cdef Spline spline = self.spline
        cdef int count = self.count, rows = spline.table.rows, size = spline.size
        cdef double* out = start_of(result)
        clear(out, count * size)
        multiply(matrix(self.index_scores, count, spline.d, self.width), spline.whitener, out, size)
        multiply(matrix(self.of_scores, count, rows, rows), spline.table, out + spline.link, size)
        return result

    cdef cnp.ndarray hessian(self):
        cdef Spline spline = self.spline
        cdef Matrix table = spline.table, whitener = spline.whitener
        cdef int d = spline.d, rank = whitener.columns, size = spline.size, k, i, j
        cdef int functions = table.columns, rows = table.rows
        cdef cnp.ndarray result = zeros(size, size)
        cdef double* out = start_of(result)
        cdef double* half = scratch(spline.held, max(rows, d) * max(functions, rank))
        cdef double moment
        for i in range(rows):
            for j in range(i // 4 * 4, i // 4 * 4 + 4):
                moment = self.of_curvature[i // 4 * 8 + i % 4 + j % 4]
                for k in range(functions):
                    half[i * functions + k] += moment * table.first[j * functions + k]
        multiply(
            transpose(table), matrix(half, rows, functions, functions),
            out + spline.link * (size + 1), size,
        )
        if d:
            mirror(self.outer, d, self.width)
            multiply(matrix(self.outer, d, d, self.width), whitener, half, rank)
            multiply(transpose(whitener), matrix(half, d, rank, rank), out, size)
            multiply(transpose(matrix(self.cross, rows, d, self.width)), table, half, functions)
            multiply(
                transpose(whitener), matrix(half, d, functions, functions), out + spline.link, size
            )
        mirror(out, size, size)
        return result
