"""How many rows the linear signs need (Magdon-Ismail and Sill, Theorem 3.11, Corollary 3.12).

A predictor's κ is its population linear coefficient over the coefficient's standard error at one
row, so that its z-statistic at N rows is about κ√N. Both results concern agreement with the
signs of the population's *linear fit*. They use the Gaussian tail itself, because the paper's
expansion of it is too small by a factor of √π.
"""

import bisect
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from simstat._checks import check_choice, check_count, check_probability
from simstat._types import Floats

_BOUNDS = ("gaussian", "chebyshev")
# A smaller κ counts as zero, since the rows that it needs could overflow a float.
_MIN_KAPPA = 1e-100


def sign_stability(kappa: ArrayLike, d: int, nobs: float, *, bound: str = "gaussian") -> float:
    """A lower bound on the probability that all ``d`` linear signs are the population's.

    Parameters
    ----------
    kappa : float or array of ``d`` floats
        The smallest κ, or that of each predictor, which gives a tighter bound.
    d : int
        The number of predictors.
    nobs : float
        The number of rows.
    bound : {"gaussian", "chebyshev"}
        The Gaussian tail, or Chebyshev's inequality, which does not need normality.

    Returns
    -------
    float

    Examples
    --------
    >>> round(sign_stability(0.1, d=2, nobs=900), 4)
    0.9973
    """
    check_choice("bound", bound, _BOUNDS)
    if not 0 < nobs < math.inf:
        raise ValueError(f"nobs must be a positive number; got {nobs!r}")
    return max(0.0, 1 - _risk(_read_kappa(kappa, d), nobs, bound))


def required_nobs(kappa: ArrayLike, d: int, eta: float = 0.05, *, bound: str = "gaussian") -> float:
    """The fewest rows at which :func:`sign_stability` reaches ``1 - eta``.

    Parameters
    ----------
    kappa, d, bound
        As for :func:`sign_stability`.
    eta : float
        The chance of a wrong sign that is allowed.

    Returns
    -------
    int or float
        Infinite if a κ is zero.

    Examples
    --------
    >>> required_nobs(0.1, d=2, eta=0.05)
    385
    """
    check_choice("bound", bound, _BOUNDS)
    check_probability("eta", eta)
    kappas = _read_kappa(kappa, d)
    weakest = float(kappas.min())
    if weakest < _MIN_KAPPA:
        return math.inf
    z = math.sqrt(d / eta) if bound == "chebyshev" else max(-ndtri(eta / d), 0)
    enough = math.ceil((z / weakest) ** 2) + 1
    # Past 2**53 neighbouring counts are one float, and there is nothing to search.
    if enough > 2**53:
        return enough
    return bisect.bisect(range(enough), False, lo=1, key=lambda n: _risk(kappas, n, bound) <= eta)


def _risk(kappas: Floats, nobs: float, bound: str) -> float:
    """The union bound on the probability of a wrong sign."""
    z = kappas * math.sqrt(nobs)
    return float((ndtr(-z) if bound == "gaussian" else np.maximum(z, 1) ** -2.0).sum())


def _read_kappa(kappa: ArrayLike, d: int) -> Floats:
    check_count("d", d, 1)
    kappas = np.asarray(kappa, dtype=np.float64)
    if kappas.shape not in ((), (d,)) or not (np.isfinite(kappas) & (kappas >= 0)).all():
        raise ValueError(f"kappa must be one finite, non-negative number, or {d} of them")
    return np.broadcast_to(kappas, (d,))
