# Newton's step on the penalised criterion. ``curve`` is a ``Curve`` and ``local`` a ``Quadratic``,
# as in simstat/links/criterion.py.

cimport cython
from scipy.linalg.cython_blas cimport dtrmv, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

from scipy.optimize import nnls

# The factor on the curvature of an increment that is pressed against zero. It stays there, so the
# model need not be convex in it. A link that is refitted by one step also keeps its flat stretches,
# without which the smoothing of heavy-tailed data follows their outliers.
cdef double PRESSED = 100
# A Hessian that is not definite gains these shares of its diagonal, tripled until it is. Any
# gains the third part of them, so that a parameter which nothing determines stays put. The last
# serves a diagonal of zero, and is below one row's loss in an exact fit.
cdef double CONVEX_DAMPING = 1e-9, INDEX_DAMPING = 1e-3, ALWAYS = 1e-7, LEAST_DAMPING = 1e-20
cdef int ONE = 1


cdef inline double inner(const double* x, const double* y, int size) noexcept:
    cdef double total = 0
    cdef int k
    for k in range(size):
        total += x[k] * y[k]
    return total


@cython.final
cdef class Point:
    """A curve's parameters in one vector: the direction, those outside the link, and the link's."""

    cdef list held
    cdef tuple penalties
    cdef object basis
    cdef double smoothing
    # The size of the direction, where the link's parameters begin, and the size of the whole.
    cdef int d, link, size
    cdef double* values

    def __cinit__(self, curve):
        cdef int first = 0, size
        blocks = curve.direction, curve.outside, curve.coef
        self.held, self.penalties, self.basis = [], curve.penalties, curve.basis
        self.d, self.smoothing = len(blocks[0]), curve.smoothing
        self.link = self.d + len(blocks[1])
        self.size = self.link + len(blocks[2])
        require(self.size > self.link)
        self.values = scratch(self.held, self.size)
        for block in blocks:
            size = len(block)
            memcpy(self.values + first, read(self.held, block, size), size * sizeof(double))
            first += size

    cdef Matrix to_term(self, penalty) except *:
        return read_matrix(self.held, penalty.to_term, len(penalty.to_term), self.link)

    cdef Matrix roots(self):
        """The terms' penalties are the squares of these combinations of their parameters."""
        cdef int total = 0, bends, i, j
        cdef const double* weights
        cdef Matrix term
        for penalty in self.penalties:
            total += len(penalty.weights)
        cdef double* out = scratch(self.held, total * self.link)
        cdef Matrix result = matrix(out, total, self.link, self.link)
        for penalty in self.penalties:
            bends, term = len(penalty.weights), self.to_term(penalty)
            require(bends <= term.rows)
            weights = read(self.held, penalty.weights, bends)
            for i in range(bends):
                for j in range(self.link):
                    out[j] = sqrt(weights[i]) * term.first[(term.rows - bends + i) * self.link + j]
                out += self.link
        return result

    cdef const double* roughness(self) except NULL:
        return read(self.held, self.basis.penalty, (self.size - self.link) ** 2)

    cdef cnp.ndarray penalty_matrix(self):
        cdef int size = self.size, functions = size - self.link, i, j
        cdef cnp.ndarray result = zeros(size, size)
        cdef double* corner = start_of(result) + self.link * (size + 1)
        cdef const double* roughness = self.roughness()
        cdef Matrix roots
        for i in range(functions):
            for j in range(functions):
                corner[i * size + j] = self.smoothing * roughness[i * functions + j]
        if self.penalties:
            roots = self.roots()
            multiply(transpose(roots), roots, start_of(result), size)
        return result

    cdef double stiffness(self, local) except? -1:
        """The loss's typical curvature in the direction."""
        cdef const double* hessian = read(self.held, local.hessian, self.size * self.size)
        cdef double trace = 0
        cdef int i
        for i in range(self.d):
            trace += hessian[i * (self.size + 1)]
        return max(fabs(trace) / max(self.d, 1), <double>local.dispersion)

    cdef Matrix cone(self, int rises):
        """The combinations that may not be negative: the terms' shapes, then the link's rises."""
        cdef int size = self.size, total = rises, rows, i
        cdef Matrix term
        for penalty in self.penalties:
            total += len(penalty.constraints)
        cdef double* out = scratch(self.held, total * size)
        cdef Matrix result = matrix(out, total, size, size)
        for penalty in self.penalties:
            rows, term = len(penalty.constraints), self.to_term(penalty)
            multiply(read_matrix(self.held, penalty.constraints, rows, term.rows), term, out, size)
            out += rows * size
        for i in range(rises):
            out[i * size + size - rises + i] = 1
        return result


