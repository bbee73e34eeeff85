# Finding violated pairs. A sweep gives each row its few most demanding partners among all rows;
# the rounds that follow look at those alone.
#
# A sweep need not visit most pairs. Rows are tiled by (y, score), and a plane is put under each
# tile's slacks. The loss is convex in the partner's y and in its score, so no row of a tile can
# demand more than a stand-in on that plane at one of the tile's four corners.

cdef enum:
    TILE = 32     # rows in a tile, which are compared at once
    PARTNERS = 8  # kept for each row: the best from each residue class of places in a tile
    BUCKETS = 256  # of the counting sort that orders violations
    NOISE_BITS = 10  # of a draw, which pick a run of noise: few enough that all stay in cache

NOISE = scatter((1 << NOISE_BITS) + TILE)
# A strip holds this times the square root of the number of tiles. It affects only the time.
cdef double STRIP_TILES = 0.5


cdef struct Tile:
    double y[TILE]
    double score[TILE]
    double slack[TILE]


cdef struct Candidate:
    double violation
    int row
    int partner


cdef inline double excess(
    Loss loss, double y, double score, const Tile* tile, Py_ssize_t place
) noexcept nogil:
    """The slack that a tile's row demands of a row with this y and score."""
    return pair_loss(loss, tile.y[place] - y, tile.score[place] - score) - tile.slack[place]


cdef inline double corner_excess(
    Loss loss, double y, double score, const Tile* tile, Py_ssize_t place
) noexcept nogil:
    cdef double demand = pair_loss(loss, tile.y[place] - y, tile.score[place] - score)
    return positive(demand) - tile.slack[place]


cdef inline void set_corners(
    const Tile* tile, bint level, Tile* corners, Py_ssize_t place
) noexcept nogil:
    """Put the tile's stand-ins at `place` in four tiles. Least squares tilts the plane."""
    cdef double y_low = INFINITY, y_high = -INFINITY, f_low = INFINITY, f_high = -INFINITY
    cdef double y_mean = 0, f_mean = 0, yy = 0, yf = 0, ff = 0, yz = 0, fz = 0, y, f
    cdef double y_slope = 0, f_slope = 0, base = INFINITY
    cdef Py_ssize_t k
    for k in range(TILE):
        y_low, y_high = min(y_low, tile.y[k]), max(y_high, tile.y[k])
        f_low, f_high = min(f_low, tile.score[k]), max(f_high, tile.score[k])
        y_mean += (tile.y[k] - tile.y[0]) / TILE
        f_mean += (tile.score[k] - tile.score[0]) / TILE
    for k in range(TILE):
        y, f = tile.y[k] - tile.y[0] - y_mean, tile.score[k] - tile.score[0] - f_mean
        yy, yf, ff = yy + y * y, yf + y * f, ff + f * f
        yz, fz = yz + y * (tile.slack[k] - tile.slack[0]), fz + f * (tile.slack[k] - tile.slack[0])
    if not level:
        yy, ff = TILE_RIDGE * yy + TINY, TILE_RIDGE * ff + TINY
        y_slope = (yz - yf / ff * fz) / (yy - yf / ff * yf)
        f_slope = (fz - yf * y_slope) / ff
    for k in range(TILE):
        y, f = tile.y[k] - y_low, tile.score[k] - f_low
        base = min(base, tile.slack[k] - y_slope * y - f_slope * f)
    for k in range(4):
        y, f = y_high if k & 1 else y_low, f_high if k & 2 else f_low
        corners[k].y[place], corners[k].score[place] = y, f
        corners[k].slack[place] = base + y_slope * (y - y_low) + f_slope * (f - f_low)


