"""The paper's empirical risk: the heaviest matching of inverted pairs."""

import numpy as np
from numpy.typing import ArrayLike

from simstat._checks import check_choice
from simstat.margin.levels import match
from simstat.margin.problem import MAX_ROWS, Problem, check_rows, real_array, row_vector
from simstat.margin.solve import CONVERGED_GAP

# Each row's slack is rounded by up to this share of the largest loss.
_ROUNDING = 1e-15


def assignment_risk(y: ArrayLike, scores: ArrayLike, power: int = 1) -> float:
    """Vacek's risk R_P: the least mean loss that an increasing link on `scores` could leave.

    A pair of rows that `y` and `scores` put in strictly opposite orders loses
    ``abs(y[i] - y[j]) ** power / power``. The risk is the maximum assignment on those losses,
    divided by 2n. For power 1 and untied scores it is the mean absolute error of the best
    isotonic fit; for power 2 it is a lower bound on the mean squared error.

    Tied scores invert nothing, so constant scores have no risk: do not tune on it.

    Parameters
    ----------
    y, scores : array_like of shape (n,)
        The response, and any values that rank the rows.
    power : {1, 2}

    Returns
    -------
    float

    Examples
    --------
    >>> round(assignment_risk([0, 3, 1], [1, 2, 3]), 6)
    0.666667
    """
    y = real_array(y, "y", 1)
    n = len(y)
    check_choice("power", power, (1, 2))
    scores = row_vector(scores, "scores", n)
    if n == 0:
        raise ValueError("y needs at least one value")
    check_rows(n, MAX_ROWS, "assignment_risk", "use a subsample")
    order = np.lexsort((scores, y))
    # Ranks, and y over a power of two, cannot overflow and lose nothing.
    unit = 2.0 ** (int(np.frexp(np.abs(y).max())[1]) - 1)
    y, scores = y[order] / unit, np.unique(scores, return_inverse=True)[1][order] / n
    rows = Problem(np.empty((n, 0)), y, np.ones(n), int(power), 0, order, n)
    simplex = match(rows, scores, lambda: None, counting=True)
    simplex.solve(1)
    slack, (pairs, multipliers) = simplex.feasible_point()[1], simplex.active_set()
    matched = pairs[:, 1] < n
    low, high = pairs[matched].T
    losses = (y[high] - y[low]) ** power / power * (scores[high] < scores[low])
    # At a vertex every multiplier is 0, 1/2 or 1, which rounding recovers exactly.
    total = np.round(2 * multipliers[matched]) / 2 @ losses
    rounding = n * _ROUNDING * losses.max(initial=0)
    if not abs(slack.sum() - total) <= CONVERGED_GAP * total + rounding:
        raise ArithmeticError("the matching could not be proved optimal")
    return float(total / n) * unit * unit ** (power - 1)
