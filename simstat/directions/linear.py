"""The linear fit and its sandwich covariance (Magdon-Ismail and Sill, Lemmas 1.3 and 3.10)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from simstat._types import Bools, Floats, Ints
from simstat.sums import moments
from simstat.sums.clusters import PINNED_SHARE, cluster_support
from simstat.sums.moments import whitener
from simstat.sums.ordering import content_order
from simstat.sums.rows import Chunk, Moments, Rows, Sums
from simstat.sums.sandwich import LEVERAGE_LIMIT, Covariance

# No standard error, in standard deviations of y, is below rounding. Otherwise an exact fit
# would make the rounding error in a zero coefficient significant.
_ROUNDING = 1e-12
# A column takes part in an exact linear relation if its standardised weight there is this large.
_RELATION_WEIGHT = 1e-5


@dataclass(frozen=True)
class LinearFit:
    nobs: int
    #: The columns that have a coefficient. The arrays below refer to these, in this order.
    kept: Ints
    sd: Floats
    coef: Floats
    #: NaN for a coefficient whose variance the data cannot show.
    cov: Floats
    #: The covariance that independent noise of variance one would cause by itself.
    unit_cov: Floats
    #: Which coefficients a single row or, with clusters, a single cluster determines.
    pinned: Bools
    #: The first column left out that this one helps to determine, or -1.
    alias: Ints
    #: The columns left out for being constant.
    constant: Ints
    #: The number of clusters in each way of clustering.
    clusters: Ints
    #: For rows in memory, the position of a gross outlier in y or in a predictor; else -1.
    dominant: int = -1
    #: With clusters, each coefficient's degrees of freedom.
    df: Floats | None = None

    @classmethod
    def empty(cls, nobs: int) -> LinearFit:
        none, square = np.zeros(0, dtype=np.intp), np.zeros((0, 0))
        return cls(nobs, none, np.zeros(0), np.zeros(0), square, square, none > 0, none, none, none)

    def take(self, at: Ints) -> LinearFit:
        """The coefficients at these positions among ``kept``."""
        both = np.ix_(at, at)
        vectors = {k: getattr(self, k)[at] for k in ("kept", "sd", "coef", "pinned", "alias")}
        df = None if self.df is None else self.df[at]
        return replace(self, cov=self.cov[both], unit_cov=self.unit_cov[both], df=df, **vectors)


def fit_linear(rows: Rows, covariance: Covariance) -> tuple[LinearFit, Moments]:
    """Regress y on X in two passes, or three with clusters. Also gives the moments of (X, y)."""
    joint, nobs = rows.total(joint_moments)
    nobs, d = round(nobs), len(joint.mean) - 1
    kept, factor = moments.independent_columns(joint.mean[:d], joint.cov[:d, :d])
    varying = moments.varies(joint.mean[:d], np.diag(joint.cov)[:d])
    constant = np.flatnonzero(~varying)
    if not len(kept) or nobs <= max(len(kept) + 1, varying.sum()):
        return replace(LinearFit.empty(nobs), constant=constant), joint
    white = whitener(factor)
    precision = white.T @ white
    coef = white.T @ (white @ joint.cov[kept, d])
    meat, noise, pinned = rows.total(partial(_scores, joint, kept, white, coef, covariance))
    bread = white / joint.total_weight
    cov = bread.T @ meat.total(len(kept) + 1) @ bread
    cov[np.diag_indices_from(cov)] += _ROUNDING**2 * joint.cov[d, d] * np.diag(precision)
    pinned = pinned > PINNED_SHARE * np.diag(precision)
    unit_cov = bread.T @ noise @ bread if np.ndim(noise) else precision / nobs
    aliased = np.setdiff1d(np.flatnonzero(varying), kept)
    alias = _aliases(joint.cov, precision, kept, aliased)
    clusters = np.array([len(totals) for totals in meat.totals[:2]], dtype=np.intp)
    df = None
    if len(clusters) and covariance.counts_clusters:
        to_white = np.zeros((d, len(kept)))
        to_white[kept] = white.T
        support = cluster_support(rows, joint.mean[:d], to_white)
        df, pinned = support.df[kept], support.lone_columns(white.T)
    sd = np.sqrt(np.diag(joint.cov)[kept])
    cov = _blank(cov, pinned)
    fit = LinearFit(nobs, kept, sd, coef, cov, unit_cov, pinned, alias, constant, clusters, df=df)
    return fit, joint


def _blank(cov: Floats, pinned: Bools) -> Floats:
    # Two-way clustering can give a negative variance.
    invalid = pinned | ~(np.diag(cov) > 0)
    return np.where(invalid[:, None] | invalid, np.nan, cov)


def _aliases(cov: Floats, precision: Floats, kept: Ints, aliased: Ints) -> Ints:
    if not len(aliased):
        return np.full(len(kept), -1)
    sd = np.sqrt(np.diag(cov))
    weights = precision @ cov[np.ix_(kept, aliased)] * sd[kept, None] / sd[aliased]
    involved = np.abs(weights) > _RELATION_WEIGHT
    return np.where(involved.any(axis=1), aliased[involved.argmax(axis=1)], -1)


def joint_moments(chunk: Chunk) -> Sums:
    """The moments of (X, y), and the number of observations."""
    joint, nobs = Moments(), 0.0
    weighted = chunk.weights is not None or chunk.counts is not None
    # `covariance` splits its rows again, so these blocks can be several times the usual size.
    for block in chunk.blocks(chunk.X.shape[1] // 8 + 1):
        if (sample_weight := block.sample_weight).any():
            table = np.column_stack([block.X, block.y])
            joint += Moments.of(table, sample_weight if weighted else None)
            nobs += block.counts.sum()
    return joint, nobs


def _scores(
    joint: Moments, kept: Ints, white: Floats, coef: Floats, covariance: Covariance, chunk: Chunk
) -> Sums:
    """The meat for whitened predictors, that for unit noise, and the pinning rows'."""
    k = len(kept)
    meat, pinned = chunk.meat(covariance, k), np.zeros(k)
    noise: Floats | float = 0.0
    centre, columns = joint.mean[kept], slice(None) if k == chunk.X.shape[1] else kept
    for block in chunk.blocks(2 * k):
        centred = block.X[:, columns] - centre
        resid = block.y - joint.mean[-1] - centred @ coef
        scores = centred @ white.T
        leverage = (1 + np.einsum("ij,ij->i", scores, scores)) * block.weights / joint.total_weight
        if (alone := leverage > LEVERAGE_LIMIT).any():
            pinned += block.weights[alone] / joint.total_weight @ (scores[alone] @ white) ** 2
            resid[alone], leverage[alone] = 0, 0
        if chunk.weights is not None:
            noise = noise + (scores.T * (block.sample_weight * block.weights)) @ scores
        scores *= (resid * block.weights / (1 - leverage) ** covariance.leverage_power)[:, None]
        meat.add(scores, block.rows)
    return meat, noise, pinned


