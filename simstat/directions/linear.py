"""The linear fit and its sandwich covariance (Magdon-Ismail and Sill, Lemmas 1.3 and 3.10)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from simstat._core import hinges
from simstat._types import Bools, Floats, Ints
from simstat.directions import precision, tables
from simstat.directions.expansion import Expansion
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
# The median of this many rows is near enough to the centre to sum about, and is no outlier.
_ORIGIN_ROWS = 15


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
    inverse = white.T @ white
    coef = white.T @ (white @ joint.cov[kept, d])
    sd, unit = np.sqrt(np.diag(joint.cov)[kept]), _unit(joint)
    left = np.append(1 / (np.diag(inverse) * sd**2), 1 - coef @ joint.cov[kept, d] / unit**2)
    single = precision.worthwhile(nobs, len(kept)) and precision.enough_left(left)
    meat, noise, pinned = rows.total(partial(_scores, joint, kept, white, coef, covariance, single))
    bread = white / joint.total_weight
    cov = bread.T @ meat.total(len(kept) + 1) @ bread * unit**2
    cov[np.diag_indices_from(cov)] += _ROUNDING**2 * joint.cov[d, d] * np.diag(inverse)
    pinned = pinned > PINNED_SHARE * np.diag(inverse)
    unit_cov = bread.T @ noise @ bread if np.ndim(noise) else inverse / nobs
    aliased = np.setdiff1d(np.flatnonzero(varying), kept)
    alias = _aliases(joint.cov, inverse, kept, aliased)
    clusters = np.array([len(totals) for totals in meat.totals[:2]], dtype=np.intp)
    df = None
    if len(clusters) and covariance.counts_clusters:
        to_white = np.zeros((d, len(kept)))
        to_white[kept] = white.T
        support = cluster_support(rows, joint.mean[:d], to_white)
        df, pinned = support.df[kept], support.lone_columns(white.T)
    cov = _blank(cov, pinned)
    fit = LinearFit(nobs, kept, sd, coef, cov, unit_cov, pinned, alias, constant, clusters, df=df)
    return fit, joint


def _blank(cov: Floats, pinned: Bools) -> Floats:
    # Two-way clustering can give a negative variance.
    invalid = pinned | ~(np.diag(cov) > 0)
    return np.where(invalid[:, None] | invalid, np.nan, cov)


def _aliases(cov: Floats, inverse: Floats, kept: Ints, aliased: Ints) -> Ints:
    if not len(aliased):
        return np.full(len(kept), -1)
    sd = np.sqrt(np.diag(cov))
    weights = inverse @ cov[np.ix_(kept, aliased)] * sd[kept, None] / sd[aliased]
    involved = np.abs(weights) > _RELATION_WEIGHT
    return np.where(involved.any(axis=1), aliased[involved.argmax(axis=1)], -1)


def joint_moments(chunk: Chunk) -> Sums:
    """The moments of (X, y), and the number of observations."""
    (n, d), weights = chunk.X.shape, chunk.sample_weight
    counted = np.arange(n) if weights is None else np.flatnonzero(weights)
    if not len(counted):
        return Moments(), 0.0
    # Summing about a value from the data keeps a column's digits when it sits far from zero.
    some = counted[:: max(1, len(counted) // _ORIGIN_ROWS)]
    origin = np.median(np.column_stack([chunk.X[some], chunk.y[some]]), axis=0)
    about_origin = tables.Standardised(np.arange(d), origin, np.ones(d + 1))
    sums, _ = tables.products(chunk, about_origin, Expansion.of(np.zeros((0, d)), []), some[:0])
    mean, cov = tables.mean_and_cov(sums)
    return Moments(sums[-1, -1], origin + mean, cov), chunk.nobs


def _scores(
    joint: Moments,
    kept: Ints,
    white: Floats,
    coef: Floats,
    covariance: Covariance,
    single: bool,
    chunk: Chunk,
) -> Sums:
    """The meat for whitened X and standardised y, that for unit noise, and the pinning rows'."""
    k, dtype = len(kept), precision.of(chunk, single)
    meat, pinned = chunk.meat(covariance, k), np.zeros(k)
    noise: Floats | float = 0.0
    centre, sd, unit = joint.mean[kept], np.sqrt(np.diag(joint.cov)[kept]), _unit(joint)
    # From standardised predictors to their whitened values, and then the fitted value.
    matrix = (np.vstack([white, coef / unit]) * sd).astype(dtype)
    for rows in moments.blocks(len(chunk.y), k):
        Z = np.empty((k, rows.stop - rows.start), dtype)
        hinges.standardise(chunk.X[rows], kept, centre, sd, Z)
        mapped = matrix @ Z
        scores, resid = mapped[:-1], (chunk.y[rows] - joint.mean[-1]) / unit - mapped[-1]
        weights = np.ones(len(resid)) if chunk.weights is None else chunk.weights[rows]
        leverage = (1 + np.einsum("ij,ij->j", scores, scores)) * weights / joint.total_weight
        if dtype is np.float32 and not leverage.max() < precision.MAX_LEVERAGE:
            return _scores(joint, kept, white, coef, covariance, False, chunk)
        if (alone := leverage > LEVERAGE_LIMIT).any():
            pinned += weights[alone] / joint.total_weight @ (scores[:, alone].T @ white) ** 2
            resid[alone], leverage[alone] = 0, 0
        if chunk.weights is not None:
            counts = 1 if chunk.counts is None else chunk.counts[rows]
            noise = noise + (scores * (counts * weights**2)) @ scores.T
        scores *= (resid * weights / (1 - leverage) ** covariance.leverage_power).astype(dtype)
        meat.add(scores.T.astype(np.float64, copy=False) if chunk.groups else scores.T, rows)
    return meat, noise, pinned


def _unit(joint: Moments) -> float:
    """The response's standard deviation, or one if it is constant."""
    return float(np.sqrt(max(joint.cov[-1, -1], 0))) or 1.0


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
