"""Two-sided tails of the Gaussian or, given ``df``, of Student's t."""

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from simstat._checks import check_probability
from simstat._types import Floats


def two_sided_pvalues(z: Floats, df: int | None) -> Floats:
    return 2 * (ndtr(-np.abs(z)) if df is None else stdtr(df, -np.abs(z)))


def critical_value(alpha: float, df: int | None) -> float:
    check_probability("alpha", alpha)
    return -float(ndtri(alpha / 2) if df is None else stdtrit(df, alpha / 2))
