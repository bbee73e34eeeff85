"""Bands that hold a whole curve at once."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import chdtri, ndtr, stdtr

from simstat import families
from simstat._checks import check_probability
from simstat._types import Floats
from simstat.index.estimate import Estimate
from simstat.links.link import Link

# With this many draws, a 95% band's own level is out by about 0.0015.
_DRAWS = 20_000
# The draws are the same in every call, so that a band is a function of the fit alone.
_SEED = 0
# A level is read from the draws only if at least this many lie beyond it.
_TAIL_DRAWS = 20
# A link of this many degrees of freedom has its first bend in full.
_BENT_DF = 3.0
# The bend is read at this many points, which is more than the link has coefficients.
_BEND_POINTS = 200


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


def unseen_bend(estimate: Estimate, cov: Floats) -> Floats:
    """A step in the joint parameters, to be counted as one more error in a simultaneous band.

    A binomial response says so little that a real bend in its link is often smoothed away. That
    matters little at most points, but a band fails if it matters at any. The step is the parabola
    that no line explains, at one standard error of its own.
    """
    link, curve, family = estimate.link, estimate.curve, families.named(estimate.link.family)
    missing = np.clip(_BENT_DF - link.df, 0, 1)
    chosen = link.kind == "spline" and estimate.chose_smoothing
    if not (link.family == "binomial" and chosen and missing):
        return estimate.layout.join()
    t = np.linspace(*link.domain, _BEND_POINTS)
    # The rows may be gone, so a Gaussian stands in for the standardised index.
    information = np.exp(-(t**2) / 2) * family.mean_slope(curve(t))
    information /= information.sum()
    parabola = t**2 - np.polyval(np.polyfit(t, t**2, 1, w=np.sqrt(information)), t)
    parabola /= np.sqrt(information @ parabola**2)
    # At that scale its coefficient has the variance of the link's average level.
    basis = curve.basis.matrix(t)
    level = estimate.layout.join(link=information @ basis)
    size = np.sqrt(missing * max(level @ cov @ level, 0))
    return estimate.layout.join(link=size * np.linalg.lstsq(basis, parabola, rcond=None)[0])


def limits(link: Link, working: Floats, half: Floats, simultaneous: bool) -> Floats:
    """Two columns of limits for means, from half widths on the working scale.

    A true probability can come as near to 0 or 1 as it likes where no row shows it, and log odds
    of finite width would miss it there. So a band for the whole curve also holds the limits that
    are symmetric on the response's scale.
    """
    margins = np.column_stack([-half, half])
    found = link.respond(working[:, None] + margins)
    if not (simultaneous and link.family == "binomial"):
        return found
    symmetric = link.respond(working)[:, None] + margins * link.sensitivity(working)[:, None]
    symmetric = np.clip(symmetric, *link.respond(np.array([-np.inf, np.inf])))
    return np.where([True, False], np.minimum(found, symmetric), np.maximum(found, symmetric))
