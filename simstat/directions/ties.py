"""Finding predictors that are functions of others, such as a square, a logarithm or a product."""

from __future__ import annotations

import numpy as np

from simstat._types import Floats
from simstat.directions.expansion import Expansion
from simstat.directions.sample import PilotSample
from simstat.directions.selection import Selection

# Nonlinear terms determine a predictor when they explain this share of its linear residual.
_DETERMINED = 0.998
# If they explain this share, it is compared row by row with the sources of its best few terms.
# That comparison alone would take any rare dummy for a function, since it seldom turns.
_SUSPECT = 0.3
_BEST_TERMS = 3
# A dummy for m rows has a kurtosis of about nobs / m. For one row or two it fits any hinge.
_MIN_DUMMY_ROWS = 2.5
# Noise turns at two steps in three. A function may turn twice, and once more in this many steps.
_FREE_TURNS = 2
_STEPS_PER_TURN = 50


def find_ties(
    sample: PilotSample, expansion: Expansion, chosen: dict[int, Selection]
) -> dict[int, int]:
    """For each predictor that cannot vary alone, one that must vary with it, or else itself."""
    Z = sample.Z
    tied: dict[int, int] = {}
    for j, selection in chosen.items():
        explained = selection.explained
        if (
            explained.sum() < _SUSPECT
            or sample.mean_square(Z[j] ** 2) > sample.nobs / _MIN_DUMMY_ROWS
        ):
            continue
        best = expansion.sources[selection.terms[np.argsort(-explained)[:_BEST_TERMS]]].tolist()
        suspects = dict.fromkeys(k for sources in best for k in sources if 0 <= k < len(Z))
        parents = [k for k in suspects if _is_function(Z[j], Z[k])][:1]
        if not parents and explained.sum() > _DETERMINED:
            by_one_term = explained.max() > _DETERMINED
            parents = [k for k in best[0] if by_one_term and 0 <= k < len(Z)] or [j]
        if parents:
            tied[j] = parents[0]
            # A predictor still moves freely on either side of a threshold dummy made from it.
            if sample.nonbinary[j]:
                tied = dict.fromkeys(parents, j) | tied
    return tied


def _is_function(values: Floats, argument: Floats) -> bool:
    """Whether ``values`` trace one curve in ``argument``, with far fewer turns than noise has."""
    order = np.argsort(argument)
    steps, moves = np.diff(values[order]), np.diff(argument[order]) > 0
    if steps[~moves].any():
        return False
    turns = np.count_nonzero(np.diff(np.sign(steps[steps != 0])))
    return bool(turns <= _FREE_TURNS + moves.sum() // _STEPS_PER_TURN)
