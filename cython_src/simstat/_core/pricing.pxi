# Finding violated pairs. A sweep compares a row with every other and keeps a few of its most
# violated partners; later rounds look at those alone until they are used up.

cdef enum:
    BLOCK = 32    # rows compared at a time
    PARTNERS = 8  # kept for each row: the best from each residue class of row numbers


cdef struct Candidate:
    double violation
    int row
    int partner


cdef inline void compare(
    Rows rows, Py_ssize_t row, Py_ssize_t start, Py_ssize_t stop, double side,
    bint squared, bint counting, double* best, double* where,
) noexcept nogil:
    """Update each lane's best partner from the blocks in start:stop, above (+1) or below (-1)."""
    cdef double level = side * rows.y[row] + rows.dead_zone, own = side * rows.score[row]
    cdef double cost, lead, value
    cdef const double* y
    cdef const double* score
    cdef const double* slack
    cdef Py_ssize_t lane
    while start < stop:
        y, score, slack = &rows.y[start], &rows.score[start], &rows.slack[start]
        for lane in range(BLOCK):
            cost = pair_cost(side * y[lane] - level, squared)
            lead = side * score[lane] - own
            value = cost * (<double>(lead < 0) if counting else 1 - lead) - slack[lane]
            where[lane] = start if value > best[lane] else where[lane]
            best[lane] = value if value > best[lane] else best[lane]
        start += BLOCK


@cython.final
cdef class Pricing:
    cdef Rows rows
    cdef int[:, ::1] partners
    cdef Candidate* candidates

    def __cinit__(self, Rows rows):
        self.rows = rows
        self.partners = np.full((rows.n, PARTNERS), rows.n, np.intc)
        self.candidates = <Candidate*>allocate(rows.n * sizeof(Candidate))

    def __dealloc__(self):
        free(self.candidates)

    cdef kernel sweep_row(self, Py_ssize_t row) noexcept nogil:
        cdef double best[BLOCK]
        cdef double where[BLOCK]
        cdef Py_ssize_t lane, k, top, partner, own = row // BLOCK * BLOCK, n = self.rows.n
        for lane in range(BLOCK):
            best[lane], where[lane] = -INFINITY, n
        # Constant flags let the compiler write one branch-free loop for each kind of loss.
        if self.rows.counting:
            compare(self.rows, row, 0, own + 1, -1, self.rows.squared, True, best, where)
            compare(self.rows, row, own, n, 1, self.rows.squared, True, best, where)
        elif self.rows.squared:
            compare(self.rows, row, 0, own + 1, -1, True, False, best, where)
            compare(self.rows, row, own, n, 1, True, False, best, where)
        else:
            compare(self.rows, row, 0, own + 1, -1, False, False, best, where)
            compare(self.rows, row, own, n, 1, False, False, best, where)
        for k in range(PARTNERS):
            top = k
            for lane in range(1, BLOCK // PARTNERS):
                top = k + lane * PARTNERS if best[k + lane * PARTNERS] > best[top] else top
            partner = <Py_ssize_t>where[top] + top
            self.partners[row, k] = n if partner == row or partner > n else partner

    cdef inline Candidate worst(self, int row) noexcept nogil:
        """The most violated among the row's kept partners and the ground."""
        cdef Candidate best = Candidate(0, row, self.rows.n)
        cdef Pair pair
        cdef double value
        cdef int k, partner
        for k in range(PARTNERS):
            partner = self.partners[row, k]
            pair = self.rows.pair(row, partner)
            value = self.rows.loss(&pair) - self.rows.slack[partner]
            best.partner = partner if value > best.violation else best.partner
            best.violation = value if value > best.violation else best.violation
        best.violation -= self.rows.slack[row]
        return best
