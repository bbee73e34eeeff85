"""How many clusters each coefficient rests on. It depends on the predictors alone."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, eigh

from simstat._types import Bools, Floats
from simstat.sums.rows import Chunk, Rows, Sums
from simstat.sums.sandwich import Covariance, Scores

LONE_CLUSTER = "rests on a single cluster, whose own noise the data cannot show"
#: An estimate rests on a row or cluster that is fitted exactly if that supplies this share of its
#: variance. Anything above rounding would do.
PINNED_SHARE = 1e-4
# Multiplying by 2**64 over the golden ratio spreads any cluster codes evenly over 64 bits.
_SPREADER = np.uint64(0x9E3779B97F4A7C15)
# A variance of the clusters' tags below this is rounding.
_ROUNDING = 1e-11


class ClusterSupport(NamedTuple):
    #: Bell and McCaffrey's degrees of freedom for each column's coefficient, and last for the mean.
    df: Floats
    #: Orthonormal combinations of the whitened columns and, last, the constant, that span those
    #: which vanish outside one cluster. A fit leaves no residual along them.
    lone: Floats

    def rests_on_one(self, contrasts: Floats) -> Bools:
        """For each row of ``contrasts``, in those coordinates, whether it has a lone part."""
        part = ((contrasts @ self.lone) ** 2).sum(axis=1)
        return part > PINNED_SHARE * (contrasts**2).sum(axis=1)

    def lone_columns(self, whitener: Floats) -> Bools:
        return self.rests_on_one(np.pad(whitener, ((0, 0), (0, 1))))


def cluster_support(rows: Rows, centre: Floats, whitener: Floats) -> ClusterSupport:
    """For the linear fit on ``(X - centre) @ whitener``. Of two ways, the weaker counts."""
    shares, grams = rows.total(partial(_sums, centre, whitener))
    df = np.min([_satterthwaite(totals) for totals in shares.totals[:2]], axis=0)
    lone = np.hstack([_lone(*way) for way in grams])
    basis, sizes, _ = np.linalg.svd(lone, full_matrices=False)
    return ClusterSupport(df, basis[:, sizes > np.sqrt(_ROUNDING) * sizes.max(initial=0)])


def _sums(centre: Floats, whitener: Floats, chunk: Chunk) -> Sums:
    """Each cluster's part in each coefficient's variance, and Gram matrices under tags' powers."""
    d, k = whitener.shape
    shares = chunk.meat(Covariance(), d + 1)
    grams = np.zeros((len(chunk.groups), 3, k + 1, k + 1))
    to_coefficients = block_diag(whitener, 1)
    for block in chunk.blocks(2 * d):
        # A row for each column makes the products with the rows' weights long loops.
        Z = np.ones((k + 1, len(block.y)))
        np.matmul(whitener.T, np.subtract(block.X.T, centre[:, None], order="C"), out=Z[:k])
        shares.add(Scores((Z.T @ to_coefficients.T) ** 2, block.weights**2), block.rows)
        Z *= np.sqrt(block.sample_weight)
        for codes, gram in zip(block.groups, grams, strict=True):
            tagged = Z * (codes.astype(np.uint64) * _SPREADER / 2.0**64 - 0.5)
            gram += [Z @ Z.T, Z @ tagged.T, tagged @ tagged.T]
    return shares, grams


def _satterthwaite(parts: Floats) -> Floats:
    """The degrees of freedom of a weighted mean of clusters: m equal ones give m - 1."""
    share = parts / np.maximum(parts.sum(axis=0), 1e-300)
    odds = share**2 / np.maximum(1 - share, _ROUNDING)
    spread = (share**2).sum(axis=0) + (odds * (odds.sum(axis=0) - odds)).sum(axis=0)
    return np.clip(1 / np.maximum(spread, 1e-300), 1, len(parts) - 1)


def _lone(plain: Floats, tagged: Floats, twice_tagged: Floats) -> Floats:
    """Give each cluster an arbitrary tag. A combination of columns is made of pieces that each
    lie in one cluster just if it stays such a combination when multiplied by the tags.
    """
    left, vectors = eigh(twice_tagged - tagged @ np.linalg.solve(plain, tagged), plain)
    return vectors[:, left < _ROUNDING]
