# The data, and the constraint that each pair of rows imposes.

cdef struct Pair:
    # slack[low] + slack[high] >= cost * (1 - (score[high] - score[low])), with low < high.
    # high == n is the ground, a row whose slack is always zero and whose pairs cost nothing,
    # so that slack[low] >= 0 is a pair like any other.
    int low
    int high
    double cost
    double multiplier


cdef inline double pair_cost(double rise, bint squared) noexcept nogil:
    rise = rise if rise > 0 else 0
    return 0.5 * rise * rise if squared else rise


@cython.final
cdef class Rows:
    """Rows in ascending order of y, with their current scores and slacks."""

    cdef int n
    cdef Py_ssize_t d, width  # columns, and columns with padding
    cdef double[:, ::1] X
    cdef double[::1] y, score, slack
    cdef double dead_zone  # 2 epsilon
    cdef bint squared      # power 2
    cdef bint counting     # scores are fixed, and a pair loses its whole cost if they invert it

    def __init__(self, X, y, int power, double epsilon):
        self.n, self.d = X.shape
        self.width = padded(max(self.d, 1))
        self.squared = power == 2
        self.dead_zone = 2 * epsilon
        matrix = np.zeros((self.n + 1, self.width))
        matrix[:self.n, :self.d] = X
        self.X = matrix
        # Pricing reads whole blocks; past the last row it sees the ground, whose y of NaN is
        # neither above nor below any other, so that its pairs cost nothing.
        vectors = np.zeros((3, self.n + BLOCK))
        vectors[0, :self.n] = y
        vectors[0, self.n:] = np.nan
        self.y, self.score, self.slack = vectors

    cdef inline Pair pair(self, int one, int other) noexcept nogil:
        cdef int low = min(one, other), high = max(one, other)
        cdef double cost = pair_cost(self.y[high] - self.y[low] - self.dead_zone, self.squared)
        if self.counting and self.score[high] >= self.score[low]:
            cost = 0
        return Pair(low, high, cost, 0)

    cdef inline double loss(self, const Pair* pair) noexcept nogil:
        """What the pair's two slacks must add up to, at the current scores."""
        if self.counting:
            return pair.cost
        return pair.cost * (1 - (self.score[pair.high] - self.score[pair.low]))

    cdef inline void add_normal(self, double* out, double scale, const Pair* pair) noexcept nogil:
        """out += scale * cost * (x[high] - x[low])"""
        add_difference(
            out, scale * pair.cost, &self.X[pair.high, 0], &self.X[pair.low, 0], self.width
        )

    cdef kernel set_scores(self, const double* w) noexcept nogil:
        cdef Py_ssize_t k
        if not self.counting:
            for k in range(self.n):
                self.score[k] = dot(&self.X[k, 0], w, self.width)
