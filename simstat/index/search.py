"""Finding the best of the criterion's optima, and the others that the data do not rule out."""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.index.refine import Refined, Refinement
from simstat.links import criterion
from simstat.links.criterion import Predictors
from simstat.links.evidence import broad_gain
from simstat.links.score_tests import second_index
from simstat.sums import moments
from simstat.sums.sandwich import Covariance, variance_of_sum

# Optima are told apart once a step is under this many squared standard errors long.
_ROUGHLY = 0.5
# Further optima arise where one index cannot describe the data, so further starts are tried if a
# test on the products of this many leading predictors says so at this level.
_TESTED, _LEVEL = 4, 1e-3
# They lie this far, about 35 degrees, either way along the direction in which the criterion is
# flattest, or lack one or two of this many leading predictors.
_TURN, _LEADING = 0.7, 3
# An optimum is ruled out when its loss is this many standard errors above the best one's. The
# search flatters the winner, hence more than the usual two.
_RULED_OUT = 4.0


class Rival(NamedTuple):
    fit: Refined
    #: One for an optimum that fits as well as the best, falling to zero for one that is ruled out.
    standing: float


def search(
    refinement: Refinement, pilot: Refinement, starts: list[Floats]
) -> tuple[Refined, list[Rival]]:
    """The best optimum on all the rows, and its rivals. The starts compete on the pilot rows.

    The first start must be the linear fit, which stays as it is unless its link is seen to bend.
    """
    cautious = pilot.refine(starts[0], tolerance=_ROUGHLY)
    explored = [pilot.explore(start) for start in starts[1:] or starts]
    rows = (pilot.predictors, cautious.target, cautious.curve)
    if second_index(*rows, Covariance(), _TESTED).pvalue < _LEVEL:
        origin = min(explored, key=lambda fit: fit.loss)
        explored += map(pilot.explore, _further_starts(pilot.predictors, origin))
    ranking = _Ranking(pilot, [cautious, *explored])
    others = [ranking.fits[i] for i in ranking.distinct([0])[1:] if ranking.standing(i)]
    return finish(refinement, [cautious, *others])


def finish(refinement: Refinement, fits: list[Refined]) -> tuple[Refined, list[Rival]]:
    """Take each of ``fits`` to its optimum in ``refinement``, and rank them there."""
    fits = [refinement.refine(fit.curve.direction, fit.curve) for fit in fits]
    if len(fits) == 1:
        return fits[0], []
    ranking = _Ranking(refinement, fits)
    best, *others = ranking.distinct([])
    rivals = [Rival(fits[i], ranking.standing(i)) for i in others]
    return fits[best], [rival for rival in rivals if rival.standing and rival.fit.converged]


def _further_starts(predictors: Predictors, fit: Refined) -> list[Floats]:
    direction = fit.curve.direction
    flattest = criterion.curvature_ratios(predictors, fit.target, fit.curve)[0][: len(direction), 0]
    flattest *= _TURN / np.linalg.norm(flattest)
    whitener = predictors.whitener[predictors.kept]
    # Row j is predictor j's part in the direction.
    parts = np.linalg.inv(whitener).T * (whitener @ direction)[:, None]
    leading = parts[np.argsort(-np.linalg.norm(parts, axis=1))[:_LEADING]]
    pairs = [one + other for one, other in combinations(leading, 2)] if len(direction) > 2 else []
    starts = direction - np.array([flattest, -flattest, *leading, *pairs])
    return [start / size for start in starts if (size := np.linalg.norm(start)) > 0]


class _Ranking:
    """Fits compared row by row. Another optimum must beat the first in more than a few rows."""

    def __init__(self, refinement: Refinement, fits: list[Refined]) -> None:
        self.fits, self.dependence = fits, refinement.dependence
        # Huber losses can be compared only at one cutoff.
        self.target = target = min((fit.target for fit in fits), key=lambda t: t.family.cutoff)
        curves = (fit.curve for fit in fits)
        self.losses = [target.losses(c(refinement.predictors.index(c.direction))) for c in curves]
        self.dispersion = min(fit.dispersion for fit in fits)
        self.totals = self.dispersion * np.array([fit.df for fit in fits])
        for i in range(1, len(fits)):
            if self.differ(0, i):
                self.totals[i] -= broad_gain(target, self.losses[0] - self.losses[i])
            else:
                # This is the first optimum again, and knots placed by luck should not decide.
                self.totals[i] = self.totals[0]
        # A later fit must win by more than rounding, or the order of the rows could decide.
        self.order = np.argsort(self.totals + 1e-6 * self.dispersion * np.arange(len(fits)))

    def _sum(self, values: Floats) -> float:
        return moments.mean(values, self.target.sample_weight) * self.target.nobs

    def differ(self, i: int, j: int) -> bool:
        """Whether two fits are further apart than a standard error for each parameter."""
        # In one row their losses differ by about its score times their gap.
        squared_distance = self._sum((self.losses[i] - self.losses[j]) ** 2) / self.dispersion**2
        first, second = self.fits[i], self.fits[j]
        return squared_distance > len(first.curve.direction) + max(first.df, second.df)

    def distinct(self, kept: list[int]) -> list[int]:
        """``kept``, followed from the best down by one fit for each further optimum."""
        for i in self.order:
            if all(self.differ(i, j) for j in kept):
                kept = [*kept, i]
        return kept

    def standing(self, i: int) -> float:
        best, target = self.order[0], self.target
        excess = self.losses[i] - self.losses[best]
        excess -= moments.mean(excess, target.sample_weight)
        excess *= 1 if target.weights is None else target.weights
        variance = variance_of_sum(excess, target.counts, self.dependence) + 1e-300
        return float(
            max(1 - (self.totals[i] - self.totals[best]) ** 2 / (_RULED_OUT**2 * variance), 0)
        )
