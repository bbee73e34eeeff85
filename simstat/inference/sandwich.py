"""The covariance types, and the middle of the sandwich for each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from simstat._types import Floats, Ints

COV_TYPES = ("HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "bootstrap")
#: A row whose leverage is this close to one determines a coefficient by itself.
LEVERAGE_LIMIT = 1 - 1e-8


@dataclass(frozen=True)
class Covariance:
    """How the rows depend on one another, and how that is to be estimated."""

    kind: str = "HC3"
    #: For each way of clustering (one or two), the kept rows' codes from 0 up.
    groups: tuple[Ints, ...] = ()
    maxlags: int = 0
    #: Whether cluster and HAC covariances get statsmodels' small-sample factor.
    use_correction: bool = True
    #: Bootstrap only.
    reps: int = 499
    seed: int = 0
    n_jobs: int | None = None
    progress: bool = True

    @property
    def n_groups(self) -> int | None:
        return min(int(codes.max()) + 1 for codes in self.groups) if self.groups else None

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


class Meat:
    """The variance of a sum of per-observation scores, fed one block of rows at a time.

    Blocks must arrive in row order. Under a bootstrap, which has no meat of its own, this is
    the clustered meat if there are groups and the plain one otherwise.
    """

    def __init__(self, covariance: Covariance, counts: Floats | None, width: int) -> None:
        self.covariance, self.counts = covariance, counts
        self.groups = list(covariance.groups)
        if len(self.groups) == 2:
            first, second = self.groups
            self.groups.append(
                np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
            )
        self.totals = [np.zeros((codes.max() + 1, width)) for codes in self.groups]
        self.outer = np.zeros((width, width))
        self.recent = np.zeros((covariance.maxlags, width))
        self.nobs = 0.0

    def add(self, scores: Floats, rows: slice) -> None:
        """Add the score of one observation from each of ``rows``, sampling weight included."""
        n = len(scores)
        counts = np.ones(n) if self.counts is None else self.counts[rows]
        self.nobs += counts.sum()
        for codes, totals in zip(self.groups, self.totals, strict=True):
            present, local = np.unique(codes[rows], return_inverse=True)
            members = sparse.csc_array((counts, local, np.arange(n + 1)), (len(present), n))
            totals[present] += members @ scores
        if not self.groups:
            self.outer += (scores if self.counts is None else scores * counts[:, None]).T @ scores
        if lags := self.covariance.maxlags:
            history = np.vstack([self.recent, scores])
            past = sum(
                (1 - lag / (lags + 1)) * history[lags - lag : lags - lag + n]
                for lag in range(1, lags + 1)
            )
            cross = scores.T @ past
            self.outer += cross + cross.T
            self.recent = history[-lags:]

    def total(self, n_params: float) -> Floats:
        """The meat, with the small-sample factor for a fit of ``n_params`` parameters."""
        kind, corrected, n = self.covariance.kind, self.covariance.use_correction, self.nobs
        spare = max(n - n_params, 1)
        if not self.groups:
            return self.outer * (n / spare if kind == "HC1" or (kind == "HAC" and corrected) else 1)
        meat = np.zeros_like(self.outer)
        for sign, totals in zip((1, 1, -1), self.totals, strict=False):
            size = len(totals)
            meat += (
                sign * (size / (size - 1) * (n - 1) / spare if corrected else 1) * totals.T @ totals
            )
        return meat