@cython.final
cdef class Pricing:
    cdef Rows rows
    cdef Py_ssize_t tile_count
    cdef Tile* tiles
    cdef Tile* corners        # four tiles of stand-ins for every TILE tiles
    cdef int[::1] members     # the row at each place of each tile; the last row fills the last tile
    cdef int[:, ::1] partners
    cdef Candidate* found     # the shortlist in order of rows
    cdef Candidate* candidates  # the shortlist, worst first
    cdef Py_ssize_t count
    cdef double largest       # violation on it
    cdef const double[::1] noise
    cdef uint32_t draw        # a congruential generator, whose top bits pick a run of noise
    cdef int64_t work

    def __cinit__(self, Rows rows):
        cdef int k
        self.rows, self.noise = rows, NOISE
        self.tile_count = (rows.n + TILE - 1) // TILE
        self.tiles = <Tile*>allocate(self.tile_count, sizeof(Tile))
        self.corners = <Tile*>allocate(4 * (self.tile_count // TILE + 1), sizeof(Tile))
        for k in range(4 * TILE):  # places past the last tile demand nothing
            self.corners[self.tile_count // TILE * 4 + k // TILE].slack[k % TILE] = INFINITY
        self.members = np.arange(self.tile_count * TILE, dtype=np.intc)
        self.partners = np.zeros((rows.n, PARTNERS), np.intc)
        self.found = <Candidate*>allocate(2 * rows.n, sizeof(Candidate))
        self.candidates = self.found + rows.n

    def __dealloc__(self):
        free(self.tiles)
        free(self.corners)
        free(self.found)

    cdef kernel set_tiles(self) noexcept nogil:
        """Cut the rows into strips by y, and each strip into tiles by score."""
        cdef Py_ssize_t k, place, n = self.rows.n
        cdef Py_ssize_t strip = TILE * <Py_ssize_t>(1 + STRIP_TILES * sqrt(self.tile_count))
        cdef int* members = &self.members[0]
        cdef double* score = &self.rows.score[0]
        cdef Tile* tile
        cdef int row
        for k in range(n):  # an insertion sort, as the last sweep's order is nearly right
            row, place = members[k], k
            while place > k - k % strip and score[members[place - 1]] > score[row]:
                members[place] = members[place - 1]
                place -= 1
            members[place] = row
        for k in range(self.tile_count * TILE):
            row, tile, place = members[min(k, n - 1)], &self.tiles[k // TILE], k % TILE
            members[k] = row
            tile.y[place], tile.score[place] = self.rows.y[row], score[row]
            tile.slack[place] = self.rows.slack[row]
        for k in range(self.tile_count):
            # The counting loss is monotone but not convex, so its plane must be level.
            set_corners(
                &self.tiles[k], self.rows.loss.counting, &self.corners[k // TILE * 4], k % TILE
            )

    cdef kernel search(
        self, double y, double score, double slack, double blur, int* partners
    ) noexcept nogil:
        """Find partners for a row: its most violated pairs, or else some nearly tight ones.

        Violations are first shrunk at random by up to the share `blur`. Without that, rows with
        tied y all choose the same few partners, and one pivot settles the lot.
        """
        cdef double gap = self.rows.loss.dead_zone
        # Constant flags let the compiler write one branch-free loop for each kind of loss.
        if self.rows.loss.counting and self.rows.loss.squared:
            self.search_by(Loss(gap, True, True), y, score, slack, blur, partners)
        elif self.rows.loss.counting:
            self.search_by(Loss(gap, False, True), y, score, slack, blur, partners)
        elif self.rows.loss.squared:
            self.search_by(Loss(gap, True, False), y, score, slack, blur, partners)
        else:
            self.search_by(Loss(gap, False, False), y, score, slack, blur, partners)

    cdef inline void search_by(
        self, Loss loss, double y, double score, double slack, double blur, int* partners
    ) noexcept nogil:
        cdef double best[TILE]
        cdef int64_t source[TILE]  # the tile that each best came from
        cdef double bound[TILE]
        cdef Py_ssize_t chosen[TILE + 1]
        cdef Py_ssize_t k, place, top, count, last, first = 0
        cdef const Tile* tile
        cdef double value, record
        cdef int64_t number
        cdef uint32_t draw = self.draw
        cdef const double* noise
        for place in range(TILE):
            best[place], source[place] = -INFINITY, 0
        while first < self.tile_count:
            tile = &self.corners[first // TILE * 4]
            count = 0
            for place in range(TILE):
                bound[place] = max(
                    corner_excess(loss, y, score, tile, place),
                    corner_excess(loss, y, score, tile + 1, place),
                    corner_excess(loss, y, score, tile + 2, place),
                    corner_excess(loss, y, score, tile + 3, place),
                )
                count += not bound[place] < slack
            last, count = min(TILE, self.tile_count - first) if count else 0, 0
            for place in range(last):
                chosen[count] = first + place
                count += not bound[place] < slack
            chosen[count], k = -1, 0  # a counted loop would be fused with the next, unvectorised
            while chosen[k] >= 0:
                tile, number = &self.tiles[chosen[k]], chosen[k]
                k += 1
                draw = draw * 1664525u + 1013904223u  # the generator of Numerical Recipes
                noise = &self.noise[draw >> (32 - NOISE_BITS)]
                for place in range(TILE):
                    value, record = excess(loss, y, score, tile, place) - slack, best[place]
                    value *= 1 - blur * noise[place]
                    source[place] = max(source[place], number & -<int64_t>(value > record))
                    best[place] = value if value > record else record
            self.work += TILE * (4 + count)
            first += TILE
        self.draw = draw
        for k in range(PARTNERS):
            top = k
            for count in range(1, TILE // PARTNERS):
                place = k + count * PARTNERS
                top = place if best[place] > best[top] else top
            if best[top] > -INFINITY:
                partners[k] = self.members[source[top] * TILE + top]

    cdef inline Candidate greediest(
        self, double y, double score, const int* partners, double floor
    ) noexcept nogil:
        """The partner, or the ground, that demands the most slack of a row, and how much."""
        cdef Candidate best = Candidate(floor, 0, self.rows.n)
        cdef Loss loss = self.rows.loss
        cdef double value
        cdef int k, other
        for k in range(PARTNERS):
            other = partners[k]
            value = pair_loss(loss, self.rows.y[other] - y, self.rows.score[other] - score)
            value -= self.rows.slack[other]
            best.partner += (other - best.partner) & -<int>(value > best.violation)
            best.violation = max(value, best.violation)
        return best

    cdef inline Candidate worst(self, int row) noexcept nogil:
        """The most violated of the row's pairs with its kept partners and with the ground."""
        cdef Candidate best = self.greediest(
            self.rows.y[row], self.rows.score[row], &self.partners[row, 0], self.rows.floor[row]
        )
        if best.partner == row:  # it asks more than the floor only of a negative slack
            best = Candidate(self.rows.floor[row], row, self.rows.n)
        return Candidate(best.violation - self.rows.slack[row], row, best.partner)

    cdef kernel shortlist(self, double tolerance) noexcept nogil:
        """List the worst pair of each row that has one violated by more than `tolerance`."""
        cdef int starts[BUCKETS + 1]
        cdef Py_ssize_t k, count = 0
        cdef double largest = 0
        for k in range(self.rows.n):
            self.found[count] = self.worst(k)
            largest = max(largest, self.found[count].violation)
            count += self.found[count].violation > tolerance
        memset(starts, 0, sizeof(starts))
        for k in range(count):  # a counting sort: the order need only be rough
            starts[bucket(self.found[k].violation, largest) + 1] += 1
        for k in range(BUCKETS):
            starts[k + 1] += starts[k]
        for k in range(count):
            self.candidates[starts[bucket(self.found[k].violation, largest)]] = self.found[k]
            starts[bucket(self.found[k].violation, largest)] += 1
        self.count, self.largest = count, largest


cdef inline int bucket(double violation, double largest) noexcept nogil:
    return <int>((BUCKETS - 1) * (1 - sqrt(violation / largest))) if violation < largest else 0
