# The matching basis B: n tight pairs, one leaving each row. Following them from any row ends at
# the ground or goes round one odd cycle, so solving with B is a walk with alternating signs.

cdef struct Column:
    # A pair outside the basis, and its sparse column B^-1 N. Entries are multiples of one half,
    # so they are exact.
    Pair pair
    int length
    int* slots
    float* entries
    double error  # variance of the rounding error in its reduced normal; 1 when fresh


cdef inline double entry_at(const Column* column, int slot) noexcept nogil:
    cdef Py_ssize_t k
    cdef int halves = 0
    for k in range(column.length):
        halves += <int>(2 * column.entries[k]) & -<int>(column.slots[k] == slot)
    return 0.5 * halves


@cython.final
cdef class Basis:
    cdef int n
    cdef Pair* pairs       # by slot; a pair keeps its slot for as long as it is basic
    cdef int[::1] parent   # the other end of the pair leaving each row; the ground is its own
    cdef int[::1] slot     # that pair's slot
    cdef int[::1] order    # after sort(): parents before children, bar one row on each cycle
    cdef int[::1] closes   # after sort(): whether the row is that exception
    cdef int[::1] trail    # scratch: rows being walked
    cdef int64_t[::1] seen  # scratch: the value of `clock` when a walk last passed the row
    cdef int64_t clock
    cdef double[::1] total  # scratch by slot, zero between uses

    def __cinit__(self, int n):
        self.n = n
        self.pairs = <Pair*>allocate(n * sizeof(Pair))
        self.parent, self.slot, self.order, self.closes, self.trail = np.zeros((5, n + 1), np.intc)
        self.seen = np.zeros(n + 1, np.int64)
        self.total = np.zeros(n)
        self.parent[n] = n

    def __dealloc__(self):
        free(self.pairs)

    cdef inline void attach(self, int row, Pair pair) noexcept nogil:
        """Make `pair` the one leaving `row`, in a basis being built from nothing."""
        self.pairs[row] = pair
        self.parent[row] = pair.low + pair.high - row
        self.slot[row] = row

    cdef inline void trace(self, Column* column) noexcept nogil:
        """Fill in the column of column.pair."""
        if not self.trace_even_cycle(column):
            self.trace_to_roots(column)

    cdef inline bint trace_even_cycle(self, Column* column) noexcept nogil:
        """The usual case: the walks from the two ends meet and cancel, far short of the root."""
        cdef int* parent = &self.parent[0]
        cdef int64_t* seen = &self.seen[0]
        cdef int one = column.pair.low, other = column.pair.high, ground = self.n
        cdef int64_t start = self.clock + 2 - self.clock % 2, now = start
        cdef int first = -1, second = -1, k
        cdef bint one_live = True, other_live = True
        # The two walks take turns, stamping even and odd times. Each stops on a stamp of its own.
        while one_live or other_live:
            if one_live:
                if one == ground or seen[one] >= start:
                    one_live = False
                    if one != ground and seen[one] % 2 == 1:
                        first, second = (now - start) // 2, (seen[one] - start) // 2
                        break
                else:
                    seen[one] = now
                    one = parent[one]
            if other_live:
                if other == ground or seen[other] >= start:
                    other_live = False
                    if other != ground and seen[other] % 2 == 0:
                        first, second = (seen[other] - start) // 2, (now - start) // 2
                        break
                else:
                    seen[other] = now + 1
                    other = parent[other]
            now += 2
        self.clock = now + 2
        if (first + second) % 2 == 0:
            return False
        one, other = column.pair.low, column.pair.high
        for k in range(first):
            column.slots[k], column.entries[k] = self.slot[one], 1 - 2 * (k & 1)
            one = parent[one]
        for k in range(second):
            column.slots[first + k], column.entries[first + k] = self.slot[other], 1 - 2 * (k & 1)
            other = parent[other]
        column.length = first + second
        return True

    cdef inline void trace_to_roots(self, Column* column) noexcept nogil:
        cdef int k, slot, count = self.spread(column.pair.low, column.slots, 0)
        count = self.spread(column.pair.high, column.slots, count)
        column.length = 0
        for k in range(count):
            slot = column.slots[k]
            column.slots[column.length], column.entries[column.length] = slot, self.total[slot]
            column.length += self.total[slot] != 0
            self.total[slot] = 0

    cdef inline int spread(self, int row, int* slots, int count) noexcept nogil:
        """Add B^-1 e_row to `total`, appending the slots it touches first to slots[:count]."""
        cdef int length = 0, k, slot
        cdef double amount = 1
        self.clock += 1
        while row != self.n and self.seen[row] != self.clock:
            self.seen[row] = self.clock
            self.trail[length] = row
            length += 1
            row = self.parent[row]
        for k in range(length):
            if self.trail[k] == row:  # the cycle starts here, and its two ends share the amount
                amount *= 0.5
            slot = self.slot[self.trail[k]]
            slots[count] = slot
            count += self.total[slot] == 0
            self.total[slot] += amount
            amount = -amount
        return count

    cdef inline void exchange(self, int slot, Pair entering) noexcept nogil:
        """Put `entering` in `slot`, reversing the path from one of its ends to the old pair."""
        cdef Pair* leaving = &self.pairs[slot]
        cdef int last = leaving.low if self.slot[leaving.low] == slot else leaving.high
        cdef int one = entering.low, other = entering.high, row, behind, ahead
        while one != last and other != last:
            one, other = self.parent[one], self.parent[other]
        row = entering.low if one == last else entering.high
        behind = entering.low + entering.high - row
        leaving[0] = entering
        while True:
            ahead = self.parent[row]
            self.parent[row] = behind
            self.slot[row], slot = slot, self.slot[row]
            if row == last:
                return
            behind, row = row, ahead

    cdef inline bint sort(self) noexcept nogil:
        """Fill in `order` and `closes`. False if a cycle is even, which makes B singular."""
        cdef int first, row, length, k, count = 0
        cdef int64_t start = self.clock + 1, now = start
        cdef int64_t* seen = &self.seen[0]
        cdef bint regular = True
        seen[self.n] = now
        for first in range(self.n):
            row, length = first, 0
            while seen[row] < start:
                now += 1
                seen[row] = now
                self.trail[length] = row
                self.closes[row] = False
                length += 1
                row = self.parent[row]
            if seen[row] > now - length:
                self.closes[self.trail[length - 1]] = True
                regular &= (now - seen[row]) % 2 == 0
            for k in range(length):
                self.order[count + k] = self.trail[length - 1 - k]
            count += length
        self.clock = now
        return regular

    cdef inline void set_slacks(self, Rows rows) noexcept nogil:
        """Solve for the slacks that make every basic pair tight."""
        cdef int k, row, other
        cdef double value, sign
        self.sort()
        for k in range(self.n):
            row = self.order[k]
            value = rows.loss(&self.pairs[self.slot[row]])
            other = self.parent[row]
            if self.closes[row]:
                sign = -1
                while other != row:
                    value += sign * rows.loss(&self.pairs[self.slot[other]])
                    sign, other = -sign, self.parent[other]
                rows.slack[row] = 0.5 * value
            else:
                rows.slack[row] = value - rows.slack[other]

    cdef inline void set_multipliers(self, double* room) noexcept nogil:
        """Solve for the multipliers that fill each row's `room`, which is overwritten."""
        cdef int k, row, other
        cdef double amount
        self.sort()
        for k in range(self.n - 1, -1, -1):
            row = self.order[k]
            amount = 0.5 * room[row] if self.closes[row] else room[row]
            self.pairs[self.slot[row]].multiplier = amount
            other = self.parent[row]
            room[other] -= amount
            while self.closes[row] and other != row:
                amount = -amount
                self.pairs[self.slot[other]].multiplier += amount
                other = self.parent[other]
