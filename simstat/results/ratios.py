"""The ratio of two estimates, with Fieller's confidence set."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.results.hypotheses import Joint, contrasts
from simstat.results.restrictions import read_restrictions
from simstat.sums.estimates import critical_value


class Ratio(NamedTuple):
    """A ratio of two estimates, and the values of it that a test does not reject.

    Attributes
    ----------
    estimate : float
    lower, upper : float
        The confidence limits. They are infinite if the denominator may be zero.
    excluded : (float, float) or None
        The range that an unbounded set leaves out, if it leaves out any.
    reason : str
        Why the set is unbounded; empty if it is an interval.

    Examples
    --------
    >>> from simstat import SIM, datasets
    >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
    >>> round(fit.ratio("x1", "x2").estimate, 1)
    -1.0
    """

    estimate: float
    lower: float
    upper: float
    excluded: tuple[float, float] | None = None
    reason: str = ""


def combinations(joint: Joint, numerator: str, denominator: str) -> Floats:
    """The weights of the numerator and of the denominator on each estimate, as two rows."""
    names, rows = tuple(map(str, joint.names)), []
    for argument, text in {"numerator": numerator, "denominator": denominator}.items():
        problem = f"{argument} must be an estimate's name or a sum of multiples of them; got "
        try:
            matrix, constant = read_restrictions(f"`{text}`" if text in names else text, names)
        except ValueError as error:
            raise ValueError(f"{problem}{text!r}") from error
        if len(matrix) > 1 or constant.any() or not matrix.any():
            raise ValueError(f"{problem}{text!r}")
        rows.append(matrix[0])
    return np.array(rows)


def fieller(joint: Joint, matrix: Floats, alpha: float) -> Ratio:
    """The set of r for which the test of ``numerator - r * denominator = 0`` does not reject."""
    used = matrix.any(axis=0)
    found, cov, _ = contrasts(joint, matrix, np.zeros(2))
    if joint.normalised is not None and len(set(joint.normalised[used])) > 1:
        # The scaling cancels only in a ratio of two normalised estimates.
        assert joint.cov is not None
        cov = matrix[:, used] @ joint.cov[np.ix_(used, used)] @ matrix[:, used].T
    top, bottom = found.values
    critical = critical_value(alpha, None if found.df is None else np.min(found.df))
    # The set is where a r² - 2 b r + c is not positive.
    (c, b), (_, a) = np.outer(found.values, found.values) - critical**2 * cov
    estimate = float(top / bottom) if bottom else np.nan
    discriminant = b * b - a * c
    if a > 0:
        half = np.sqrt(max(discriminant, 0))
        return Ratio(estimate, float((b - half) / a), float((b + half) / a))
    reason = f"the denominator is not clear of zero at the {alpha:g} level, so the set is unbounded"
    if discriminant <= 0 or a == 0:
        return Ratio(estimate, -np.inf, np.inf, None, f"{reason}: every ratio is in it")
    low, high = ((b + sign * np.sqrt(discriminant)) / a for sign in (1, -1))
    reason += f": it leaves out only {low:.4g} to {high:.4g}"
    return Ratio(estimate, -np.inf, np.inf, (float(low), float(high)), reason)
