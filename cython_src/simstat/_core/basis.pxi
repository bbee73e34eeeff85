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


cdef struct Walk:
    # For each of two rows: where its walk along the basis stopped, and after how many pairs.
    int end[2]
    int length[2]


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
    cdef int[::1] trail    # scratch: the rows or slots that a walk has passed
    cdef int64_t[::1] seen  # scratch: the value of `clock` when a walk last passed the row
    cdef int64_t clock
    cdef double[::1] demand  # by slot: Rows.demand at the last scores
    cdef double[::1] total  # scratch by slot, zero between uses

    def __cinit__(self, int n):
        self.n = n
        self.pairs = <Pair*>allocate(n, sizeof(Pair))
        self.parent, self.slot, self.order, self.closes = np.zeros((4, n + 1), np.intc)
        self.trail = np.zeros(2 * n + 2, np.intc)
        self.seen = np.zeros(n + 1, np.int64)
        self.total, self.demand = np.zeros((2, n))
        self.parent[n] = n

    def __dealloc__(self):
        free(self.pairs)

    cdef inline void attach(self, int row, Pair pair) noexcept nogil:
        """Make `pair` the one leaving `row`, in a basis being built from nothing."""
        self.pairs[row] = pair
        self.parent[row] = pair.low + pair.high - row
        self.slot[row] = row

    cdef inline Walk walk(self, int one, int other) noexcept nogil:
        """Follow the basis from two rows by turns, until the walks meet or both have ended.

        Step k of the walk on side 0 or 1 is recorded at 2k + side, and stamps its row likewise.
        """
        cdef int* parent = &self.parent[0]
        cdef int* slot = &self.slot[0]
        cdef int* trail = &self.trail[0]
        cdef int64_t* seen = &self.seen[0]
        cdef int64_t start = self.clock + 1, step = 0, met
        cdef int side
        cdef Walk walk
        seen[self.n] = start + 4 * self.n  # the ground stops every walk
        while True:
            if seen[one] >= start:
                side = 0
                break
            seen[one], trail[step], one = start + step, slot[one], parent[one]
            if seen[other] >= start:
                side = 1
                break
            seen[other], trail[step + 1], other = start + step + 1, slot[other], parent[other]
            step += 2
        step += side
        if side:
            one, other = other, one
        walk.end[side], walk.length[side], met = one, step // 2, seen[one] - start
        if one != self.n and met & 1 != side:
            walk.end[1 - side], walk.length[1 - side] = one, met // 2
        else:  # that walk ended by itself, and the other goes on alone
            step += 1
            while seen[other] < start:
                seen[other], trail[step], other = start + step, slot[other], parent[other]
                step += 2
            walk.end[1 - side], walk.length[1 - side], met = other, step // 2, seen[other] - start
            if other != self.n and met & 1 == side:
                walk.end[side], walk.length[side] = other, met // 2
        self.clock = start + step
        return walk

    cdef inline double slack_sum(self, Walk walk, Rows rows) noexcept nogil:
        """The two rows' slacks under this basis but the last scores: a cheap screen."""
        cdef double total = 0, value
        cdef int side, k
        for side in range(2):
            value = rows.slack[walk.end[side]]
            for k in range(walk.length[side] - 1, -1, -1):
                value = self.demand[self.trail[2 * k + side]] - value
            total += value
        return total

    cdef inline void trace(self, Column* column, Walk walk) noexcept nogil:
        """Fill in the column of column.pair, from the walk just made from its two rows."""
        cdef int side, k, count = 0
        cdef bint cancels = walk.end[0] == self.n or (walk.length[0] + walk.length[1]) & 1
        if walk.end[0] != walk.end[1] or not cancels:
            self.trace_to_roots(column)
            return
        for side in range(2):
            for k in range(walk.length[side]):
                column.slots[count + k] = self.trail[2 * k + side]
                column.entries[count + k] = 1 - 2 * (k & 1)
            count += walk.length[side]
        column.length = count

    cdef inline void retrace(self, Column* column) noexcept nogil:
        self.trace(column, self.walk(column.pair.low, column.pair.high))

    cdef inline void trace_to_roots(self, Column* column) noexcept nogil:
        """The rarer case, in which the two walks neither cancel nor both reach the ground."""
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
        cdef int slot, start
        cdef int64_t now = self.clock + 1
        cdef double amount = 1
        self.clock = self.seen[self.n] = now
        while self.seen[row] != now:
            self.seen[row], slot = now, self.slot[row]
            slots[count] = slot
            count += self.total[slot] == 0
            self.total[slot] += amount
            row, amount = self.parent[row], -amount
        start = row
        while row != self.n:  # back at the start of a cycle, whose two ends share the amount
            self.total[self.slot[row]] += 0.5 * amount
            row, amount = self.parent[row], -amount
            if row == start:
                break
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

    cdef kernel set_slacks(self, Rows rows) noexcept nogil:
        """Solve for the slacks that make every basic pair tight."""
        cdef int k, row, other
        cdef double value, sign
        for k in range(self.n):
            self.demand[k] = rows.demand(&self.pairs[k])
        self.sort()
        for k in range(self.n):
            row = self.order[k]
            value = self.demand[self.slot[row]]
            other = self.parent[row]
            if self.closes[row]:
                sign = -1
                while other != row:
                    value += sign * self.demand[self.slot[other]]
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
