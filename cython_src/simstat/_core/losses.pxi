# The loss of one row as a function of the curve's value, with its derivatives.

from libc.math cimport exp, fabs, log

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


cdef inline RowLoss row_loss(int family, double cutoff, double y, double eta) noexcept nogil:
    cdef double r = y - eta, e, p
    if family == BINOMIAL:
        e = exp(-fabs(eta))
        p = (1 if eta > 0 else e) / (1 + e)
        r = e / ((1 + e) * (1 + e))
        # Far out the loss is straight. The floor stops its quadratic model promising the earth.
        return RowLoss(
            log(1 + e) + (eta if eta > 0 else 0) - y * eta, y - p, r, max(r, 0.25 * y * (1 - y))
        )
    if family == GAMMA:
        # A trial step can overshoot; the bound lets it be refused without overflowing.
        e = y * exp(min(-eta, 200.0))
        return RowLoss(e + eta, e - 1, e, e if e > 1 else 1)
    if family == POISSON:
        e = exp(min(eta, 200.0))
        return RowLoss(e - y * eta, y - e, e, e)
    if family == HUBER and fabs(r) > cutoff:
        return RowLoss(
            cutoff * (fabs(r) - 0.5 * cutoff), cutoff if r > 0 else -cutoff, 0, cutoff / fabs(r)
        )
    return RowLoss(0.5 * r * r, r, 1, 1)
