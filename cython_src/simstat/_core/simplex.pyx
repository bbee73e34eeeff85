# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
"""The dual simplex for the margin problem. docs/solver.md has the derivation."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcpy, memmove, memset

import numpy as np

cdef double PERTURBATION = 1e-10
cdef double ACCURACY = 1e-10
cdef double ROUNDING = 1e-13
cdef double PIVOT = 1e-12
cdef double CANCELLATION = 0.25
cdef double DRIFT = 1e6
cdef double P[10]
P[:] = [0.25, 0.3, 0, 0, 0, 0, 0, 0, 0, 0]
def tune(k, v):
    P[k] = v


cdef void* allocate(size_t size) except NULL:
    cdef void* memory = malloc(size + 1)
    if memory == NULL:
        raise MemoryError()
    return memory


include "vectors.pxi"
include "rows.pxi"
include "basis.pxi"
include "factor.pxi"
include "active.pxi"
include "pricing.pxi"

cdef int by_violation(const void* a, const void* b) noexcept nogil:
    return ((<Candidate*>a).violation < (<Candidate*>b).violation) - ((<Candidate*>a).violation > (<Candidate*>b).violation)


@cython.final
cdef class Simplex:
    """The margin problem on rows sorted by y, solved for one cost after another."""

    cdef Rows rows
    cdef ActiveSet active
    cdef Pricing pricing
    cdef double[::1] weights, shares
    cdef double cost, tolerance
    cdef object checkpoint
    cdef int64_t next_check
    cdef public int64_t sweeps, rounds, rebuilds

    def __init__(self, X, y, weights, int power, double epsilon, checkpoint, scores=None):
        self.rows = Rows(X, y, power, epsilon)
        if scores is not None:
            self.rows.counting = True
            np.asarray(self.rows.score)[:self.rows.n] = scores
        self.active, self.pricing = ActiveSet(self.rows), Pricing(self.rows)
        self.weights = weights
        self.shares = weights * (1 - PERTURBATION * (np.sin(np.arange(1, self.rows.n + 1)) * 1e4 % 1))
        self.checkpoint = checkpoint
        self.cost = 1
        self.next_check = 50_000_000
        self.reset()

    @property
    def pivots(self):
        return self.active.pivots

    @property
    def work(self):
        return self.active.work

    @property
    def stats(self):
        return np.asarray(self.active.stats)

    cdef void reset(self) noexcept nogil:
        cdef int row
        self.active.factor.reset()
        for row in range(self.rows.n):
            self.active.basis.attach(row, self.rows.pair(row, self.rows.n))

    cdef inline int poll(self) except -1 nogil:
        if self.active.work > self.next_check:
            self.next_check = self.active.work + 50_000_000
            with gil:
                PyErr_CheckSignals()
                self.checkpoint()
        return 0

    cdef int rebuild(self) except -1 nogil:
        cdef Py_ssize_t k, size = self.active.factor.size
        cdef bint arrived = False
        self.rebuilds += 1
        self.active.factor.reset()
        for k in range(size):
            self.active.refactor_next()
            if self.active.factor.size == k:
                self.reset()
                break
            self.poll()
        self.active.set_multipliers()
        self.active.error = 0
        self.active.aim()
        while not arrived:
            self.active.advance(&arrived)
            self.poll()
        return 0

    cdef int sweep(self) except -1 nogil:
        cdef int row
        self.sweeps += 1
        for row in range(self.rows.n):
            self.pricing.sweep_row(row)
            self.active.work += self.rows.n
            self.poll()
        return 0

    cdef void refresh(self) noexcept nogil:
        cdef int row
        cdef double objective = 0.5 * dot(&self.active.w[0], &self.active.w[0], self.rows.width), capacity = 0
        self.rows.set_scores(&self.active.w[0])
        self.active.basis.set_slacks(self.rows)
        self.active.work += self.rows.n * (self.rows.width + PARTNERS)
        for row in range(self.rows.n):
            objective += self.active.capacity[row] * self.rows.slack[row]
            capacity += self.active.capacity[row]
        self.tolerance = ACCURACY * max(objective, 0) / capacity

    cdef Py_ssize_t shortlist(self) noexcept nogil:
        cdef int row
        cdef Py_ssize_t count = 0
        for row in range(self.rows.n):
            self.pricing.candidates[count] = self.pricing.worst(row)
            count += self.pricing.candidates[count].violation > self.tolerance
        qsort(self.pricing.candidates, count, sizeof(Candidate), by_violation)
        return count

    cdef int iterate(self, int64_t limit) except -1 nogil:
        cdef Py_ssize_t k, count
        cdef int64_t before, clean
        cdef double level = INFINITY
        cdef bint swept, idle = True
        cdef Candidate* c = self.pricing.candidates
        self.rebuild()
        clean = self.active.pivots
        while self.active.pivots < limit:
            self.rounds += 1
            self.refresh()
            count = 0 if idle else self.shortlist()
            swept = count == 0 or c[0].violation < P[0] * level
            if swept:
                self.sweep()
                count = self.shortlist()
                level = c[0].violation
            before = self.active.pivots
            for k in range(count):
                self.active.enter(c[k].row, c[k].partner, max(self.tolerance, P[1] * c[k].violation))
                if self.active.error > DRIFT:
                    self.rebuild()
                self.poll()
            idle = self.active.pivots == before
            if idle and swept:
                if clean == before:
                    break
                self.rebuild()
                clean = self.active.pivots
        return 0

    def forget(self):
        self.reset()

    def solve(self, double cost):
        cdef int64_t start = self.active.pivots, limit = 2000 * (self.rows.n + self.rows.d)
        cdef Py_ssize_t k
        for k in range(self.rows.n):
            self.active.capacity[k] = cost * self.shares[k]
        for k in range(self.active.factor.size):
            self.active.columns[k].pair.multiplier *= cost / self.cost
        self.cost = cost
        with nogil:
            self.iterate(start + limit)
        return *self.feasible_point(), *self.active_set(), self.active.pivots - start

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

    def restore(self, const Py_ssize_t[:, ::1] pairs, const double[::1] multipliers, double cost):
        """Start from what active_set() gave at `cost`, or from nothing if it is infeasible here."""
        cdef Py_ssize_t k, low, high, n = self.rows.n, count = pairs.shape[0]
        cdef bint valid = n <= count <= n + self.rows.d and multipliers.shape[0] == count
        self.reset()
        for k in range(count if valid else 0):
            low, high = pairs[k, 0], pairs[k, 1]
            valid = 0 <= low < high <= n and (k >= n or k == low or k == high)
            if not valid:
                break
            if k < n:
                self.active.basis.attach(k, self.rows.pair(low, high))
                self.active.capacity[k] = cost * self.shares[k]
            else:
                self.active.columns[k - n].pair = self.rows.pair(low, high)
                self.active.columns[k - n].pair.multiplier = multipliers[k]
        if valid and self.active.basis.sort():
            self.cost, self.active.factor.size = cost, count - n
            self.active.set_multipliers()
            for k in range(count):
                valid &= self.active.pair(k).multiplier >= -PIVOT * self.active.capacity[self.active.pair(k).low]
            if valid:
                return
        self.reset()

    def feasible_point(self):
        """w, and slacks that satisfy every constraint with it, whatever state the pivots left."""
        cdef Py_ssize_t k, n = self.rows.n
        cdef double[::1] w = np.multiply(self.active.w, 1 + 10 * ROUNDING), slack = np.empty(n)
        with nogil:
            self.rows.set_scores(&w[0])
            self.active.basis.set_slacks(self.rows)
            for k in range(n):
                self.rows.slack[k] = max(self.rows.slack[k], 0)
            self.sweep()
            for k in range(n):
                slack[k] = self.rows.slack[k] + max(self.pricing.worst(k).violation, 0)
        return w.base[:self.rows.d], slack.base
