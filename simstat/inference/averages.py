"""The joint covariance of averages over rows.

An average errs through the parameters, by the delta method, and through its rows: they are a
sample, and any absorbed effects were estimated from them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstat._types import Floats, Ints
from simstat.sums import moments
from simstat.sums.sandwich import Covariance, Meat


@dataclass(frozen=True, eq=False)
class Scores:
    """What one observation in each of the fit's rows adds to the error of an average."""

    #: Through being sampled, for the rows at these rising ``positions``.
    positions: Ints
    sampled: Floats
    #: Through the absorbed effects, for all the rows.
    noise: Floats | None


class Average(NamedTuple):
    value: float
    #: In the joint parameters.
    gradient: Floats
    #: The average's own are these times ``factor``.
    scores: Scores
    factor: float = 1.0
    #: How many clusters show its error, if it rests on effects that are nested in them.
    clusters: float = np.inf


class Sampling(NamedTuple):
    """How the fit's rows were drawn."""

    rows: int
    counts: Floats | None
    dependence: Covariance


def joint_covariance(averages: Sequence[Average], cov: Floats, sampling: Sampling | None) -> Floats:
    """``cov`` is that of the joint parameters. Given rows need no ``sampling``."""
    gradients = np.array([average.gradient for average in averages])
    total = gradients @ cov @ gradients.T
    if sampling is None:
        return total
    sources = {scores: k for k, scores in enumerate(dict.fromkeys(a.scores for a in averages))}
    which, factors = [sources[a.scores] for a in averages], np.array([a.factor for a in averages])
    by_rows = _covariance_of_sums(list(sources), sampling)
    return total + by_rows[np.ix_(which, which)] * np.outer(factors, factors)


def _covariance_of_sums(sources: list[Scores], sampling: Sampling) -> Floats:
    rows, counts, dependence = sampling
    if dependence.dependent or any(scores.noise is not None for scores in sources):
        meat = Meat(dependence, counts, len(sources))
        for block in moments.blocks(rows, len(sources)):
            meat.add(np.column_stack([_in_block(scores, block) for scores in sources]), block)
        return without_negative_variance(meat.total(1), dependence)
    # Groups of independent rows have independent sums.
    groups: dict[int, list[int]] = {}
    for k, scores in enumerate(sources):
        if len(scores.positions):
            groups.setdefault(int(scores.positions[0]), []).append(k)
    total = np.zeros((len(sources),) * 2)
    for group in groups.values():
        positions = sources[group[0]].positions
        meat = Meat(dependence, None if counts is None else counts[positions], len(group))
        for block in moments.blocks(len(positions), len(group)):
            meat.add(np.column_stack([sources[k].sampled[block] for k in group]), block)
        total[np.ix_(group, group)] = meat.total(1)
    return total


def _in_block(scores: Scores, block: slice) -> Floats:
    found = np.zeros(block.stop - block.start)
    inside = slice(*np.searchsorted(scores.positions, [block.start, block.stop]))
    found[scores.positions[inside] - block.start] = scores.sampled[inside]
    return found if scores.noise is None else found + scores.noise[block]


def without_negative_variance(cov: Floats, dependence: Covariance) -> Floats:
    """Two-way clustering subtracts, so a combination can come out negative. Variances are kept."""
    if len(dependence.groups) < 2:
        return cov
    errors = np.sqrt(np.maximum(cov.diagonal(), 0))
    inverse = np.divide(1, errors, out=np.zeros_like(errors), where=errors > 0)
    sizes, vectors = np.linalg.eigh(cov * np.outer(inverse, inverse))
    root = vectors * np.sqrt(np.maximum(sizes, 0))
    root *= (errors / np.maximum(np.linalg.norm(root, axis=1), 1e-300))[:, None]
    return root @ root.T


class NestedEffects:
    """The absorbed effects whose levels each lie within one cluster.

    Such an effect takes up its cluster's noise, and the residuals keep none of it. The error of an
    average of them shows only in how the clusters differ, so their levels always count as a sample.
    """

    def __init__(self, levels: Ints, sampling: Sampling) -> None:
        """``levels`` is ``Means.levels`` for the fit's rows."""
        self._counts = sampling.counts
        #: For each way of clustering: a nested term, its level in each row, each level's cluster.
        self._ways: list[tuple[int, Ints, Ints]] = []
        for codes in sampling.dependence.groups:
            for term, own in enumerate(levels.T):
                clusters = np.zeros(own.max() + 1, np.intp)
                clusters[own] = codes
                if (clusters[own] == codes).all():
                    self._ways.append((term, own, clusters))
                    break

    def __bool__(self) -> bool:
        return bool(self._ways)

    def clusters(self, levels: Ints) -> int:
        """How many clusters hold rows with these levels."""
        return min(len(np.unique(clusters[levels[:, term]])) for term, _, clusters in self._ways)

    def spread(self, levels: Ints, scores: Floats) -> Floats:
        """The scores of other rows, shared out among the fit's observations of the same levels."""
        parts = []
        for term, own in {term: own for term, own, _ in self._ways}.items():
            sizes = np.bincount(own, self._counts)
            parts.append(np.bincount(levels[:, term], scores, len(sizes))[own] / sizes[own])
        return np.sum(parts, axis=0)
