# The active set and its pivots. Invariants between calls: the multipliers are nonnegative and
# fill every row's capacity, w - anchor is their combination of normals, and every
# active pair is tight.

cdef enum:
    NOTHING = -1  # as a blocking pair; 0..n-1 are slots of the basis and n + k is superbasic k
    # Work, in entries read: for a step along a path of the basis, and for looking at a pair at all.
    STEP_WORK = 4
    PAIR_WORK = 100


@cython.final
cdef class ActiveSet:
    cdef Rows rows
    cdef Basis basis
    cdef Factor factor
    cdef Column* columns      # the superbasic pairs in the factor's order, then the entering pair
    cdef void* storage        # their slots and entries
    cdef double[::1] w, anchor
    cdef double[::1] capacity  # C times each row's weight
    cdef double[::1] change    # of each column's multiplier, per unit step
    cdef double[::1] fall      # of the multiplier in slot moved[k], per unit step
    cdef int[::1] moved
    cdef Py_ssize_t moved_count
    cdef double[::1] room      # scratch by row
    cdef double error          # the largest Column.error since the last rebuild
    cdef bint spoilt           # the factor no longer matches the columns
    cdef bint tight            # false from aim() until advance() arrives
    cdef int64_t pivots, work

    def __cinit__(self, Rows rows):
        cdef Py_ssize_t k, length = rows.n + 1, count = rows.d + 1
        self.rows, self.basis, self.factor = rows, Basis(rows.n), Factor(rows.d, rows.width)
        self.columns = <Column*>allocate(count, sizeof(Column))
        self.storage = allocate(count * length, sizeof(int) + sizeof(float))
        for k in range(count):
            self.columns[k].slots = <int*>self.storage + 2 * k * length
            self.columns[k].entries = <float*>(self.columns[k].slots + length)
        self.w, self.anchor = np.zeros((2, rows.width))
        self.capacity, self.fall, self.room = np.zeros((3, length))
        self.change = np.zeros(padded(count))
        self.moved = np.zeros(length, np.intc)

    def __dealloc__(self):
        free(self.columns)
        free(self.storage)

    cdef inline Pair* pair(self, Py_ssize_t k) noexcept nogil:
        """Active pair k, of n + factor.size."""
        return &self.basis.pairs[k] if k < self.rows.n else &self.columns[k - self.rows.n].pair

    cdef inline void reset(self) noexcept nogil:
        cdef int row
        self.factor.reset()
        for row in range(self.rows.n):
            self.basis.attach(row, self.rows.pair(row, self.rows.n))

    cdef bint adopt(self, const Py_ssize_t[:, :] pairs, const double[:] multipliers) noexcept:
        """Take on a saved active set. False, leaving a reset due, unless it is a feasible basis."""
        cdef Py_ssize_t k, low, high, n = self.rows.n, count = multipliers.shape[0]
        cdef Pair* pair
        if not (n <= count <= n + self.rows.d and pairs.shape[0] == count and pairs.shape[1] == 2):
            return False
        for k in range(count):
            low, high = pairs[k, 0], pairs[k, 1]
            if not (0 <= low < high <= n and (k >= n or k == low or k == high)):
                return False
            if k < n:
                self.basis.attach(k, self.rows.pair(low, high))
            else:
                self.pair(k)[0] = self.rows.pair(low, high)
                self.pair(k).multiplier = multipliers[k]
        if not self.basis.sort():
            return False
        self.factor.size = count - n
        self.set_multipliers()
        for k in range(count):
            pair = self.pair(k)
            if not pair.multiplier >= -PERTURBATION * self.capacity[pair.low]:
                return False
        return True

    cdef kernel enter(self, Pair pair, double least) noexcept nogil:
        """If the pair is violated by more than `least`, raise its multiplier until it is tight."""
        cdef Column* column = &self.columns[self.factor.size]
        cdef Walk walk = self.basis.walk(pair.low, pair.high)
        cdef double violation, curvature, step
        cdef Py_ssize_t blocking
        self.work += STEP_WORK * (walk.length[0] + walk.length[1]) + PAIR_WORK
        if self.rows.demand(&pair) - self.basis.slack_sum(walk, self.rows) < least:
            return
        column.pair = pair
        self.basis.trace(column, walk)
        violation = self.reduce(column)
        if not (violation > least and violation > least + self.noise(column)):
            return
        self.factor.project()
        while True:
            # Find the direction that keeps the active pairs tight, and how far it can be followed.
            self.factor.cancel_pending(&self.change[0])
            curvature = self.factor.curvature()
            step = max(violation, 0) / curvature if curvature > 0 else INFINITY
            blocking = self.ratio_test(&step)
            self.pivots += 1
            if not step < INFINITY:  # only after a breakdown, as the multipliers are bounded
                self.error = INFINITY
                return
            # Follow it. Either the pair is now tight, or another leaves to make way for it.
            self.move_multipliers(step)
            add(&self.w[0], step, &self.factor.remainder[0], self.rows.width)
            violation -= step * curvature
            if blocking == NOTHING:
                self.factor.append()
                return
            if self.release(blocking):
                return
            if self.spoilt:
                if not self.refactor():
                    return
                self.reduce(&self.columns[self.factor.size])
                self.factor.project()

    cdef inline double reduce(self, Column* column) noexcept nogil:
        """Put the column's reduced normal in factor.remainder, and return its violation."""
        cdef double* normal = &self.factor.remainder[0]
        cdef double cost = column.pair.target
        cdef Pair* basic
        cdef Py_ssize_t k
        clear(normal, self.rows.width)
        self.rows.add_normal(normal, 1, &column.pair)
        for k in range(column.length):
            basic = &self.basis.pairs[column.slots[k]]
            self.rows.add_normal(normal, -column.entries[k], basic)
            cost -= column.entries[k] * basic.target
        column.error = 1
        self.work += (column.length + 1) * self.rows.width
        return cost - dot(normal, &self.w[0], self.rows.width)

    cdef inline double noise(self, const Column* column) noexcept nogil:
        """The rounding error to expect in the column's violation."""
        cdef double size = self.rows.magnitude(&column.pair)
        cdef Py_ssize_t k
        for k in range(column.length):
            size += self.rows.magnitude(&self.basis.pairs[column.slots[k]])
        return 2 * DBL_EPSILON * size

    cdef inline Py_ssize_t ratio_test(self, double* step) noexcept nogil:
        """Shorten `step` to where the first multiplier reaches zero, and return its pair."""
        cdef double* total = &self.basis.total[0]
        cdef double* falls = &self.fall[0]
        cdef int* moved = &self.moved[0]
        cdef Pair* pairs = self.basis.pairs
        cdef Column* column
        cdef Py_ssize_t e, k, count = 0, touched = 0, size = self.factor.size, blocking = NOTHING
        cdef double change, fall, noise = 0, longest = step[0]
        cdef int slot
        for e in range(size + 1):
            column, change = &self.columns[e], self.change[e]
            noise = max(noise, PIVOT * fabs(change))
            for k in range(column.length):
                total[column.slots[k]] += change * column.entries[k]
            touched += column.length
        # Gather the totals and clear them, by whichever route is shorter.
        if touched > self.rows.n:
            for slot in range(self.rows.n):
                moved[slot], falls[slot], total[slot] = slot, total[slot], 0
            count = self.rows.n
        else:
            for e in range(size + 1):
                for k in range(self.columns[e].length):
                    slot = self.columns[e].slots[k]
                    fall = total[slot]
                    moved[count], falls[count], total[slot] = slot, fall, 0
                    count += fall != 0
        self.work += STEP_WORK * touched
        for e in range(size):
            column, fall = &self.columns[e], -self.change[e]
            if column.pair.multiplier < longest * fall and fall > 0:
                longest, blocking = max(column.pair.multiplier, 0) / fall, self.rows.n + e
        for k in range(count):
            if pairs[moved[k]].multiplier < longest * falls[k] and falls[k] > noise:
                longest, blocking = max(pairs[moved[k]].multiplier, 0) / falls[k], moved[k]
        self.moved_count, step[0] = count, longest
        return blocking

    cdef inline void move_multipliers(self, double step) noexcept nogil:
        cdef Pair* pairs = self.basis.pairs
        cdef Py_ssize_t k
        for k in range(self.factor.size + 1):
            self.columns[k].pair.multiplier += step * self.change[k]
        for k in range(self.moved_count):
            pairs[self.moved[k]].multiplier -= step * self.fall[k]
        self.work += (self.factor.size + 1) * self.rows.width

    cdef inline bint release(self, Py_ssize_t blocking) noexcept nogil:
        """Make a pair inactive. True if the entering pair took its place in the basis."""
        cdef Py_ssize_t k, size = self.factor.size, leaving = blocking - self.rows.n
        cdef Column spare
        if leaving < 0:
            leaving = self.replace_basic(blocking)
            if leaving == size:
                return True
        self.factor.remove(leaving)
        spare = self.columns[leaving]
        for k in range(leaving, size):
            self.columns[k] = self.columns[k + 1]
        self.columns[size] = spare
        return False

    cdef inline Py_ssize_t replace_basic(self, int slot) noexcept nogil:
        """Move into `slot` a column that passes through it, and return which that was.

        The first such column keeps R triangular. But an outlier's pair is passed over if it can
        be: in the basis its rounding error would swamp every slack and reduced normal behind it.
        """
        cdef Py_ssize_t e, chosen = -1
        cdef double* entries = &self.change[0]
        cdef double ratio
        cdef Column* column
        for e in range(self.factor.size + 1):
            entries[e] = entry_at(&self.columns[e], slot)
            if entries[e] != 0 and (chosen < 0 or self.outlying(chosen) > self.outlying(e)):
                chosen = e
        self.basis.exchange(slot, self.columns[chosen].pair)
        self.basis.demand[slot] = self.rows.demand(&self.columns[chosen].pair)
        for e in range(self.factor.size + 1):
            if entries[e] != 0 and e != chosen:
                column, ratio = &self.columns[e], entries[e] / entries[chosen]
                self.basis.retrace(column)
                if e > chosen:
                    self.factor.subtract(e, ratio, chosen)
                else:
                    self.spoilt = True
                column.error += ratio * ratio * self.columns[chosen].error
                self.error = max(self.error, column.error)
        return chosen

    cdef inline bint outlying(self, Py_ssize_t column) noexcept nogil:
        return self.columns[column].pair.cost > OUTLYING * self.rows.usual_cost

    cdef inline void set_multipliers(self) noexcept nogil:
        """Recompute the basic multipliers from the capacities, and w from all multipliers."""
        cdef Py_ssize_t k
        cdef Pair* pair
        memcpy(&self.room[0], &self.capacity[0], self.rows.n * sizeof(double))
        for k in range(self.factor.size):
            pair = &self.columns[k].pair
            self.room[pair.low] -= pair.multiplier
            self.room[pair.high] -= pair.multiplier
        self.basis.set_multipliers(&self.room[0])
        memcpy(&self.w[0], &self.anchor[0], self.rows.width * sizeof(double))
        for k in range(self.rows.n + self.factor.size):
            self.rows.add_normal(&self.w[0], self.pair(k).multiplier, self.pair(k))
        self.work += self.rows.n * self.rows.width

    cdef inline bint refactor(self) noexcept nogil:
        """Factorise afresh. If the columns are dependent, reset and ask for a rebuild."""
        cdef Py_ssize_t _, size = self.factor.size
        self.factor.reset()
        for _ in range(size):
            self.refactor_next()
        return self.refactored(size)

    cdef kernel refactor_next(self) noexcept nogil:
        """Append the next column to a factor being rebuilt, unless it depends on the others."""
        cdef Column* column = &self.columns[self.factor.size]
        self.basis.retrace(column)
        self.reduce(column)
        self.factor.project()
        self.work += self.factor.size * self.rows.width
        if self.factor.curvature() > 0:
            self.factor.append()

    cdef inline bint refactored(self, Py_ssize_t size) noexcept nogil:
        self.spoilt = False
        if self.factor.size < size:
            self.reset()
            self.error = INFINITY
        return self.factor.size == size

    cdef kernel aim(self) noexcept nogil:
        """Make pending the move of w that would make every superbasic pair tight."""
        cdef Py_ssize_t k
        clear(&self.change[0], self.change.shape[0])
        for k in range(self.factor.size):
            self.change[k] = -self.reduce(&self.columns[k])
        self.factor.set_pending(&self.change[0])
        self.columns[self.factor.size].length = 0
        self.error, self.tight = 0, False

    cdef kernel advance(self) noexcept nogil:
        """Follow the pending move to its end, or release the first pair that blocks it."""
        cdef Py_ssize_t k, blocking, size = self.factor.size
        cdef double step = 1
        self.factor.cancel_pending(&self.change[0])
        blocking = self.ratio_test(&step)
        self.move_multipliers(step)
        for k in range(size):
            add(&self.w[0], -step * self.factor.R[k, size], &self.factor.Q[k, 0], self.rows.width)
            self.factor.R[k, size] *= 1 - step
        self.tight = blocking == NOTHING
        if not self.tight:
            self.pivots += 1
            self.release(blocking)
            if self.spoilt:
                self.refactor()
                self.aim()
