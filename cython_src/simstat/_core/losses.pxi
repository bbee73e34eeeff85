# The loss of a row as a function of the curve's value, with its derivatives.

from libc.math cimport fabs
from libc.stdint cimport uint64_t

# The numbers are the families' ``kernel`` attributes.
cdef enum Family:
    SQUARED = 0
    HUBER = 1
    BINOMIAL = 2    # the curve is the log odds
    GAMMA = 3       # the curve is the log of a positive response's mean
    POISSON = 4     # the curve is the log of a nonnegative response's mean

cdef struct RowLoss:
    double value
    double score    # minus the first derivative
    double exact    # the second derivative
    double safe     # a positive stand-in for it, for steps far from the optimum

cdef struct Losses:
    double value[BLOCK]
    double score[BLOCK]
    double exact[BLOCK]
    double safe[BLOCK]

cdef union Bits:
    double number
    uint64_t bits


# The C library's exp and log are calls, which keep a loop from running in vectors. These two are
# as accurate, to a rounding error or two, over the ranges that the losses need.

cdef inline double bounded_exp(double x) noexcept nogil:
    """A trial step can overshoot; the upper bound lets it be refused without overflowing."""
    # Adding 1.5 * 2**52 leaves the nearest integer in the lowest bits.
    cdef double rounder = 6755399441055744.0, whole, rest, series = 0, factorial = 6227020800.0
    cdef Bits exponent, result
    cdef int k
    x = max(min(x, 200.0), -700.0)
    exponent.number = x * 1.4426950408889634 + rounder
    whole = exponent.number - rounder
    # log 2 is taken in two parts, the first of which multiplies exactly.
    rest = (x - whole * 0.693145751953125) - whole * 1.4286068203094173e-06
    for k in range(13, 0, -1):
        series, factorial = series * rest + 1 / factorial, factorial / k
    result.number = 1 + series * rest
    result.bits += exponent.bits << 52
    return result.number


cdef inline double log_one_plus(double x) noexcept nogil:
    """For x from zero to one, by the series of 2 artanh(x / (2 + x))."""
    cdef double z = x / (2 + x), series = 0
    cdef int k
    for k in range(31, 0, -2):
        series = series * (z * z) + 2.0 / k
    return z * series


cdef inline RowLoss row_loss(int family, double cutoff, double y, double eta) noexcept nogil:
    cdef double r = y - eta, e, p
    if family == BINOMIAL:
        e = bounded_exp(-fabs(eta))
        p = 1 / (1 + e)
        r = e * p * p
        # Far out the loss is straight. The floor stops its quadratic model promising the earth.
        return RowLoss(
            log_one_plus(e) + max(eta, 0.0) - y * eta,
            y - (1.0 if eta > 0 else e) * p,
            r,
            max(r, 0.25 * y * (1 - y)),
        )
    if family == GAMMA:
        e = y * bounded_exp(-eta)
        return RowLoss(e + eta, e - 1, e, max(e, 1.0))
    if family == POISSON:
        e = bounded_exp(eta)
        return RowLoss(e - y * eta, y - e, e, e)
    if family == HUBER:
        e = max(min(r, cutoff), -cutoff)
        return RowLoss(e * (r - 0.5 * e), e, 1.0 if e == r else 0.0, 1.0 if e == r else e / r)
    return RowLoss(0.5 * r * r, r, 1, 1)


cdef inline void each_loss(
    int family, double cutoff, const double* y, const double* eta, int count, Losses* out
) noexcept nogil:
    cdef int i
    cdef RowLoss loss
    for i in range(count):
        loss = row_loss(family, cutoff, y[i], eta[i])
        out.value[i], out.score[i], out.exact[i], out.safe[i] = (
            loss.value, loss.score, loss.exact, loss.safe
        )


cdef kernel block_losses(
    int family, double cutoff, const double* y, const double* eta, int count, Losses* out
) noexcept nogil:
    # With the family a constant, each loop is compiled without branches.
    if family == BINOMIAL:
        each_loss(BINOMIAL, cutoff, y, eta, count, out)
    elif family == GAMMA:
        each_loss(GAMMA, cutoff, y, eta, count, out)
    elif family == POISSON:
        each_loss(POISSON, cutoff, y, eta, count, out)
    elif family == HUBER:
        each_loss(HUBER, cutoff, y, eta, count, out)
    elif family == SQUARED:
        each_loss(SQUARED, cutoff, y, eta, count, out)
    else:
        each_loss(family, cutoff, y, eta, count, out)
