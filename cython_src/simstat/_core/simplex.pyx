# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, cpow=True, auto_pickle=False
"""The dual simplex for the margin problem. docs/solver.md has the derivation."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy, memmove

import numpy as np

include "vectors.pxi"
include "memory.pxi"
include "tolerances.pxi"
include "rows.pxi"
include "basis.pxi"
include "factor.pxi"
include "active.pxi"
include "pricing.pxi"
include "projection.pxi"

# These affect only the time. Work is counted in entries read, about a nanosecond's worth each.
cdef double SWEEP_AFTER = 0.42  # sweep once violations are down to this share of the last sweep's
cdef double STILL_WORTH = 0.65  # enter a candidate only if it has kept this share of its violation
cdef int64_t ROUND_WORK = 5     # reprice once pivots have cost this many times what repricing does
cdef double BLUR = 0.3  # see Pricing.search
cdef int64_t POLL_WORK = 30_000_000  # between looks for Ctrl-C
cdef int64_t PARTNER_WORK = 12  # to price one kept partner
# A rebuild that keeps finding new violations is making them, with its own rounding error.
cdef int RECHECKS = 5
# Per row and column. The hardest problems tried took a fifth of it.
cdef int64_t PIVOT_LIMIT = 1_000


@cython.final
cdef class Simplex:
    """The margin problem on rows sorted by y. Each solve starts where the last one ended.

    Given `scores` and an X of no columns, only the matching is solved; with `counting`, on the
    loss of the assignment risk. `checkpoint` is called now and then, and may raise to end a solve.
    """

    cdef Rows rows
    cdef ActiveSet active
    cdef Pricing pricing
    cdef double[::1] weights  # perturbed
    cdef double cost
    cdef double tolerance     # the largest violation that is let stand
    cdef double level         # the largest violation at this problem's last sweep
    cdef object checkpoint
    cdef int64_t next_poll

    def __init__(
        self, X, y, weights, int power, double epsilon, checkpoint, scores=None, counting=False
    ):
        self.rows = Rows(X, y, Loss(2 * epsilon, power == 2, counting), scores)
        self.active, self.pricing = ActiveSet(self.rows), Pricing(self.rows)
        self.weights = weights * (1 - PERTURBATION * scatter(self.rows.n))
        self.checkpoint, self.next_poll, self.cost = checkpoint, POLL_WORK, 1
        self.forget()

    def solve(self, double cost, anchor=0, floor=0, double enough=0):
        """Minimise |w - anchor|²/2 + cost * weights @ slack, with slack >= floor.

        Stops early if no pair is violated by as much as `enough`.
        """
        np.asarray(self.active.anchor)[:self.rows.d] = anchor
        np.asarray(self.rows.floor)[:self.rows.n] = floor
        with nogil:
            self.set_cost(cost)
            self.iterate(enough)

    cdef int iterate(self, double enough) except -1 nogil:
        cdef int64_t limit = self.active.pivots + PIVOT_LIMIT * (self.rows.n + self.rows.d)
        cdef bint swept, stuck = self.level == INFINITY, fresh = True
        cdef int rechecks = 0
        self.rebuild()
        while self.active.pivots < limit:
            # Choose violated pairs: among each row's kept partners or, if those are spent, all.
            self.refresh()
            if not stuck:
                self.pricing.shortlist(self.tolerance)
            swept = stuck or self.pricing.largest < SWEEP_AFTER * self.level
            if swept:
                self.sweep(self.tolerance, BLUR)
                self.pricing.shortlist(self.tolerance)
                self.level = self.pricing.largest
                if self.level < enough:
                    return 0
            # Pivot them in. If there are none, that is the optimum, unless rounding has misled us.
            stuck = not self.enter_candidates()
            fresh = fresh and stuck
            if stuck and swept:
                if fresh or rechecks == RECHECKS:
                    break
                self.rebuild()
                fresh, rechecks = True, rechecks + 1
        self.level = INFINITY
        return 0

    cdef int enter_candidates(self) except -1 nogil:
        """Enter the shortlisted pairs, worst first, until the list is stale. True if any was."""
        cdef int64_t before = self.active.pivots
        cdef int64_t budget = self.active.work + ROUND_WORK * self.repricing_work()
        cdef Candidate* candidate
        cdef Py_ssize_t k
        for k in range(self.pricing.count):
            candidate = &self.pricing.candidates[k]
            self.active.enter(
                self.rows.pair(candidate.row, candidate.partner),
                max(self.tolerance, STILL_WORTH * candidate.violation),
            )
            if self.active.error > DRIFT or self.active.spoilt:
                self.rebuild()
            self.poll()
            if self.active.work > budget and self.active.pivots > before:
                break
        return self.active.pivots > before

    cdef int rebuild(self) except -1 nogil:
        """Recompute all that pivots update, then move until the superbasic pairs are tight."""
        cdef Py_ssize_t _, size = self.active.factor.size
        self.active.factor.reset()
        for _ in range(size):
            self.active.refactor_next()
            self.poll()
        self.active.refactored(size)
        self.active.set_multipliers()
        self.active.aim()
        while not self.active.tight:
            self.active.advance()
            self.poll()
        return 0

    cdef void refresh(self) noexcept nogil:
        """Compute the scores and slacks that w and the basis imply, and from them the tolerance."""
        cdef double objective = 0, capacity = 0
        cdef Py_ssize_t k
        self.rows.set_scores(&self.active.w[0])
        self.active.basis.set_slacks(self.rows)
        for k in range(self.rows.d):
            objective += 0.5 * (self.active.w[k] - self.active.anchor[k]) ** 2
        for k in range(self.rows.n):
            objective += self.active.capacity[k] * self.rows.slack[k]
            capacity += self.active.capacity[k]
        self.tolerance = ACCURACY * max(objective, 0) / capacity
        self.pricing.work += self.repricing_work()

    cdef inline int64_t repricing_work(self) noexcept nogil:
        return self.rows.n * (self.rows.width + PARTNER_WORK * PARTNERS)

    cdef int sweep(self, double allowance, double blur) except -1 nogil:
        cdef int row
        self.pricing.set_tiles()
        for row in range(self.rows.n):
            self.pricing.search(
                self.rows.y[row], self.rows.score[row], self.rows.slack[row] + allowance,
                blur, &self.pricing.partners[row, 0],
            )
            self.poll()
        return 0

    cdef void set_cost(self, double cost) noexcept nogil:
        """Scale the multipliers with the capacities, which keeps them feasible."""
        cdef Py_ssize_t k
        cdef Pair* pair
        for k in range(self.rows.n):
            self.active.capacity[k] = cost * self.weights[k]
        for k in range(self.rows.n + self.active.factor.size):
            pair = self.active.pair(k)
            pair.multiplier *= cost / self.cost
            if pair.high == self.rows.n:
                pair.target = self.rows.floor[pair.low]
        self.cost = cost

    cdef inline int poll(self) except -1 nogil:
        if self.active.work + self.pricing.work > self.next_poll:
            self.next_poll = self.active.work + self.pricing.work + POLL_WORK
            with gil:
                PyErr_CheckSignals()
                self.checkpoint()
        return 0

    @property
    def w(self):
        return np.array(self.active.w[:self.rows.d])

    @property
    def slack(self):
        """The basis's slacks, which may violate pairs outside it."""
        return np.array(self.rows.slack[:self.rows.n])

    @property
    def pivots(self):
        return self.active.pivots

    @property
    def work(self):
        return self.active.work + self.pricing.work

    def feasible_point(self):
        """w, and slacks that satisfy every pair with it, whatever state the pivots left."""
        cdef Py_ssize_t k, n = self.rows.n
        cdef double[::1] w = np.multiply(self.active.w, 1 + STRETCH), slack = np.empty(n)
        with nogil:
            self.refresh()
            self.rows.set_scores(&w[0])
            for k in range(n):
                self.rows.slack[k] = max(self.rows.slack[k], 0)
            self.sweep(0, 0)
            for k in range(n):
                slack[k] = self.rows.slack[k] + max(self.pricing.worst(k).violation, 0)
        return w.base[:self.rows.d], slack.base

    def slack_for(self, const double[:] y, const double[:] scores):
        """The least slacks with which new rows would satisfy their pairs with these."""
        cdef double[::1] slack = np.empty(y.shape[0])
        cdef int[::1] partners = np.zeros(PARTNERS, np.intc)
        cdef Py_ssize_t k
        cdef double least
        with nogil:
            self.pricing.set_tiles()
            for k in range(y.shape[0]):
                least = self.pricing.greediest(y[k], scores[k], &partners[0], 0).violation
                self.pricing.search(y[k], scores[k], least, 0, &partners[0])
                slack[k] = self.pricing.greediest(y[k], scores[k], &partners[0], least).violation
                self.poll()
        return slack.base

    def active_set(self):
        """The active pairs and their multipliers. Pair k < n is the basic one leaving row k."""
        cdef Py_ssize_t k, n = self.rows.n, count = n + self.active.factor.size
        cdef Py_ssize_t[:, ::1] pairs = np.empty((count, 2), np.intp)
        cdef double[::1] multipliers = np.empty(count)
        cdef Pair* pair
        for k in range(count):
            pair = self.active.pair(self.active.basis.slot[k] if k < n else k)
            pairs[k, 0], pairs[k, 1], multipliers[k] = pair.low, pair.high, pair.multiplier
        return pairs.base, multipliers.base

    def restore(self, const Py_ssize_t[:, :] pairs, const double[:] multipliers, double cost):
        """Adopt what active_set() gave at `cost`, and say whether it was feasible here."""
        self.forget()
        self.set_cost(cost)
        if not self.active.adopt(pairs, multipliers):
            self.forget()
            return False
        self.refresh()
        return True

    def forget(self):
        """Make the next solve start from w = 0, with every slack at its floor."""
        self.active.reset()
        self.level = INFINITY
