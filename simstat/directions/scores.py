"""The check's second pass over the rows, which gives each contrast's sandwich."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from simstat._core import hinges
from simstat._types import Floats
from simstat.directions import tables
from simstat.directions.adjustment import Adjustment
from simstat.directions.contrasts import Contrast
from simstat.directions.selection import Partialled
from simstat.sums.rows import Chunk, Rows, Sums
from simstat.sums.sandwich import LEVERAGE_LIMIT, Covariance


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
    clustered: bool


class Scores:
    """From a row's values to its influence, residual and leverage in every contrast."""

    def __init__(
        self,
        plan: Adjustment,
        sum_weights: float,
        mean: Floats,
        whitener: Floats,
        partialled: Partialled,
        contrasts: list[Contrast],
        maxlags: int,
    ) -> None:
        d = len(whitener)
        used = np.unique(np.concatenate([contrast.terms for contrast in contrasts]))
        with_response = np.append(used, len(partialled.cov) - 1)
        self.plan, self.sum_weights, self.maxlags = plan, sum_weights, maxlags
        self.terms = tables.Terms(plan.expansion.take(used), np.arange(len(used)))
        # One product with the predictors and a constant gives the part of the terms and of the
        # response that they explain, their whitened values, and their part in each influence.
        own = [c.own * partialled.precision[c.predictor] for c in contrasts]
        slopes = np.vstack([partialled.slopes[:, with_response].T, whitener, *own])
        self.linear = np.column_stack([slopes, -slopes @ mean[:d]])
        self.linear[: len(with_response), -1] += mean[d + with_response]
        self.ends = len(with_response), len(with_response) + d
        self.starts = np.cumsum([0, *(len(c.terms) for c in contrasts)], dtype=np.intp)
        # A last entry keeps these from being empty, as the kernel takes their addresses.
        self.positions = np.concatenate([*(np.searchsorted(used, c.terms) for c in contrasts), [0]])
        self.maps = np.concatenate([*map(_packed, contrasts), [0.0]])

    def spread(self, rows: Rows) -> Spread:
        meat, by_cluster, sums = rows.total(self._summarize)
        unit_variance, fourth, squares, pinned, robust = sums.T
        if by_cluster.totals:
            # With two ways of clustering, the one with fewer effective clusters counts.
            fourth = np.max([(totals**2).sum(axis=0) for totals in by_cluster.totals[:2]], axis=0)
        if meat.totals or self.maxlags:
            robust = np.diag(meat.total(1))
        return Spread(unit_variance, fourth, squares, pinned, robust, bool(meat.totals))

    def _summarize(self, chunk: Chunk) -> Sums:
        """The meat and each cluster's squared influence if rows are dependent, and the sums."""
        d, width, (first, second) = len(self.plan.columns), len(self.starts) - 1, self.ends
        meat = chunk.meat(Covariance("HC0", maxlags=self.maxlags), width)
        by_cluster, sums = chunk.meat(Covariance(), width), np.zeros((width, 5))
        dependent = bool(chunk.groups or self.maxlags)
        for rows in tables.blocks(len(chunk.y), 2 * len(self.linear)):
            inputs, y, inside = self.plan.standardise(chunk, rows, self.terms.inputs)
            rest, predictors = np.empty((first, len(y))), np.empty((d + 1, len(y)))
            self.terms.fill(inputs, rest)
            rest[-1], predictors[:d], predictors[d] = y, inputs[:d], 1
            mapped = self.linear @ predictors
            influence = mapped[second:]
            weights = np.empty((3, len(y)))
            weights[0] = inside if chunk.weights is None else inside * chunk.weights[rows]
            weights[1] = 1 if chunk.counts is None else chunk.counts[rows]
            weights[2] = weights[0] / self.sum_weights
            scores = np.empty_like(influence) if dependent else None
            values = rest, mapped[:first], mapped[first:second], influence
            layout = self.starts, self.positions, self.maps
            hinges.contrast_sums(
                *values, *layout, weights, not chunk.groups, LEVERAGE_LIMIT, sums, scores
            )
            if scores is not None:
                meat.add(scores.T, rows)
            if chunk.groups:
                by_cluster.add((influence**2).T, rows)
        return meat, by_cluster, sums


def _packed(contrast: Contrast) -> Floats:
    """For each term, its row of the whitener up to the diagonal, its coefficient and its loading."""
    k = len(contrast.terms)
    whole = np.column_stack([contrast.whitener, contrast.coef, contrast.loading])
    wanted = np.tri(k, k + 2, dtype=bool)
    wanted[:, k:] = True
    return whole[wanted]
