"""Bands that hold a whole curve at once."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import chdtri, ndtr, stdtr

from simstat._checks import check_probability
from simstat._types import Floats

# With this many draws, a 95% band's own level is out by about 0.0015.
_DRAWS = 20_000
# The draws are the same in every call, so that a band is a function of the fit alone.
_SEED = 0
# A level is read from the draws only if at least this many lie beyond it.
_TAIL_DRAWS = 20


def pointwise_alpha(cov: Floats, alpha: float, df: Any = None) -> float:
    """The ``alpha`` of the intervals that, taken together, miss with probability ``alpha``.

    It comes from the largest studentised error among estimates with covariance ``cov``, which
    is simulated. ``df`` is that of Student's t, for all the estimates or for each; None for the
    Gaussian. Estimates without variance take no part.
    """
    check_probability("alpha", alpha)
    varying = np.flatnonzero(cov.diagonal() > 0)
    if len(varying) < 2:
        return alpha
    bonferroni = alpha / len(varying)
    if alpha * _DRAWS < _TAIL_DRAWS:
        return bonferroni
    errors = np.sqrt(cov.diagonal()[varying])
    sizes, vectors = np.linalg.eigh(cov[np.ix_(varying, varying)] / np.outer(errors, errors))
    # Unlike the eigenvectors, the symmetric root does not jump when the covariance is rounded.
    root = (vectors * np.sqrt(np.maximum(sizes, 0))) @ vectors.T
    root /= np.linalg.norm(root, axis=0)
    draws = np.random.default_rng(_SEED).standard_normal((_DRAWS, len(root)))
    largest = np.abs(draws @ root).max(axis=1)
    if df is None:
        tail = ndtr(-np.quantile(largest, 1 - alpha))
    else:
        common = np.median(np.broadcast_to(df, len(cov))[varying])
        largest /= np.sqrt(chdtri(common, (np.arange(_DRAWS) + 0.5) / _DRAWS) / common)
        tail = stdtr(common, -np.quantile(largest, 1 - alpha))
    return float(np.clip(2 * tail, bonferroni, alpha))
