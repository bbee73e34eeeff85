# Splitting a curve into bends, and the searches along a logarithmic scale that set its smoothing.

from scipy.linalg.cython_lapack cimport dsygv

cdef enum:
    # The points on the scale for REML, and for the evidence.
    COARSE = 60
    FINE = 100
    # So many factors, each near the middle of its range, multiply without overflowing.
    FACTORS = 6

# This share of its diagonal keeps a matrix definite in spite of rounding.
cdef double JITTER = 1e-12
# REML's scale runs from a penalty that leaves the weakest bend almost whole to one that leaves the
# strongest a third of a percent. The floors serve where no row feels a bend.
cdef double LIGHTEST = 0.01, HEAVIEST = 300, LIGHTEST_FLOOR = 1e-10, HEAVIEST_FLOOR = 1e-6
# The bends' variance is sought from this share of the least noise, which is as good as none, to
# this multiple of the largest square.
cdef double NEGLIGIBLE = 1e-4, AMPLE = 100


def diagonalise(gram, penalty):
    """Coordinates in which ``unit * penalty`` is the identity and ``gram`` is diagonal.

    Returns the unit, that diagonal from the least up, and the vectors as columns, without the two
    that span the straight lines.
    """
    cdef list held = []
    cdef int size = len(gram), bends = size - 2, room = 3 * size, failed, i, j
    require(bends > 0)
    cdef const double* own = read(held, gram, size * size)
    cdef const double* roughness = read(held, penalty, size * size)
    cdef double* vectors = scratch(held, size * (2 * size + 1) + room)
    cdef double* both = vectors + size * size
    cdef double* shares = both + size * size
    cdef double unit = 0, trace = 0, share
    for i in range(size):
        unit, trace = unit + own[i * (size + 1)], trace + roughness[i * (size + 1)]
    unit /= trace
    for i in range(size * size):
        vectors[i], both[i] = own[i], own[i] + unit * roughness[i]
    for i in range(size):
        both[i * (size + 1)] *= 1 + JITTER
    both[size * size - 1] += JITTER * own[0]
    dsygv(&ONE, "V", "L", &size, vectors, &size, both, &size, shares, shares + size, &room, &failed)
    cdef cnp.ndarray ratios = empty(bends), columns = empty(size, bends)
    for i in range(bends):
        share = min(max(shares[i], 0.0), 1 - JITTER)
        start_of(ratios)[i] = share / (1 - share)
        for j in range(size):
            start_of(columns)[j * bends + i] = vectors[i * size + j] / sqrt(1 - share)
    return unit, ratios, columns


cdef void spread(double low, double high, int points, double* grid) noexcept:
    cdef double step = pow(high / low, 1.0 / (points - 1))
    cdef int g
    grid[0] = low
    for g in range(1, points):
        grid[g] = grid[g - 1] * step


cdef void deviances(
    const double* variances, const double* squares, int bends, const double* grid, int points,
    double* out,
) noexcept:
    """Sum log(v) + square / v, less a constant, where v is a variance plus a point of the grid."""
    cdef double[FINE] product
    cdef double scale = 1 / sqrt(grid[0] * grid[points - 1])
    cdef int k, g
    for g in range(points):
        out[g], product[g] = 0, 1
    for k in range(bends):
        for g in range(points):
            out[g] += squares[k] / (variances[k] + grid[g])
            product[g] *= (variances[k] + grid[g]) * scale
        if k % FACTORS == FACTORS - 1 or k == bends - 1:
            for g in range(points):
                out[g], product[g] = out[g] + log(product[g]), 1


cdef int least(const double* values, int size) noexcept:
    cdef int best = 0, k
    for k in range(size):
        if values[k] < values[best]:
            best = k
    return best


def restricted_optimum(information, scores, double dispersion):
    """The penalty with the greatest restricted likelihood, for bends from the weakest up."""
    cdef list held = []
    cdef int bends = len(information), k
    require(bends > 0)
    cdef const double* ratio = read(held, information, bends)
    cdef const double* score = read(held, scores, bends)
    cdef double* squares = scratch(held, bends)
    cdef double[COARSE] grid, deviance
    spread(
        max(LIGHTEST * ratio[0], LIGHTEST_FLOOR), max(HEAVIEST * ratio[bends - 1], HEAVIEST_FLOOR),
        COARSE, grid,
    )
    for k in range(bends):
        squares[k] = -score[k] * score[k] / dispersion
    deviances(ratio, squares, bends, grid, COARSE, deviance)
    for k in range(COARSE):
        deviance[k] -= bends * log(grid[k])
    return grid[least(deviance, COARSE)]


def variance_limits(estimates, noises, double slack):
    """The range of the bends' variance whose deviance is within ``slack`` of the least."""
    cdef list held = []
    cdef int bends = len(estimates), k, first = 0, last = FINE - 1
    require(bends > 0)
    cdef const double* estimate = read(held, estimates, bends)
    cdef const double* noise = read(held, noises, bends)
    cdef double* squares = scratch(held, bends)
    cdef double[FINE] grid, excess
    cdef double largest = 0
    for k in range(bends):
        squares[k] = estimate[k] * estimate[k]
        largest = max(largest, noise[k] + squares[k])
    spread(NEGLIGIBLE * noise[least(noise, bends)], AMPLE * largest, FINE, grid)
    deviances(noise, squares, bends, grid, FINE, excess)
    slack += excess[least(excess, FINE)]
    for k in range(FINE):
        excess[k] -= slack
    while excess[first] > 0 and first < last:
        first += 1
    while excess[last] > 0 and first < last:
        last -= 1
    return (
        crossing(grid, excess, first, first - 1) if first else 0.0,
        crossing(grid, excess, last, last + 1) if last + 1 < FINE else grid[last],
    )


cdef double crossing(const double* grid, const double* excess, int inside, int outside) noexcept:
    cdef double share = excess[inside] / (excess[inside] - excess[outside])
    return grid[inside] * pow(grid[outside] / grid[inside], share)


def best_penalty(informations, noises, double variance):
    """The weight of the penalty with the least expected loss, if bends have this variance."""
    cdef list held = []
    cdef int bends = len(informations), k, g
    require(bends > 0)
    cdef const double* information = read(held, informations, bends)
    cdef const double* noise = read(held, noises, bends)
    cdef double[FINE] grid, loss
    # The best single weight lies among those that are best for one bend.
    cdef double low = noise[0] * information[0], high = low, kept
    for k in range(bends):
        low, high = min(low, noise[k] * information[k]), max(high, noise[k] * information[k])
    spread(low / variance, high / variance, FINE, grid)
    for g in range(FINE):
        loss[g] = 0
    for k in range(bends):
        for g in range(FINE):
            kept = information[k] / (information[k] + grid[g])
            loss[g] += information[k] * (
                (1 - kept) * (1 - kept) * variance + kept * kept * noise[k]
            )
    return grid[least(loss, FINE)]


def effective_df(informations, double penalty):
    """The sum of the shares of the bends that this penalty leaves."""
    cdef list held = []
    cdef int bends = len(informations), k
    cdef const double* information = read(held, informations, bends)
    cdef double total = 0
    for k in range(bends):
        total += information[k] / (information[k] + penalty + 1e-300)
    return total
