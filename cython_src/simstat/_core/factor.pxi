# A thin QR factorisation of the superbasic pairs' reduced normals.

@cython.final
cdef class Factor:
    """Q and R for `size` columns, and one pending column Q @ R[:, size] + remainder."""

    cdef Py_ssize_t size, limit, width
    cdef double[:, ::1] Q  # one orthonormal vector in each row
    cdef double[:, ::1] R  # zero outside the triangle and the pending column
    cdef double[::1] remainder, overlap

    def __init__(self, Py_ssize_t limit, Py_ssize_t width):
        self.limit, self.width = limit, width
        self.Q = np.zeros((limit + 1, width))
        self.R = np.zeros((limit + 1, padded(limit + 2)))
        self.remainder = np.zeros(width)
        self.overlap = np.zeros(limit + 1)

    cdef inline void reset(self) noexcept nogil:
        clear(&self.R[0, 0], (self.size + 1) * self.R.shape[1])
        self.size = 0

    cdef inline void project(self) noexcept nogil:
        """Make the vector in `remainder` the pending column."""
        cdef double* z = &self.remainder[0]
        cdef double before = dot(z, z, self.width)
        cdef Py_ssize_t k
        for k in range(self.size):
            self.R[k, self.size] = 0
        self.orthogonalise()
        if self.size == self.limit:
            clear(z, self.width)
        elif dot(z, z, self.width) < CANCELLATION * before:
            self.orthogonalise()

    cdef inline void orthogonalise(self) noexcept nogil:
        cdef double* z = &self.remainder[0]
        cdef Py_ssize_t k, first = 0, last
        while first < self.size:  # a few rows at a time, so that Q is read from memory once
            last = min(first + 8, self.size)
            for k in range(first, last):
                self.overlap[k] = dot(&self.Q[k, 0], z, self.width)
            for k in range(first, last):
                add(z, -self.overlap[k], &self.Q[k, 0], self.width)
                self.R[k, self.size] += self.overlap[k]
            first = last

    cdef inline double curvature(self) noexcept nogil:
        return dot(&self.remainder[0], &self.remainder[0], self.width)

    cdef inline void append(self) noexcept nogil:
        """Accept the pending column, whose remainder must not be zero."""
        cdef double norm = sqrt(self.curvature())
        clear(&self.Q[self.size, 0], self.width)
        add(&self.Q[self.size, 0], 1 / norm, &self.remainder[0], self.width)
        self.R[self.size, self.size] = norm
        self.size += 1

    cdef inline void cancel_pending(self, double* out) noexcept nogil:
        """out[:size] = the combination of columns that cancels the pending one within their span"""
        cdef Py_ssize_t k, first, end = padded(self.size + 1)
        clear(out, end)
        out[self.size] = 1
        for k in range(self.size - 1, -1, -1):
            first = k // LANES * LANES
            out[k] = dot(&self.R[k, first], out + first, end - first) * (-1 / self.R[k, k])

    cdef inline void set_pending(self, double* products) noexcept nogil:
        """Make pending the vector in the span that has these products with the columns."""
        cdef Py_ssize_t k, first, end = padded(self.size)
        cdef double value
        for k in range(self.size):
            first = k // LANES * LANES
            value = products[k] / self.R[k, k]
            add(products + first, -value, &self.R[k, first], end - first)
            self.R[k, self.size] = value

    cdef inline void subtract(self, Py_ssize_t column, double scale, Py_ssize_t earlier) noexcept nogil:
        """Take a multiple of an earlier column from a later one, which keeps R triangular."""
        cdef Py_ssize_t k
        for k in range(earlier + 1):
            self.R[k, column] -= scale * self.R[k, earlier]

    cdef inline void remove(self, Py_ssize_t column) noexcept nogil:
        """Delete a column; the direction that leaves the span joins the remainder."""
        cdef Py_ssize_t k, first, end = padded(self.size)
        cdef double norm, cosine, sine
        for k in range(self.size):
            first = max(column, k - 1)
            memmove(&self.R[k, first], &self.R[k, first + 1], (self.size + 1 - first) * sizeof(double))
        self.size -= 1
        for k in range(column, self.size):
            norm = sqrt(self.R[k, k] * self.R[k, k] + self.R[k + 1, k] * self.R[k + 1, k])
            cosine, sine = self.R[k, k] / norm, self.R[k + 1, k] / norm
            first = k // LANES * LANES
            rotate(&self.R[k, first], &self.R[k + 1, first], cosine, sine, end - first)
            rotate(&self.Q[k, 0], &self.Q[k + 1, 0], cosine, sine, self.width)
            self.R[k + 1, k] = 0
        add(&self.remainder[0], self.R[self.size, self.size], &self.Q[self.size, 0], self.width)
        self.R[self.size, self.size] = 0
