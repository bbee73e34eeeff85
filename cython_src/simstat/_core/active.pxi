# The active set and its pivots. Invariants between calls: the multipliers are nonnegative and
# fill every row's capacity, w is their combination of normals, and every active pair is tight.

cdef enum:
    NOTHING = -1  # as a blocking pair; 0..n-1 are slots of the basis and n + k is superbasic k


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
    cdef int64_t pivots, work
    cdef int64_t[::1] stats

    def __cinit__(self, Rows rows):
        cdef Py_ssize_t k, length = rows.n + 1, count = rows.d + 1
        self.rows, self.basis, self.factor = rows, Basis(rows.n), Factor(rows.d, rows.width)
        self.columns = <Column*>allocate(count * sizeof(Column))
        self.storage = allocate(count * length * (sizeof(int) + sizeof(float)))
        for k in range(count):
            self.columns[k].slots = <int*>self.storage + 2 * k * length
            self.columns[k].entries = <float*>(self.columns[k].slots + length)
        self.w, self.anchor = np.zeros((2, rows.width))
        self.capacity, self.fall, self.room = np.zeros((3, length))
        self.change = np.zeros(padded(count))
        self.moved = np.zeros(length, np.intc)
        self.stats = np.zeros(10, np.int64)

    def __dealloc__(self):
        free(self.columns)
        free(self.storage)

    cdef inline Pair* pair(self, Py_ssize_t k) noexcept nogil:
        """Active pair k, of n + factor.size."""
        return &self.basis.pairs[k] if k < self.rows.n else &self.columns[k - self.rows.n].pair

    cdef kernel enter(self, int one, int other, double tolerance) noexcept nogil:
        """If the pair is violated, raise its multiplier until it is tight, and make it active."""
        cdef Column* column = &self.columns[self.factor.size]
        cdef double violation, curvature, step
        cdef Py_ssize_t blocking
        column.pair = self.rows.pair(one, other)
        self.basis.trace(column)
        violation = self.reduce(column)
        self.stats[0] += 1
        self.stats[1] += column.length
        if not violation > tolerance + ROUNDING * column.pair.cost:
            return
        self.stats[2] += 1
        self.factor.project()
        while True:
            self.factor.cancel_pending(&self.change[0])
            curvature = self.factor.curvature()
            step = max(violation, 0) / curvature if curvature > 0 else INFINITY
            blocking = self.ratio_test(&step)
            self.stats[3] += self.moved_count
            self.stats[4] += self.factor.size
            self.stats[5] += step < 1e-7 * self.capacity[0]
            if not step < INFINITY:  # only after a breakdown, as the multipliers are bounded
                self.error = INFINITY
                return
            self.move_multipliers(step)
            add(&self.w[0], step, &self.factor.remainder[0], self.rows.width)
            violation -= step * curvature
            if blocking == NOTHING:
                self.factor.append()
                return
            if self.release(blocking):
                self.stats[6] += 1
                return

    cdef inline double reduce(self, Column* column) noexcept nogil:
        """Put the column's reduced normal in factor.remainder, and return its violation."""
        cdef double* normal = &self.factor.remainder[0]
        cdef double cost = column.pair.cost
        cdef Pair* basic
        cdef Py_ssize_t k
        clear(normal, self.rows.width)
        self.rows.add_normal(normal, 1, &column.pair)
        for k in range(column.length):
            basic = &self.basis.pairs[column.slots[k]]
            self.rows.add_normal(normal, -column.entries[k], basic)
            cost -= column.entries[k] * basic.cost
        column.error = 1
        self.work += (column.length + 1) * self.rows.width
        return cost - dot(normal, &self.w[0], self.rows.width)

    cdef inline Py_ssize_t ratio_test(self, double* step) noexcept nogil:
        """Shorten `step` to where the first multiplier reaches zero, and return its pair."""
        cdef double* total = &self.basis.total[0]
        cdef double* falls = &self.fall[0]
        cdef int* moved = &self.moved[0]
        cdef Pair* pairs = self.basis.pairs
        cdef Column* column
        cdef Py_ssize_t e, k, count = 0, size = self.factor.size, blocking = NOTHING
        cdef double change, fall, noise = 0, longest = step[0]
        cdef int slot
        for e in range(size + 1):
            column, change = &self.columns[e], self.change[e]
            noise = max(noise, PIVOT * fabs(change))
            for k in range(column.length):
                total[column.slots[k]] += change * column.entries[k]
            self.work += column.length
        for e in range(size + 1):
            column, fall = &self.columns[e], -self.change[e]
            if fall > noise and column.pair.multiplier < longest * fall:
                longest, blocking = max(column.pair.multiplier, 0) / fall, self.rows.n + e
            for k in range(column.length):
                slot = column.slots[k]
                moved[count], falls[count] = slot, total[slot]
                count += total[slot] != 0
                total[slot] = 0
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
        self.pivots += 1
        self.work += (self.factor.size + 1) * self.rows.width

    cdef inline bint release(self, Py_ssize_t blocking) noexcept nogil:
        """Make a pair inactive. True if the entering pair took its place in the basis."""
        cdef Py_ssize_t size = self.factor.size, leaving = blocking - self.rows.n
        cdef Column spare
        if leaving < 0:
            leaving = self.replace_basic(blocking)
            if leaving == size:
                return True
        self.factor.remove(leaving)
        spare = self.columns[leaving]
        memmove(&self.columns[leaving], &self.columns[leaving + 1], (size - leaving) * sizeof(Column))
        self.columns[size] = spare
        return False

    cdef inline Py_ssize_t replace_basic(self, int slot) noexcept nogil:
        """Move into `slot` the first column that passes through it, and return which that was."""
        cdef Py_ssize_t e, first = -1
        cdef double entry, pivot = 0
        cdef Column* column
        for e in range(self.factor.size + 1):
            column = &self.columns[e]
            entry = entry_at(column, slot)
            if entry == 0:
                continue
            if first < 0:
                first, pivot = e, entry
                self.basis.exchange(slot, column.pair)
            else:
                self.factor.subtract(e, entry / pivot, first)
                self.basis.trace(column)
                self.stats[7] += 1
                column.error += (entry / pivot) ** 2 * self.columns[first].error
                self.error = max(self.error, column.error)
        return first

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

    cdef kernel refactor_next(self) noexcept nogil:
        """Append the next column to a factor being rebuilt, unless it depends on the others."""
        cdef Column* column = &self.columns[self.factor.size]
        self.basis.trace(column)
        self.reduce(column)
        self.factor.project()
        self.work += self.factor.size * self.rows.width
        if self.factor.curvature() > 0:
            self.factor.append()

    cdef kernel aim(self) noexcept nogil:
        """Make pending the move of w that would make every superbasic pair tight."""
        cdef Py_ssize_t k
        clear(&self.change[0], self.change.shape[0])
        for k in range(self.factor.size):
            self.change[k] = -self.reduce(&self.columns[k])
        self.factor.set_pending(&self.change[0])
        self.columns[self.factor.size].length = 0

    cdef kernel advance(self, bint* arrived) noexcept nogil:
        """Follow the pending move to its end, or release the first pair that blocks it."""
        cdef Py_ssize_t k, blocking, size = self.factor.size
        cdef double step = 1
        self.factor.cancel_pending(&self.change[0])
        blocking = self.ratio_test(&step)
        self.move_multipliers(step)
        for k in range(size):
            add(&self.w[0], -step * self.factor.R[k, size], &self.factor.Q[k, 0], self.rows.width)
            self.factor.R[k, size] *= 1 - step
        arrived[0] = blocking == NOTHING
        if arrived[0]:
            self.pivots -= 1
        else:
            self.release(blocking)
