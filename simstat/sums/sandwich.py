"""The covariance types, and the middle of the sandwich for each."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from simstat._core import passes
from simstat._types import Floats, Ints
from simstat.sums import moments, ordering

COV_TYPES = ("HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "bootstrap")
#: A row whose leverage is this close to one determines a coefficient by itself.
LEVERAGE_LIMIT = 1 - 1e-8
# A large odd multiplier gives each pair of cluster codes a 64-bit key of its own.
_PAIRING = 0x5851F42D4C957F2D


@dataclass(frozen=True)
class Covariance:
    """How the rows depend on one another, and how that is to be estimated."""

    kind: str = "HC3"
    #: For each way of clustering (one or two), the kept rows' codes from 0 up.
    groups: tuple[Ints, ...] = ()
    maxlags: int = 0
    #: Whether cluster and HAC covariances get statsmodels' small-sample factor.
    use_correction: bool = True
    #: Whether the directions count the clusters behind each slope. Those of format 1 did not.
    counts_clusters: bool = True
    #: Bootstrap only.
    reps: int = 499
    seed: int = 0
    n_jobs: int | None = None
    progress: bool = True

    @property
    def n_groups(self) -> int | None:
        return min(int(codes.max()) + 1 for codes in self.groups) if self.groups else None

    @property
    def dependent(self) -> bool:
        return bool(self.groups or self.maxlags)

    @property
    def leverage_power(self) -> float:
        """Residuals are divided by one minus the leverage, to this power."""
        return {"HC2": 0.5, "HC3": 1.0}.get(self.kind, 0.0)

    def describe(self) -> str:
        if self.kind == "bootstrap":
            return f"bootstrap ({self.reps} draws" + (" of clusters)" if self.groups else ")")
        if self.groups:
            return f"cluster ({' × '.join(str(codes.max() + 1) for codes in self.groups)} groups)"
        return f"HAC ({self.maxlags} lags)" if self.kind == "HAC" else self.kind


class Scores(NamedTuple):
    """Each row's ``factor``, if any, times its row of ``jacobian``; then its row of ``others``."""

    #: A matrix or, for independent rows, a ``passes.Spline``, whose Jacobian is never formed.
    jacobian: Any
    factor: Any = None
    others: Any = None

    def matrix(self) -> Floats:
        own = self.jacobian if self.factor is None else self.jacobian * self.factor[:, None]
        return own if self.others is None else np.hstack([own, self.others])

    def gram(self, counts: Floats | None) -> Floats:
        if isinstance(self.jacobian, np.ndarray):
            scores = self.matrix()
            return (scores if counts is None else scores * counts[:, None]).T @ scores
        curvature = self.factor * moments.sample_weights(self.factor, counts)
        if self.others is None:
            return self.jacobian.products(curvature, curvature[None])[0]
        others = self.others.T if counts is None else self.others.T * counts
        own, cross = self.jacobian.products(curvature, others * self.factor)
        below = np.concatenate([cross, others @ self.others], axis=1)
        return np.concatenate([np.concatenate([own, cross.T], axis=1), below])

    def add_by_level(self, codes: Ints, counts: Floats | None, totals: Floats) -> None:
        counts = np.ones(len(codes)) if counts is None else counts
        weights = counts if self.factor is None else counts * self.factor
        passes.add_by_level(codes[:, None], weights, self.jacobian, totals)
        if self.others is not None:
            passes.add_by_level(codes[:, None], counts, self.others, totals, self.jacobian.shape[1])


class Meat:
    """The variance of a sum of per-observation scores, fed one block of rows at a time.

    Blocks must arrive in row order. Under a bootstrap, which has no meat of its own, this is
    the clustered meat if there are groups and the plain one otherwise.

    ``earlier + later`` joins the finished meats of consecutive stretches of rows. Their cluster
    codes may be any integers, as long as a cluster has the same code in both.
    """

    def __init__(self, covariance: Covariance, counts: Floats | None, width: int) -> None:
        self.kind, self.corrected = covariance.kind, covariance.use_correction
        self.lags, self.counts = covariance.maxlags, counts
        ways = list(covariance.groups)
        if len(ways) == 2:
            ways.append(ways[0] * _PAIRING + ways[1])
        compact = list(map(ordering.compact, ways))
        self.keys = [keys for keys, _ in compact]
        self.groups = [codes for _, codes in compact]
        #: For each way of clustering, and for their intersection, each cluster's summed score.
        self.totals = [np.zeros((len(keys), width)) for keys in self.keys]
        self.outer = np.zeros((width, width))
        # The scores that are within reach of the rows before and after this stretch.
        self.head = self.tail = np.zeros((0, width))
        self.nobs = 0.0

    def add(self, scores: Floats | Scores, rows: slice) -> None:
        """Add the score of one observation from each of ``rows``, sampling weight included."""
        counts = None if self.counts is None else self.counts[rows]
        self.nobs += rows.stop - rows.start if counts is None else counts.sum()
        scores = scores if isinstance(scores, Scores) else Scores(scores)
        for codes, totals in zip(self.groups, self.totals, strict=True):
            scores.add_by_level(codes[rows], counts, totals)
        if self.lags:
            scores = Scores(matrix := scores.matrix())
            self.outer += self._lagged_products(matrix, matrix)
            self._extend(matrix, matrix)
        if not self.totals:
            self.outer += scores.gram(counts)

    def _lagged_products(self, scores: Floats, within: Floats) -> Floats:
        """Bartlett-weighted products of ``scores`` with the tail, followed by ``within``."""
        lags, n = self.lags, len(scores)
        history = np.vstack([np.zeros((lags - len(self.tail), scores.shape[1])), self.tail, within])
        past = sum(
            (1 - lag / (lags + 1)) * history[lags - lag : lags - lag + n]
            for lag in range(1, lags + 1)
        )
        cross = scores.T @ past
        return cross + cross.T

    def _extend(self, head: Floats, tail: Floats) -> None:
        self.head = np.vstack([self.head, head[: self.lags - len(self.head)]])
        self.tail = np.vstack([self.tail, tail[-self.lags :]])[-self.lags :]

    def __add__(self, later: Meat) -> Meat:
        both = copy.copy(self)
        both.nobs, both.outer = self.nobs + later.nobs, self.outer + later.outer
        both.counts, both.groups, both.keys, both.totals = None, [], [], []
        for way, earlier in enumerate(self.keys):
            keys, places = ordering.compact(np.concatenate([earlier, later.keys[way]]))
            totals = np.zeros((len(keys), len(self.outer)))
            for part, own in zip((self, later), np.split(places, [len(earlier)]), strict=True):
                Scores(part.totals[way]).add_by_level(own, None, totals)
            both.keys.append(keys)
            both.totals.append(totals)
        if self.lags:
            both.outer += self._lagged_products(later.head, np.zeros_like(later.head))
            both._extend(later.head, later.tail)
        return both

    def total(self, n_params: float) -> Floats:
        """The meat, with the small-sample factor for a fit of ``n_params`` parameters."""
        kind, corrected, n = self.kind, self.corrected, self.nobs
        spare = max(n - n_params, 1)
        if not self.totals:
            return self.outer * (n / spare if kind == "HC1" or (kind == "HAC" and corrected) else 1)
        meat = np.zeros_like(self.outer)
        for sign, totals in zip((1, 1, -1), self.totals, strict=False):
            size = len(totals)
            if size < 2:
                raise ValueError("groups must have at least two clusters")
            factor = size / (size - 1) * (n - 1) / spare if corrected else 1
            meat += sign * factor * (totals.T @ totals)
        return meat