def penalty_matrix(curve):
    return Point(curve).penalty_matrix()


def penalty(curve):
    """Half the penalties' sum, and the sum of the sizes of the terms in the link's."""
    cdef Point point = Point(curve)
    cdef int functions = point.size - point.link, i, j
    cdef const double* roughness = point.roughness()
    cdef const double* coef = point.values + point.link
    cdef double total = 0, sizes = 0, term
    cdef Matrix roots
    for i in range(functions):
        for j in range(functions):
            term = point.smoothing * coef[i] * roughness[i * functions + j] * coef[j]
            total, sizes = total + term, sizes + fabs(term)
    if point.penalties:
        roots = point.roots()
        for i in range(roots.rows):
            term = inner(roots.first + i * point.link, point.values, point.link)
            total += term * term
    return total / 2, sizes


def penalised(curve, local, bint exact):
    """The score and Hessian with the penalties, for moves that keep the direction's length."""
    cdef Point point = Point(curve)
    cdef int size = point.size, d = point.d, i, j
    cdef cnp.ndarray gradient = empty(size), curvature = point.penalty_matrix()
    cdef double* score = start_of(gradient)
    cdef double* hessian = start_of(curvature)
    cdef const double* own_score = read(point.held, local.score, size)
    cdef const double* own_hessian = read(point.held, local.hessian, size * size)
    cdef const double* w = point.values
    cdef double* along
    cdef double radial, stiffness
    for i in range(size):
        score[i] = own_score[i] - inner(hessian + i * size, point.values, size)
    for i in range(size * size):
        hessian[i] += own_hessian[i]
    if d:
        radial, along = inner(w, score, d), scratch(point.held, size)
        for i in range(d):
            score[i] -= radial * w[i]
            if exact:
                # Staying on the sphere bends the path, which adds to the curvature along it.
                hessian[i * (size + 1)] += radial
        for i in range(size):
            along[i] = inner(hessian + i * size, w, d)
        # Nothing pushes along the direction itself; any stiffness there keeps it invertible.
        stiffness = point.stiffness(local) + inner(along, w, d)
        for i in range(d):
            along[i] -= stiffness / 2 * w[i]
        for i in range(d):
            for j in range(size):
                hessian[i * size + j] -= w[i] * along[j]
                hessian[j * size + i] -= w[i] * along[j]
    return gradient, curvature


cdef int factorised(const double* square, const double* diagonal, int size, double* out) except -1:
    """Whether the matrix with this diagonal is definite. If so ``out`` has its Cholesky factor."""
    cdef int i, failed
    memcpy(out, square, size * size * sizeof(double))
    for i in range(size):
        out[i * (size + 1)] = diagonal[i]
    for i in range(size * size):
        if not isfinite(out[i]):
            raise FloatingPointError("the criterion's curvature overflowed")
    dpotrf("L", &size, out, &size, &failed)
    return not failed


def minimise(curve, local, gradient, curvature):
    """The step to this quadratic model's least value within the constraints; twice its gain."""
    cdef Point point = Point(curve)
    cdef int size = point.size, i
    cdef int rises = size - point.link - 1 if point.basis.monotone else 0
    cdef const double* score = read(point.held, gradient, size)
    cdef const double* hessian = read(point.held, curvature, size * size)
    cdef double* diagonal = scratch(point.held, size * (size + 2))
    cdef double* damping = diagonal + size
    cdef double* factor = damping + size
    # The loss is convex in all else, so it is the index's block that may need real damping.
    cdef double of_index = INDEX_DAMPING * point.stiffness(local) if point.d else 0
    for i in range(size):
        diagonal[i] = hessian[i * (size + 1)]
        if i >= size - rises and point.values[i] == 0 and score[i] < 0:
            diagonal[i] *= PRESSED
        damping[i] = of_index if i < point.d else CONVEX_DAMPING * fabs(diagonal[i]) + LEAST_DAMPING
        diagonal[i] += ALWAYS * damping[i]
    while not factorised(hessian, diagonal, size, factor):
        for i in range(size):
            diagonal[i], damping[i] = diagonal[i] + damping[i], 3 * damping[i]
    cdef cnp.ndarray result = empty(size)
    cdef double* step = start_of(result)
    memcpy(step, score, size * sizeof(double))
    dtrsv("L", "N", "N", &size, factor, &size, step, &ONE)
    dtrsv("L", "T", "N", &size, factor, &size, step, &ONE)
    constrain(point, rises, factor, step)
    return result, inner(score, step, size)


