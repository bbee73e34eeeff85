"""A second round of candidates, for a predictor that others explain in a strongly nonlinear way.

There the first round's splines and pairwise products can leave enough unexplained to mislead. The
few variables that mattered most get finer knots, steps, and interactions of a higher order.
"""

from __future__ import annotations

from itertools import combinations, product

import numpy as np

from simstat._types import Floats, Ints
from simstat.directions.expansion import Expansion, Hinge
from simstat.directions.sample import TINY, PilotSample
from simstat.directions.selection import Selection
from simstat.directions.tables import evaluate

# The round repeats the selection, so it is run only if one term explains this share of a
# predictor's linear residual, with a chi-squared statistic that chance does not reach.
_STRONG_SHARE = 0.03
_STRONG_STATISTIC = 30
# These hold the round to about 250 terms.
_MAX_VARIABLES = 6
_MAX_PAIRS = 4
_MAX_STEPS = 2
# A variable with less than this share of the greatest importance only adds useless terms.
_MIN_IMPORTANCE = 0.02
# A pair ranks by what its product explained. Its weaker member's importance counts this much,
# so that an interaction which the product misses can still be found.
_MEMBER_WEIGHT = 0.2
# The knots between and beyond the first round's, and the knots of an interaction.
_FINE_LEVELS = np.array(
    [0.01, 0.025, 0.1, 0.15, 0.275, 0.425, 0.575, 0.725, 0.85, 0.9, 0.975, 0.99]
)
_QUARTILES = np.array([0.25, 0.5, 0.75])
# Values closer than this, in standard deviations, may differ by rounding: no step parts them.
_GAP = 1e-5
# A residual with less variance than this is rounding error, and is not scaled up.
_EXACT_RESIDUAL = 1e-8


def enrich(
    sample: PilotSample, expansion: Expansion, chosen: dict[int, Selection]
) -> Expansion | None:
    """Further terms, or None if no predictor in ``chosen`` calls for them."""
    Z, d = sample.Z, len(sample.Z)
    threshold = max(_STRONG_SHARE, _STRONG_STATISTIC / sample.nobs)
    strong = {j: own for j, own in chosen.items() if own.explained.max(initial=0) > threshold}
    if not strong:
        return None
    # A variable's importance is its part in the terms that explain those predictors.
    explained = np.zeros(len(expansion))
    for selection in strong.values():
        explained[selection.terms] += selection.explained
    first, second, _ = expansion.sources.T
    parts = expansion.involves() * 1.0
    parts[first >= d] = expansion.indexes[first[first >= d] - d] ** 2
    importance = explained @ (parts / (parts.sum(axis=1)[:, None] + TINY))
    ranked = np.argsort(-importance, kind="stable")[:_MAX_VARIABLES]
    leading = [int(k) for k in ranked if importance[k] > _MIN_IMPORTANCE * importance.max()]

    def pair_importance(pair: tuple[int, int]) -> float:
        together = explained[(first == min(pair)) & (second == max(pair))].sum()
        return together + _MEMBER_WEIGHT * importance[list(pair)].min()

    def hinges(source: int, values: Floats, levels: Floats) -> list[Hinge]:
        return [Hinge(source, knot) for knot in sample.knots(values, levels)]

    pairs = sorted(combinations(leading, 2), key=pair_importance, reverse=True)[:_MAX_PAIRS]
    strongest = sorted(strong, key=lambda j: -strong[j].explained.sum())[:_MAX_VARIABLES]
    residuals = {j: _residual(sample, j, expansion, strong[j].terms) for j in strongest}
    steps = {k: _steps(sample, k, [r for j, r in residuals.items() if j != k]) for k in leading}
    terms = [[hinge] for k in leading for hinge in hinges(k, Z[k], _FINE_LEVELS) + steps[k]]
    terms += [list(map(Hinge, triple)) for triple in combinations(leading, 3)]
    # Each pair gets a tensor product, a²b and ab², and splines of a + b and a - b.
    diagonals = np.zeros((2 * len(pairs), d))
    for i, (a, b) in enumerate(pairs):
        margins = [[Hinge(k), *hinges(k, Z[k], _QUARTILES), *steps[k][:1]] for k in (a, b)]
        terms += map(list, product(*margins))
        terms += [[Hinge(a), Hinge(b), Hinge(k)] for k in (a, b)]
        for row, sign in enumerate((1, -1), 2 * i):
            diagonals[row, [a, b]] = 1, sign
            terms += ([hinge] for hinge in hinges(d + row, Z[a] + sign * Z[b], _QUARTILES))
    return Expansion.of(diagonals, terms)


def _residual(sample: PilotSample, j: int, expansion: Expansion, terms: Ints) -> Floats:
    """What the other predictors and ``terms`` leave of predictor j, scaled to unit variance."""
    design = evaluate(expansion.take(np.sort(terms)), sample.Z)
    design[j] = 1
    resid = sample.Z[j] - sample.regress(sample.Z[j], design) @ design
    return resid / np.sqrt(sample.mean_square(resid) + _EXACT_RESIDUAL)


def _steps(sample: PilotSample, k: int, residuals: list[Floats]) -> list[Hinge]:
    """Steps in predictor k where a residual's cumulative sum peaks, as it does at a jump."""
    order = np.argsort(sample.Z[k])
    ordered = sample.Z[k, order]
    ends = np.flatnonzero(np.diff(ordered) > _GAP)
    peaks = []
    for resid in residuals if len(ends) else []:
        sums = np.abs(np.cumsum((resid * sample.weights)[order])[ends])
        at = ends[sums.argmax()]
        peaks.append((sums.max(), (ordered[at] + ordered[at + 1]) / 2))
    return [Hinge(k, knot, step=True) for _, knot in sorted(peaks, reverse=True)[:_MAX_STEPS]]
