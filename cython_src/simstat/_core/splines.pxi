# The I-spline basis on given breaks, and its roughness.


def spline_table(breaks, int degree):
    """``table[piece, power, function]``, where function f sums the B-splines from f onwards.

    Beyond the outer breaks each function continues along its tangent.
    """
    cdef list held = []
    cdef int intervals = len(breaks) - 1, size = intervals + degree, m, order, j, power
    cdef const double* at = read(held, breaks, intervals + 1)
    require(intervals > 0 and 0 < degree < 4)
    cdef cnp.ndarray result = zeros(4 * (intervals + 2), size)
    cdef double* table = start_of(result)
    cdef double* piece
    # The B-splines that are not zero on an interval, as polynomials in the offset.
    cdef double[4][4] local
    cdef double left, right, share
    for m in range(intervals):
        for j in range(4):
            for power in range(4):
                local[j][power] = j == 0 == power
        # Cox and de Boor's recursion: each B-spline is shared between two of the next order.
        for order in range(1, degree + 1):
            for j in range(order - 1, -1, -1):
                left = at[max(m + j + 1 - order, 0)] - at[m]
                right = at[min(m + j + 1, intervals)] - at[m]
                for power in range(order, -1, -1):
                    share = (local[j][power - 1] if power else 0) - left * local[j][power]
                    share /= right - left
                    local[j + 1][power] += share
                    local[j][power] -= share
        piece = table + 4 * size * (m + 1)
        # Functions that have finished rising are exactly one, so flat stretches are exactly flat.
        for j in range(m + 1):
            piece[j] = 1
        for power in range(4):
            share = 0
            for j in range(degree, 0, -1):
                share += local[j][power]
                piece[power * size + m + j] = share
    memcpy(table, table + 4 * size, 2 * size * sizeof(double))
    piece = table + 4 * size * (intervals + 1)
    for j in range(size):
        piece[j] = 1
    piece[2 * size - 1] = degree / (at[intervals] - at[intervals - 1])
    return result.reshape(intervals + 2, 4, size)


def slope_changes(runs):
    """Squared changes of slope along the control polygon: a P-spline penalty for uneven knots.

    Each is weighted by its width, so that the curve is stiffest in the tails, where rows are few.
    """
    cdef list held = []
    cdef int size = len(runs) + 1, k
    cdef const double* run = read(held, runs, size - 1)
    cdef cnp.ndarray result = zeros(size, size)
    cdef double* corner
    cdef double width
    for k in range(size - 2):
        corner, width = start_of(result) + (k + 1) * (size + 1), (run[k] + run[k + 1]) / 2
        corner[0] += width / (run[k] * run[k])
        corner[1] = corner[size] = -width / (run[k] * run[k + 1])
        corner[size + 1] = width / (run[k + 1] * run[k + 1])
    return result
