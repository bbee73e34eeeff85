# The data, and the constraint that each pair of rows imposes.

cdef struct Pair:
    # slack[low] + slack[high] >= target - cost * (score[high] - score[low]), with low < high.
    # high == n is the ground, a row whose slack is always zero and whose pairs have no cost,
    # so that a lower bound on one slack is a pair like any other.
    int low
    int high
    double cost
    double target
    double multiplier


cdef struct Loss:
    double dead_zone  # 2 epsilon
    bint squared      # power 2
    bint counting     # a pair loses its whole cost if the scores invert it, and else nothing


cdef inline double positive(double x) noexcept nogil:
    return 0.5 * (x + fabs(x))  # a branch here would stop loops from being vectorised


cdef inline double pair_cost(Loss loss, double rise) noexcept nogil:
    rise = positive(fabs(rise) - loss.dead_zone)
    return 0.5 * rise * rise if loss.squared else rise


cdef inline double pair_loss(Loss loss, double rise, double lead) noexcept nogil:
    """What two slacks must add up to, given the differences of their rows' y and scores."""
    lead *= copysign(1, rise)
    return pair_cost(loss, rise) * (<double>(lead < 0) if loss.counting else 1 - ROUNDING - lead)


@cython.final
cdef class Rows:
    """Rows in ascending order of y, then the ground, with their current scores and slacks."""

    cdef int n
    cdef Py_ssize_t d, width  # columns, and columns with padding; without any, scores are fixed
    cdef Loss loss
    cdef double usual_cost    # of a pair that spans all but the extremes of y
    cdef double[:, ::1] X
    cdef double[::1] y, score, slack
    cdef double[::1] floor  # each slack's lower bound: zero, except on the way to a solution

    def __init__(self, X, y, Loss loss, scores):
        self.n, self.d = X.shape
        self.width = line_padded(max(self.d, 1))
        self.loss = loss
        matrix, vectors = aligned_zeros(self.n + 1, self.width), np.zeros((4, self.n + 1))
        matrix[:self.n, :self.d] = X
        vectors[0, :self.n] = y
        if scores is not None:
            vectors[1, :self.n] = scores
        tail = (self.n + 7) // 10  # a tenth of the rows, and at least one from three rows on
        self.usual_cost = pair_cost(loss, y[-1 - tail] - y[tail]) or INFINITY
        self.X = matrix
        self.y, self.score, self.slack, self.floor = vectors

    cdef inline Pair pair(self, int one, int other) noexcept nogil:
        cdef int low = min(one, other), high = max(one, other)
        cdef double rise = self.y[high] - self.y[low], lead = self.score[high] - self.score[low]
        if high == self.n:
            return Pair(low, high, 0, self.floor[low], 0)
        if self.d == 0:
            return Pair(low, high, 0, pair_loss(self.loss, rise, lead), 0)
        return Pair(low, high, pair_cost(self.loss, rise), pair_cost(self.loss, rise), 0)

    cdef inline double demand(self, const Pair* pair) noexcept nogil:
        """What the pair's two slacks must add up to, at the current scores."""
        return pair.target - pair.cost * (self.score[pair.high] - self.score[pair.low])

    cdef inline double magnitude(self, const Pair* pair) noexcept nogil:
        """The size of the terms in that sum."""
        cdef double scores = fabs(self.score[pair.high]) + fabs(self.score[pair.low])
        return fabs(pair.target) + pair.cost * scores

    cdef inline void add_normal(self, double* out, double scale, const Pair* pair) noexcept nogil:
        """out += scale * cost * (x[high] - x[low])"""
        add_difference(
            out, scale * pair.cost, &self.X[pair.high, 0], &self.X[pair.low, 0], self.width
        )

    cdef kernel set_scores(self, const double* w) noexcept nogil:
        cdef Py_ssize_t k
        if self.d:
            for k in range(self.n):
                self.score[k] = dot(&self.X[k, 0], w, self.width)