cdef int constrain(Point point, int rises, double* factor, double* step) except -1:
    """Project the step's end on the cone of the constraints, by way of their multipliers."""
    cdef Matrix cone = point.cone(rises)
    cdef int size = point.size, i, j
    cdef cnp.ndarray target = empty(size)
    cdef double* wanted = start_of(target)
    cdef double length, one = 1
    for j in range(size):
        wanted[j] = -(point.values[j] + step[j])
    for i in range(cone.rows):
        if inner(cone.first + i * size, wanted, size) > 0:
            break
    else:
        return 0
    # In the factor's coordinates the distance is Euclid's.
    dtrmv("L", "T", "N", &size, factor, &size, wanted, &ONE)
    dtrsm("L", "L", "N", "N", &size, &cone.rows, &one, factor, &size, cone.first, &size)
    cdef cnp.ndarray columns = empty(size, cone.rows)
    cdef double* normals = start_of(columns)
    for i in range(cone.rows):
        length = sqrt(inner(cone.first + i * size, cone.first + i * size, size)) + 1e-300
        for j in range(size):
            normals[j * cone.rows + i] = cone.first[i * size + j] / length
    solution = nnls(columns, target, maxiter=30 * cone.rows)[0]
    cdef const double* multipliers = read(point.held, solution, cone.rows)
    cdef double* change = cone.first
    for j in range(size):
        change[j] = inner(normals + j * cone.rows, multipliers, cone.rows)
    dtrsv("L", "T", "N", &size, factor, &size, change, &ONE)
    for j in range(size):
        step[j] += change[j]
        # Rounding must not leave an increment that is held at zero just beside it.
        if j >= size - rises and (multipliers[j - size + cone.rows] or step[j] < -point.values[j]):
            step[j] = -point.values[j]
    return 0


def moved(curve, step):
    """The direction, of unit length, the coefficients outside the link, and the link's."""
    cdef Point point = Point(curve)
    cdef const double* change = read(point.held, step, point.size)
    cdef int i
    for i in range(point.size):
        point.values[i] += change[i]
    cdef double length = sqrt(inner(point.values, point.values, point.d))
    for i in range(point.d):
        point.values[i] /= length
    return (
        copied(point.values, point.d),
        copied(point.values + point.d, point.link - point.d),
        copied(point.values + point.link, point.size - point.link),
    )


cdef cnp.ndarray copied(const double* values, int size):
    cdef cnp.ndarray result = empty(size)
    memcpy(start_of(result), values, size * sizeof(double))
    return result


def cholesky_root(square, double singular):
    """R such that RR' inverts the matrix; None if it may be singular, whatever its scales.

    With a unit diagonal, that is if an eigenvalue may be below this share of the largest.
    """
    cdef list held = []
    cdef int size = len(square), failed, i, j
    cdef const double* values = read(held, square, size * size)
    cdef cnp.ndarray result = zeros(size, size)
    cdef double* root = start_of(result)
    cdef double trace = 0
    if not size:
        return result
    for i in range(size):
        for j in range(i, size):
            root[i * size + j] = values[i * size + j]
    dpotrf("L", &size, root, &size, &failed)
    if not failed:
        dtrtri("L", "N", &size, root, &size, &failed)
    for i in range(size):
        trace += values[i * (size + 1)] * inner(root + i * size, root + i * size, size)
    return result if not failed and singular * size * trace < 1 else None