def bootstrap_linear(
    fit: LinearFit, joint: Moments, chunk: Chunk, covariance: Covariance
) -> LinearFit:
    """``fit`` with the covariance of its coefficients over resamples of the rows or clusters."""
    from simstat.sums.bootstrap import bootstrap

    scale = np.full(chunk.X.shape[1], np.inf)
    scale[fit.kept] = fit.sd
    order = content_order(chunk.X, (chunk.y - joint.mean[-1]) / np.sqrt(joint.cov[-1, -1]), scale)
    draws = bootstrap(partial(_refit, chunk, fit.kept), order, chunk.counts, covariance)
    # A rare level is absent from some draws; its coefficient varies over the others.
    present = ~np.isnan(draws)
    times = present.sum(axis=0)
    centred = np.where(present, draws - np.nansum(draws, axis=0) / np.maximum(times, 1), 0)
    centred /= np.sqrt(np.maximum(times - 1, 1))
    return replace(fit, cov=_blank(centred.T @ centred, fit.pinned))


def _refit(chunk: Chunk, columns: Ints, times: Floats) -> Floats:
    drawn = np.flatnonzero(times)
    weights = None if chunk.weights is None else chunk.weights[drawn]
    joint, _ = joint_moments(
        Chunk(chunk.y[drawn], chunk.X[np.ix_(drawn, columns)], weights, times[drawn])
    )
    kept, factor = moments.independent_columns(joint.mean[:-1], joint.cov[:-1, :-1])
    white = whitener(factor)
    coef = np.full(len(columns), np.nan)
    # Without the baseline level, the levels that remain are measured from another one.
    aliased = np.setdiff1d(
        np.flatnonzero(moments.varies(joint.mean, np.diag(joint.cov))[:-1]), kept
    )
    intact = _aliases(joint.cov, white.T @ white, kept, aliased) < 0
    coef[kept[intact]] = (white.T @ (white @ joint.cov[kept, -1]))[intact]
    return coef
