"""Seeded samples from the designs in Magdon-Ismail and Sill's paper.

Each generator returns a data frame with the predictors ``x1``, ``x2``, ... and the response ``y``.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import gammaln

from simstat._checks import check_choice, check_count
from simstat._types import Floats

Seed = int | np.random.Generator | None
FAMILIES = ("gaussian", "gamma", "exponential_sqrt", "polynomial_ratio", "uniform")


def gaussian_mixture(
    nobs: int, a1: float = -3.0, *, noise: float = 1.0, seed: Seed = 0
) -> pd.DataFrame:
    """Proposition 2.5's counterexample: ``y = x1**3 - x2`` plus Gaussian noise of sd ``noise``.

    The predictors are an even mixture of unit Gaussians centred at ±(``a1``, 1). The directions
    are (+1, -1), but the population's linear slopes are
    ``(a1**4 + 9*a1**2 + 6, -2*a1**3 - a1**2 - 2) / (2 + a1**2)``, both positive at ``a1 = -3``.

    Parameters
    ----------
    nobs : int
        The number of rows.
    a1 : float
        The first coordinate of one centre.
    noise : float
        The noise's standard deviation.
    seed : int or Generator

    Returns
    -------
    DataFrame
        The predictors, then ``y``.

    Examples
    --------
    >>> gaussian_mixture(100).columns.tolist()
    ['x1', 'x2', 'y']
    """
    check_count("nobs", nobs, 1)
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((nobs, 2)) + np.outer(rng.choice([-1, 1], nobs), [a1, 1])
    return _frame(X, X[:, 0] ** 3 - X[:, 1], noise, None, rng)


def unit_square(
    nobs: int, *, noise: float = 0.0, flip: float | None = None, seed: Seed = 0
) -> pd.DataFrame:
    """Section 3.3's experiment: ``f = exp(x2 - x1) - 1``, uniformly on the unit square.

    ``y`` is ``f`` plus Gaussian noise of sd ``noise``. If ``flip`` is given, ``y`` is instead
    the sign of ``f``, reversed with that probability. The directions are (-1, +1). The
    population's linear slopes are ∓1.068479 for the first response and ∓2(1 - 2 flip) for the
    second.

    Parameters
    ----------
    nobs : int
        The number of rows.
    noise : float
        The noise's standard deviation.
    flip : float, optional
        The probability of a reversed sign, below 0.5. It excludes ``noise``.
    seed : int or Generator

    Returns
    -------
    DataFrame
        The predictors, then ``y``.

    Examples
    --------
    >>> sorted(set(unit_square(100, flip=0.1)["y"]))
    [-1.0, 1.0]
    """
    check_count("nobs", nobs, 1)
    rng = np.random.default_rng(seed)
    X = rng.random((nobs, 2))
    return _frame(X, np.expm1(X[:, 1] - X[:, 0]), noise, flip, rng)


def mahalanobis(
    nobs: int,
    cov: ArrayLike,
    target: Callable[[Floats], Floats],
    family: str = "gaussian",
    *,
    shape: tuple[float, float] | None = None,
    mixture: Sequence[tuple[float, float]] = ((1, 1),),
    noise: float = 0.0,
    flip: float | None = None,
    seed: Seed = 0,
) -> pd.DataFrame:
    """Predictors from one of Appendix A's densities, with mean zero and covariance ``cov``.

    Under each of them the linear fit has the right signs (Theorem 2.6).

    Parameters
    ----------
    nobs : int
        The number of rows.
    cov : (d, d) array_like
        The predictors' covariance Σ.
    target : callable
        Maps the ``(nobs, d)`` predictors to the noiseless response.
    family : str
        The density as a function of s = x'Σ⁻¹x, up to constants:

        - ``"gaussian"``: exp(-s/2).
        - ``"gamma"``: s^k exp(-α s^ρ), with ``shape=(k, ρ)``; (1, 1) by default.
        - ``"exponential_sqrt"``: exp(-√((d - 1)s)) / √s, for d > 1.
        - ``"polynomial_ratio"``: s^p / (1 + as)^(q + 1), with ``shape=(p, q)``; (0, d/2 + 4) by
          default.
        - ``"uniform"``: constant on an ellipsoid.
    shape : (float, float), optional
        The parameters of the two families that have some.
    mixture : sequence of (weight, variance)
        The appendix's linear combination: each row's covariance is scaled by one of these
        variances. Both are relative, so the overall covariance stays ``cov``.
    noise, flip : float, optional
        As in :func:`unit_square`.
    seed : int or Generator

    Returns
    -------
    DataFrame
        The predictors, then ``y``.

    Examples
    --------
    >>> data = mahalanobis(500, [[1, 0.8], [0.8, 1]], lambda X: X[:, 0] ** 3 - X[:, 1], "gamma")
    >>> data.shape
    (500, 3)
    """
    check_count("nobs", nobs, 1)
    check_choice("family", family, FAMILIES)
    cov, parts = np.asarray(cov, dtype=np.float64), np.asarray(mixture, dtype=np.float64)
    square = cov.ndim == 2 and cov.shape[0] == cov.shape[1] and np.allclose(cov, cov.T)
    if not square or np.linalg.eigvalsh(cov)[0] <= 0:
        raise ValueError("cov must be a symmetric, positive definite matrix")
    if parts.ndim != 2 or parts.shape[1] != 2 or not (parts > 0).all():
        raise ValueError("mixture must hold pairs of a positive weight and a positive variance")
    rng, d = np.random.default_rng(seed), len(cov)
    shares, variances = parts[:, 0] / parts[:, 0].sum(), parts[:, 1]
    s = _squared_radii(rng, nobs, d, family, shape)
    s *= rng.choice(variances, nobs, p=shares) / (shares @ variances)
    sphere = rng.standard_normal((nobs, d))
    X = sphere * np.sqrt(s / (sphere**2).sum(axis=1))[:, None] @ np.linalg.cholesky(cov).T
    return _frame(X, target(X), noise, flip, rng)


def _squared_radii(
    rng: np.random.Generator, nobs: int, d: int, family: str, shape: tuple[float, float] | None
) -> Floats:
    """Draws of s, whose density is s^(d/2 - 1) times the family's and whose mean is d."""
    if family == "gamma":
        k, rho = (1, 1) if shape is None else shape
        if k <= -d / 2 or rho <= 0:
            raise ValueError("shape=(k, rho) needs k > -d/2 and rho > 0")
        order = (d / 2 + k) / rho
        mean = np.exp(gammaln(order + 1 / rho) - gammaln(order))
        return d * rng.gamma(order, size=nobs) ** (1 / rho) / mean
    if family == "polynomial_ratio":
        p, q = (0, d / 2 + 4) if shape is None else shape
        if not 0 < d / 2 + p < q:
            raise ValueError("shape=(p, q) needs 0 < d/2 + p < q")
        top, bottom = d / 2 + p, q + 1 - d / 2 - p
        return d * (bottom - 1) / top * rng.gamma(top, size=nobs) / rng.gamma(bottom, size=nobs)
    if shape is not None:
        raise ValueError(f"family={family!r} takes no shape")
    if family == "exponential_sqrt":
        if d < 2:
            raise ValueError("family='exponential_sqrt' needs at least two predictors")
        return rng.gamma(d - 1, size=nobs) ** 2 / (d - 1)
    return rng.chisquare(d, nobs) if family == "gaussian" else (d + 2) * rng.random(nobs) ** (2 / d)


def _frame(
    X: Floats, f: Floats, noise: float, flip: float | None, rng: np.random.Generator
) -> pd.DataFrame:
    if not noise >= 0:
        raise ValueError(f"noise must be a standard deviation, at least 0; got {noise!r}")
    if flip is None:
        y = f + noise * rng.standard_normal(len(f))
    elif noise or not 0 <= flip < 0.5:
        raise ValueError("flip must be at least 0 and below 0.5, and excludes noise")
    else:
        y = np.where((f > 0) != (rng.random(len(f)) < flip), 1.0, -1.0)
    return pd.DataFrame({f"x{j + 1}": column for j, column in enumerate(X.T)} | {"y": y})
