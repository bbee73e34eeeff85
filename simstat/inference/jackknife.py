"""The cluster jackknife, in the loss's quadratic model.

It takes the place of the usual small-sample factor, which is too small when clusters are unequal or
predictors vary mostly between them.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from simstat._types import Bools, Floats
from simstat.inference.influence import SELF_FITTED, Influence
from simstat.sums.rows import Block, Sums
from simstat.sums.sandwich import Scores

# Leaving out a cluster with less leverage than the first is done to first order, which is then
# within about a hundredth. Below the second its score stays as it is, which is within a thousandth.
_LIGHT, _NEGLIGIBLE = 0.1, 1e-3


def jackknife_meat(influence: Influence) -> tuple[Floats, Any]:
    """The meat, and what self-fitted rows add to each of the terms' variances."""
    data, root = influence.data, influence.root

    def scores_and_leverage(block: Block) -> Sums:
        at, variance = influence.linearised.with_variances(block, influence.hat)
        others = [*influence.moment_scores(block, at.t), block.weights * at.curvature * variance]
        return (Scores(at.jacobian, at.score * block.weights, np.column_stack(others)),)

    [totals] = data.sandwich_sums(scores_and_leverage, influence.score_layout.size + 1)[0].totals
    leverage, self_fitted = totals[:, -1], 0
    felt = (leverage > _NEGLIGIBLE) | (influence.earlier_stages is not None)
    if felt.any():
        # How far each cluster's rows move the parameters.
        moves, shifts = totals[felt, : len(root)] @ root, np.zeros((len(felt), len(root)))
        _leave_out(influence, leverage > _LIGHT, moves, np.cumsum(felt) - 1)
        shifts[felt] = moves @ root.T
        meat, self_fitted = influence.meat(data.in_clusters(felt), data.dependence, shifts)
        totals[felt, :-1] = meat.totals[0]
    return (totals.T @ totals)[:-1, :-1], self_fitted


def _leave_out(influence: Influence, heavy: Bools, moves: Floats, places: Any) -> None:
    """Allow in the ``heavy`` clusters' moves for the information that is lost with each."""
    size = influence.root.shape[1]

    def roots_by_cluster(block: Block) -> Sums:
        """For each cluster, rows whose Gram matrix is its share of the information."""
        at, codes = influence.linearised(block), block.groups[0]
        weights = np.sqrt(block.sample_weight * at.curvature)
        rotated = at.jacobian @ influence.root * weights[:, None]
        parts = ((code, rotated[codes == code]) for code in np.unique(codes))
        return ([(code, np.linalg.qr(p, "r") if len(p) > size else p) for code, p in parts],)

    if not heavy.any():
        return
    by_cluster = defaultdict(list)
    for code, part in influence.data.in_clusters(heavy).total(roots_by_cluster, size)[0]:
        by_cluster[places[code]].append(part)
    for place, parts in by_cluster.items():
        _, roots, directions = np.linalg.svd(np.vstack(parts), full_matrices=False)
        # Where it has all of it, the other clusters say nothing and the estimate stays put.
        lost = np.where(roots**2 < SELF_FITTED, roots**2, 0)
        moves[place] += (directions @ moves[place] * lost / (1 - lost)) @ directions
