"""A second round of candidates, for a predictor that others explain in a strongly nonlinear way.

There the first round's splines and pairwise products can leave enough unexplained to mislead. The
few variables that mattered most get finer knots, steps, and interactions of a higher order.
"""

from __future__ import annotations

from itertools import combinations, product

import numpy as np

from simstat._types import Floats, Ints
from simstat.directions.basis import Basis, Factor
from simstat.directions.candidates import Candidates
from simstat.directions.selection import Choice
from simstat.sums import moments

# One term has to explain this share of a predictor's linear residual, with this chi-squared.
_STRONG_SHARE = 0.03
_STRONG_STATISTIC = 30
_MAX_VARIABLES = 6
_MAX_PAIRS = 4
_MAX_STEPS = 2
_FINE_LEVELS = np.array(
    [0.01, 0.025, 0.1, 0.15, 0.275, 0.425, 0.575, 0.725, 0.85, 0.9, 0.975, 0.99]
)
_QUARTILES = np.array([0.25, 0.5, 0.75])
# Values closer than this, in standard deviations, are never parted by a step.
_GAP = 1e-5


def enrich(
    candidates: Candidates, chosen: dict[int, Choice], Z: Floats, share: Floats, nobs: float
) -> Basis | None:
    """Further terms, or None if no predictor in ``chosen`` calls for them."""
    d, basis = len(Z), candidates.basis
    bar = max(_STRONG_SHARE, _STRONG_STATISTIC / nobs)
    strong = {j: choice for j, choice in chosen.items() if choice.explained.max(initial=0) > bar}
    if not strong:
        return None
    # How much of the strongly explained predictors each variable, and each pair, accounts for.
    worth = np.zeros(len(basis))
    for choice in strong.values():
        worth[choice.terms] += choice.explained
    first, second, _ = basis.sources.T
    parts = basis.involves() * 1.0
    parts[first >= d] = basis.indexes[first[first >= d] - d] ** 2
    importance = worth @ (parts / (parts.sum(axis=1)[:, None] + 1e-300))
    ranked = np.argsort(-importance, kind="stable")[:_MAX_VARIABLES]
    leading = [int(k) for k in ranked if importance[k] > 0.02 * importance.max()]

    def pair_worth(pair: tuple[int, int]) -> float:
        together = worth[(first == min(pair)) & (second == max(pair))].sum()
        return together + 0.2 * importance[list(pair)].min()

    pairs = sorted(combinations(leading, 2), key=pair_worth, reverse=True)[:_MAX_PAIRS]
    mass = None if np.ptp(share) == 0 else share
    clearest = sorted(strong, key=lambda j: -strong[j].explained.sum())[:_MAX_VARIABLES]
    residuals = {j: _residual(j, basis, strong[j].terms, Z, share) for j in clearest}
    steps = {
        k: _steps(k, Z[k], [r for j, r in residuals.items() if j != k], share) for k in leading
    }

    def hinges(source: int, values: Floats, levels: Floats) -> list[Factor]:
        return [Factor(source, knot) for knot in np.unique(moments.quantiles(values, mass, levels))]

    terms = [[factor] for k in leading for factor in hinges(k, Z[k], _FINE_LEVELS) + steps[k]]
    terms += [list(map(Factor, triple)) for triple in combinations(leading, 3)]
    diagonals = np.zeros((2 * len(pairs), d))
    for i, (a, b) in enumerate(pairs):
        sides = [[Factor(k), *hinges(k, Z[k], _QUARTILES), *steps[k][:1]] for k in (a, b)]
        terms += map(list, product(*sides))
        terms += [[Factor(a), Factor(b), Factor(k)] for k in (a, b)]
        for row, sign in enumerate((1, -1), 2 * i):
            diagonals[row, [a, b]] = 1, sign
            terms += ([hinge] for hinge in hinges(d + row, Z[a] + sign * Z[b], _QUARTILES))
    return Basis.of(diagonals, terms)


def _residual(j: int, basis: Basis, terms: Ints, Z: Floats, share: Floats) -> Floats:
    """What the other predictors and ``terms`` leave of predictor j, scaled to unit variance."""
    design = np.vstack([Z, np.empty((len(terms), len(share)))])
    basis.take(np.sort(terms)).evaluate(Z, design[len(Z) :])
    design[j] = 1
    weighted = design * share
    gram = weighted @ design.T + 1e-10 * np.eye(len(design))
    resid = Z[j] - np.linalg.solve(gram, weighted @ Z[j]) @ design
    return resid / np.sqrt(resid**2 @ share + 1e-8)


def _steps(k: int, values: Floats, residuals: list[Floats], share: Floats) -> list[Factor]:
    """Where residuals jump along a variable: a spline smooths a jump, so their sum peaks there."""
    order = np.argsort(values)
    ordered = values[order]
    ends = np.flatnonzero(np.diff(ordered) > _GAP)
    peaks = []
    for resid in residuals if len(ends) else []:
        sums = np.abs(np.cumsum((resid * share)[order])[ends])
        at = ends[sums.argmax()]
        peaks.append((sums.max(), (ordered[at] + ordered[at + 1]) / 2))
    return [Factor(k, knot, True) for _, knot in sorted(peaks, reverse=True)[:_MAX_STEPS]]
