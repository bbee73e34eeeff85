# A thin QR factorisation of the superbasic pairs' reduced normals.

@cython.final
cdef class Factor:
    """Q and R for `size` columns, and one pending column Q @ R[:, size] + remainder."""

    cdef Py_ssize_t size, limit, width
    cdef double[:, ::1] Q  # one orthonormal vector in each row, then rows of zeros
    cdef double[:, ::1] R  # zero outside the triangle and the pending column
    cdef double[::1] remainder
    cdef double[::1] probe  # a vector in the span, with a part along each of its directions

    def __init__(self, Py_ssize_t limit, Py_ssize_t width):
        self.limit, self.width = limit, width
        self.Q = aligned_zeros(limit + 4, width)
        self.R = aligned_zeros(limit + 4, line_padded(limit + 2))
        self.remainder, self.probe = aligned_zeros(2, width)

    cdef inline void reset(self) noexcept nogil:
        clear(&self.R[0, 0], (self.size + 1) * self.R.shape[1])
        clear(&self.Q[0, 0], self.size * self.width)
        clear(&self.probe[0], self.width)
        self.size = 0

    cdef inline void project(self) noexcept nogil:
        """Make the vector in `remainder` the pending column."""
        cdef double* z = &self.remainder[0]
        cdef Py_ssize_t k
        for k in range(self.size):
            self.R[k, self.size] = 0
        self.orthogonalise(True)
        if self.size == self.limit:
            clear(z, self.width)
        elif dot(z, &self.probe[0], self.width) ** 2 > OVERLAP ** 2 * self.curvature():
            self.orthogonalise(False)

    cdef inline void orthogonalise(self, bint backwards) noexcept nogil:
        cdef double* z = &self.remainder[0]
        cdef double overlap[4]
        cdef Py_ssize_t block, first, k, blocks = (self.size + 3) // 4
        for block in range(blocks):  # passes alternate, so that each starts on cached rows
            first = 4 * (blocks - 1 - block if backwards else block)
            dot_four(z, &self.Q[first, 0], self.width, self.width, overlap)
            subtract_four(z, &self.Q[first, 0], self.width, overlap)
            for k in range(4):
                self.R[first + k, self.size] += overlap[k]

    cdef inline double curvature(self) noexcept nogil:
        return dot(&self.remainder[0], &self.remainder[0], self.width)

    cdef inline void append(self) noexcept nogil:
        """Accept the pending column, whose remainder must not be zero."""
        cdef double norm = sqrt(self.curvature())
        add(&self.Q[self.size, 0], 1 / norm, &self.remainder[0], self.width)
        add(&self.probe[0], 1, &self.Q[self.size, 0], self.width)
        self.R[self.size, self.size] = norm
        self.size += 1

    cdef inline void cancel_pending(self, double* out) noexcept nogil:
        """Solve R @ out = 0 with out[size] = 1: the columns that cancel the pending one."""
        cdef Py_ssize_t k, j, first = self.size // 4 * 4, end = first + 4
        cdef double sums[4]
        clear(out + first, 4)
        out[self.size] = 1
        while first >= 0:  # back substitution, four rows at a time
            j = first + 4
            dot_four(out + j, &self.R[first, 0] + j, self.R.shape[1], end - j, sums)
            for k in range(3, -1, -1):
                if first + k < self.size:
                    for j in range(3, k, -1):
                        sums[k] += self.R[first + k, first + j] * out[first + j]
                    out[first + k] = sums[k] * (-1 / self.R[first + k, first + k])
            first -= 4

    cdef inline void set_pending(self, double* products) noexcept nogil:
        """Make pending the vector in the span that has these products with the columns."""
        cdef Py_ssize_t k, first, end = padded(self.size)
        cdef double value
        for k in range(self.size):
            first = k // LANES * LANES
            value = products[k] / self.R[k, k]
            add(products + first, -value, &self.R[k, first], end - first)
            self.R[k, self.size] = value

    cdef inline void subtract(self, int column, double scale, int earlier) noexcept nogil:
        """Take a multiple of an earlier column from a later one, which keeps R triangular."""
        cdef Py_ssize_t k
        for k in range(earlier + 1):
            self.R[k, column] -= scale * self.R[k, earlier]

    cdef inline void remove(self, Py_ssize_t column) noexcept nogil:
        """Delete a column; the direction that leaves the span joins the remainder."""
        cdef Py_ssize_t k, first, end = padded(self.size)
        cdef double norm, cosine, sine
        cdef double* row
        for k in range(self.size):
            first = max(column, k - 1)
            row = &self.R[k, first]
            memmove(row, row + 1, (self.size + 1 - first) * sizeof(double))
        self.size -= 1
        for k in range(column, self.size):
            norm = sqrt(self.R[k, k] * self.R[k, k] + self.R[k + 1, k] * self.R[k + 1, k])
            cosine, sine = self.R[k, k] / norm, self.R[k + 1, k] / norm
            first = k // LANES * LANES
            rotate(&self.R[k, first], &self.R[k + 1, first], cosine, sine, end - first)
            rotate(&self.Q[k, 0], &self.Q[k + 1, 0], cosine, sine, self.width)
            self.R[k + 1, k] = 0
        cdef double* last = &self.Q[self.size, 0]
        add(&self.remainder[0], self.R[self.size, self.size], last, self.width)
        add(&self.probe[0], -dot(&self.probe[0], last, self.width), last, self.width)
        self.R[self.size, self.size] = 0
        clear(last, self.width)
