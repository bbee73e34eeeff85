"""The check's second pass over the rows, which gives each contrast's sandwich."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.directions import precision, tables
from simstat.directions.adjustment import Adjustment
from simstat.directions.contrasts import Contrast
from simstat.directions.selection import Partialled
from simstat.sums.rows import Chunk, Rows, Sums
from simstat.sums.sandwich import LEVERAGE_LIMIT, Covariance

# The kernel gives the leading fields of `Spread`.
_SUMS = 6


class Spread(NamedTuple):
    """Sums over the rows, with an entry for each contrast."""

    #: Of the squared influence, which is the variance under unit noise.
    unit_variance: Floats
    #: Of its square, by row or by cluster.
    fourth: Floats
    #: Of the squared residual.
    squares: Floats
    #: Of the squared influence of the rows whose leverage is one.
    pinned: Floats
    #: The meat: clustered if there are groups, else HC2 with any lags.
    robust: Floats
    #: Of the influence times the residual, which is zero but for rounding in the first pass.
    drift: Floats
    clustered: bool
    largest_leverage: float


class Scores:
    """From a row's values to its influence, residual and leverage in every contrast."""

    def __init__(
        self,
        plan: Adjustment,
        sum_weights: float,
        mean: Floats,
        partialled: Partialled,
        contrasts: list[Contrast],
        maxlags: int,
        single: bool,
    ) -> None:
        d = len(plan.standardised.columns)
        used = np.unique(np.concatenate([contrast.terms for contrast in contrasts]))
        with_response = np.append(len(partialled.cov) - 1, used)
        self.plan, self.sum_weights, self.maxlags = plan, sum_weights, maxlags
        self.expansion, self.single = plan.expansion.take(used), single
        self.centre = mean[:d]
        # One product with the centred predictors and a constant gives the parts of the response and
        # the terms that they explain, and minus their influence on the linear coefficients.
        slopes = np.vstack([partialled.slopes[:, with_response].T, -partialled.precision])
        self.linear = np.column_stack([slopes, np.append(mean[d + with_response], np.zeros(d))])
        self.predictors = np.array([c.predictor for c in contrasts], dtype=np.intp)
        self.starts = np.cumsum([0, *(len(c.terms) for c in contrasts)], dtype=np.intp)
        # A last entry lets the kernel take the address of a contrast's terms even if it has none.
        self.positions = np.concatenate([*(np.searchsorted(used, c.terms) for c in contrasts), [0]])
        self.maps = np.concatenate([*map(_packed, contrasts)])

    def spread(self, rows: Rows) -> Spread:
        meat, by_cluster, sums, leverages = rows.total(self._summarize)
        unit_variance, fourth, squares, pinned, robust, drift = sums.T
        if by_cluster.totals:
            # With two ways of clustering, the one with fewer effective clusters counts.
            fourth = np.max([(totals**2).sum(axis=0) for totals in by_cluster.totals[:2]], axis=0)
        if meat.totals or self.maxlags:
            robust = np.diag(meat.total(1))
        found = unit_variance, fourth, squares, pinned, robust, drift
        return Spread(*found, bool(meat.totals), max(leverages))

    def _summarize(self, chunk: Chunk) -> Sums:
        """The meat and each cluster's squared influence, the sums, and the largest leverage."""
        width, dtype = len(self.predictors), precision.of(chunk, self.single)
        terms = tables.Terms(self.expansion, np.arange(len(self.expansion)), dtype)
        centre, linear, maps = (v.astype(dtype, "C") for v in (self.centre, self.linear, self.maps))
        layout = centre, linear, self.predictors, self.starts, self.positions, maps
        settings = self.sum_weights, not chunk.groups, LEVERAGE_LIMIT
        meat = chunk.meat(Covariance("HC0", maxlags=self.maxlags), width)
        by_cluster, sums, largest = chunk.meat(Covariance(), width), np.zeros((width, _SUMS)), 0.0
        for rows, strips in self.plan.standardised.strips(chunk, terms):
            shape = width, 2, rows.stop - rows.start
            kept = np.empty(shape) if chunk.groups or self.maxlags else None
            largest = max(largest, strips.add_contrasts(*layout, *settings, sums, kept))
            if kept is not None:
                meat.add(kept[:, 0].T, rows)
                if chunk.groups:
                    by_cluster.add(kept[:, 1].T ** 2, rows)
        return meat, by_cluster, sums, [largest]


def _packed(contrast: Contrast) -> Floats:
    """The contrast in the order that the kernel reads it."""
    parts = [contrast.own], contrast.whitener.ravel(), -contrast.coef, contrast.loading
    return np.concatenate(parts)
