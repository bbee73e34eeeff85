# Hildreth's method: the nearest scores and slacks that satisfy every pair, one pair at a time.

cdef enum:
    # Pairs that a row can hold. An optimum needs at most two a row on average; the rest is room
    # for those on their way in or out.
    HELD = 8


cdef struct Held:
    int other
    double cost        # signed: positive if the other row has the higher y
    double step        # the multiplier's rise for a unit of violation
    double multiplier


@cython.final
cdef class Projection:
    """Multipliers for a working set of pairs, on rows sorted by y, at a cost of 1.

    A row's score and slack give way to its multipliers in inverse proportion to its weight.
    """

    cdef Rows rows
    cdef Pricing pricing
    cdef Held* held
    cdef int[::1] count
    cdef double[::1] score_give, slack_give
    cdef double[::1] flow    # the sum of each row's multipliers times their signed costs
    cdef double[::1] spare   # its weight less its multipliers, the ground's included
    cdef double[::1] ground  # the multiplier of slack >= 0

    def __cinit__(self, y, weights, int power, double epsilon, score_stiffness, slack_stiffness):
        self.rows = Rows(np.empty((len(y), 0)), y, Loss(2 * epsilon, power == 2, False), None)
        self.pricing = Pricing(self.rows)
        self.held = <Held*>allocate(HELD * len(y), sizeof(Held))
        self.count = np.zeros(len(y), np.intc)
        self.score_give = 1 / (score_stiffness * weights)
        self.slack_give = 1 / (slack_stiffness * weights)
        self.flow, self.spare = np.zeros((2, len(y)))
        self.ground = np.array(weights)

    def __dealloc__(self):
        free(self.held)

    def project(self, const double[::1] target, int rounds, int passes, bint sweep):
        """Roughly, the scores that minimise the loss plus their squared distance from `target`.

        Each of the `rounds` ties the slacks to their last values and makes `passes` over the
        working set, which is renewed after the first: from all pairs if `sweep`.
        """
        cdef int row, k, _
        with nogil:
            for row in range(self.rows.n):
                self.rows.score[row] = target[row] + self.score_give[row] * self.flow[row]
            for k in range(rounds):
                for row in range(self.rows.n):
                    self.rows.slack[row] -= self.slack_give[row] * self.spare[row]
                for _ in range(passes):
                    self.relax()
                if k == 0:
                    if sweep:
                        self.sweep(BLUR)
                    self.renew()
        return np.array(self.rows.score[:self.rows.n])

    cdef void sweep(self, double blur) noexcept nogil:
        cdef int row
        self.pricing.set_tiles()
        for row in range(self.rows.n):
            self.pricing.search(
                self.rows.y[row], self.rows.score[row], self.rows.slack[row],
                blur, &self.pricing.partners[row, 0],
            )

    cdef kernel renew(self) noexcept nogil:
        """Drop the pairs without a multiplier, and take in each row's most violated one."""
        cdef int row, k, kept, other
        cdef Held* held
        cdef Candidate worst
        cdef double cost, give
        for row in range(self.rows.n):
            held, kept = self.held + HELD * row, 0
            for k in range(self.count[row]):
                held[kept] = held[k]
                kept += held[k].multiplier > 0
            self.count[row] = kept
        for row in range(self.rows.n):
            worst = self.pricing.worst(row)
            other = worst.partner
            if not worst.violation > 0 or other == self.rows.n or self.count[row] == HELD:
                continue
            if self.holds(row, other) or self.holds(other, row):
                continue
            cost = self.rows.y[other] - self.rows.y[row]
            cost = copysign(pair_cost(self.rows.loss, cost), cost)
            give = cost * cost * (self.score_give[row] + self.score_give[other])
            give += self.slack_give[row] + self.slack_give[other]
            self.held[HELD * row + self.count[row]] = Held(other, cost, 1 / give, 0)
            self.count[row] += 1

    cdef inline bint holds(self, int row, int other) noexcept nogil:
        cdef int k
        for k in range(self.count[row]):
            if self.held[HELD * row + k].other == other:
                return True
        return False

    cdef kernel relax(self) noexcept nogil:
        """Make each pair tight in turn, unless its multiplier reaches zero first."""
        cdef double* score = &self.rows.score[0]
        cdef double* slack = &self.rows.slack[0]
        cdef int row, other, k
        cdef Held* pair
        cdef double rise
        for row in range(self.rows.n):
            for k in range(self.count[row]):
                pair = self.held + HELD * row + k
                other = pair.other
                rise = fabs(pair.cost) - pair.cost * (score[other] - score[row])
                rise = max((rise - slack[row] - slack[other]) * pair.step, -pair.multiplier)
                pair.multiplier += rise
                self.push(row, rise, -pair.cost)
                self.push(other, rise, pair.cost)
            rise = max(-slack[row] / self.slack_give[row], -self.ground[row])
            self.ground[row] += rise
            self.push(row, rise, 0)

    cdef inline void push(self, int row, double rise, double cost) noexcept nogil:
        self.flow[row] += rise * cost
        self.spare[row] -= rise
        self.rows.score[row] += rise * cost * self.score_give[row]
        self.rows.slack[row] += rise * self.slack_give[row]

    def feasible_slack(self, const double[::1] scores):
        """Slacks near the last ones that satisfy every pair at these scores."""
        cdef int row
        cdef double[::1] last = np.array(self.rows.slack), slack = np.empty(self.rows.n)
        with nogil:
            for row in range(self.rows.n):
                self.rows.score[row] = scores[row]
                self.rows.slack[row] = max(last[row], 0)
            self.sweep(0)
            # Each row of a violated pair makes up at least half of the violation.
            for row in range(self.rows.n):
                slack[row] = self.rows.slack[row] + max(self.pricing.worst(row).violation, 0) / 2
            self.rows.slack[:] = last
        return slack.base

    def working_set(self):
        """The pairs, as their lower and higher rows, and their multipliers."""
        cdef Py_ssize_t[:, ::1] pairs = np.empty((np.sum(self.count), 2), np.intp)
        cdef double[::1] multipliers = np.empty(pairs.shape[0])
        cdef int row, k, place = 0
        cdef Held* pair
        for row in range(self.rows.n):
            for k in range(self.count[row]):
                pair = self.held + HELD * row + k
                pairs[place, 0], pairs[place, 1] = min(row, pair.other), max(row, pair.other)
                multipliers[place] = pair.multiplier
                place += 1
        return pairs.base, multipliers.base
