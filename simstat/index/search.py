"""Finding the best of the criterion's optima, and the others that the data do not rule out."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.index.refine import ROUGHLY, Refined, Refinement
from simstat.links import newton
from simstat.links.data import Data
from simstat.links.evidence import Gain
from simstat.links.score_tests import second_index
from simstat.sums.rows import Block, Sums

# A start that needs more Newton steps than this is compared where it then stands.
_PILOT_STEPS = 50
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
    refinement: Refinement, pilot: Data, starts: list[Floats]
) -> tuple[Refined, list[Rival]]:
    """The best optimum on all the rows, and its rivals. The starts compete on the pilot rows.

    The first start must be the linear fit, which stays as it is unless its link is seen to bend.
    """
    whole = pilot is refinement.data
    others = refinement.others
    if not whole:
        others = others._replace(effects=others.effects[:0])
    trial = refinement._replace(data=pilot, maxiter=_PILOT_STEPS, others=others)
    linear = trial.start(starts[0])
    cautious = refinement.refine(linear) if whole else trial.refine(linear, ROUGHLY)
    explored = [trial.explore(start) for start in starts[1:] or starts]
    tested = replace(pilot.independent(), family=cautious.family)
    if second_index(tested, cautious.curve, _TESTED).pvalue < _LEVEL:
        origin = min(explored, key=lambda fit: fit.loss)
        explored += map(trial.explore, _further_starts(pilot, origin))
    ranking = _Ranking(pilot, [cautious, *explored])
    rivals = [ranking.fits[i] for i in ranking.distinct([0])[1:] if ranking.standing(i)]
    if whole:
        return best_of(pilot, [cautious, *map(refinement.resume, rivals)])
    fits = [cautious, *(fit for fit in rivals if not _same_but_for_link(trial, cautious, fit))]
    if (family := refinement.data.family).two_valued:
        # The pilot's classes were balanced, which shifts the log odds by a known amount.
        theirs, own = (family.working(d.mean(lambda b: b.y)) for d in (pilot, refinement.data))
        fits = [fit._replace(curve=fit.curve.raised(own - theirs)) for fit in fits]
    # The rivals have REML's links, which are chosen afresh before anything moves.
    first = refinement._replace(piloted=True).resume(fits[0])
    return best_of(refinement.data, [first, *map(refinement.resume, fits[1:])])


def best_of(data: Data, fits: list[Refined]) -> tuple[Refined, list[Rival]]:
    """The best of these optima, and those of the others that are not ruled out."""
    if len(fits) == 1:
        return fits[0], []
    ranking = _Ranking(data, fits)
    best, *others = ranking.distinct([])
    rivals = [Rival(fits[i], ranking.standing(i)) for i in others]
    return fits[best], [rival for rival in rivals if rival.standing and rival.fit.converged]


def _same_but_for_link(trial: Refinement, first: Refined, other: Refined) -> bool:
    """Whether only REML's link tells another fit from the first, which spares refining it again."""
    turn = other.curve.direction - first.curve.direction
    if turn @ turn > first.squared_angle(trial.data):
        return False
    again = trial.refine(other.curve, ROUGHLY, warm=True)
    return not _Ranking(trial.data, [first, again]).differ(0, 1)


def _further_starts(data: Data, fit: Refined) -> list[Floats]:
    direction = fit.curve.direction
    sums = newton.both_sums(replace(data, family=fit.family), fit.curve)
    root = newton.curvature_ratios(fit.curve, *sums)[0]
    flattest = root[: len(direction), 0]
    flattest *= _TURN / (np.linalg.norm(flattest) or 1)
    whitener = data.whitening.whitener[data.whitening.kept]
    # Row j is predictor j's part in the direction.
    parts = np.linalg.inv(whitener).T * (whitener @ direction)[:, None]
    leading = parts[np.argsort(-np.linalg.norm(parts, axis=1))[:_LEADING]]
    pairs = [one + other for one, other in combinations(leading, 2)] if len(direction) > 2 else []
    starts = direction - np.array([flattest, -flattest, *leading, *pairs])
    return [start / size for start in starts if (size := np.linalg.norm(start)) > 0]


class _Ranking:
    """Fits compared row by row. Another optimum must beat the first in more than a few rows."""

    def __init__(self, data: Data, fits: list[Refined]) -> None:
        self.fits = fits
        # Robust losses can be compared only at one cutoff.
        family = min((fit.family for fit in fits), key=lambda family: family.cutoff)
        compared = replace(data, family=family)

        def compare(block: Block) -> Sums:
            """Each fit's gain over the first in each row, and a row of ones to centre them by."""
            losses = np.array([fit.curve.losses(compared, block)[0] for fit in fits])
            gains = np.vstack([losses[0] - losses, np.ones(len(block.y))])
            summaries = (Gain.of(row, block) for row in gains[:-1])
            return (gains * block.weights).T, (gains * block.sample_weight) @ gains.T, *summaries

        meat, self.products, *gains = data.sandwich_sums(compare, len(fits) + 1)
        self.meat = meat.total(1)
        self.dispersion = min(fit.dispersion for fit in fits)
        self.totals = self.dispersion * np.array([fit.df for fit in fits])
        for i in range(1, len(fits)):
            if self.differ(0, i):
                self.totals[i] -= gains[i].broad
            else:
                # This is the first optimum again, and knots placed by luck should not decide.
                self.totals[i] = self.totals[0]
        # A later fit must win by more than rounding, or the order of the rows could decide.
        self.order = np.argsort(self.totals + 1e-6 * self.dispersion * np.arange(len(fits)))

    def _contrast(self, i: int, j: int) -> Floats:
        contrast = np.zeros(len(self.products))
        contrast[i] += 1
        contrast[j] -= 1
        return contrast

    def differ(self, i: int, j: int) -> bool:
        """Whether two fits are further apart than a standard error for each parameter."""
        # In one row their losses differ by about its score times their gap.
        contrast = self._contrast(i, j)
        squared_distance = contrast @ self.products @ contrast / self.dispersion**2
        first, second = self.fits[i], self.fits[j]
        return squared_distance > first.curve.slopes + max(first.df, second.df)

    def distinct(self, kept: list[int]) -> list[int]:
        """``kept``, followed from the best down by one fit for each further optimum."""
        for i in self.order:
            if all(self.differ(i, j) for j in kept):
                kept = [*kept, i]
        return kept

    def standing(self, i: int) -> float:
        contrast = self._contrast(i, best := self.order[0])
        contrast[-1] = -(contrast @ self.products[-1]) / self.products[-1, -1]
        variance = max(contrast @ self.meat @ contrast, 1e-300)
        excess = self.totals[i] - self.totals[best]
        return float(max(1 - excess**2 / (_RULED_OUT**2 * variance), 0))
