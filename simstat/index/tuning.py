"""Vacek's Algorithm 1: choosing the cost and the link's smoothing together, on held-out rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from threading import Event
from typing import NamedTuple

import numpy as np

from simstat._types import Bools, Floats, Split
from simstat.families.gaussian import Gaussian
from simstat.families.huber import Huber, robust_scale
from simstat.index import scaling
from simstat.index.options import FitOptions
from simstat.links import fitting
from simstat.links.data import Data, Units
from simstat.margin.solve import standardised_path
from simstat.sums import moments, ordering

#: From a cost at which w is little more than a covariance, to one at which the margin is hard.
DEFAULT_COSTS = tuple(0.1 * 3.0**k for k in range(10))
# By default there are this many folds, but only enough are run to hold out this many rows.
_FOLDS, _HELD_OUT_ROWS = 5, 500
# The default path stops once this many costs in a row have failed to improve on the best.
_PATIENCE = 2
# Folds are worth threads of their own from this many cells; below, Python's share dominates.
_THREAD_CELLS = 4000
# Held-out errors within this share of the least, or this close to zero, are tied.
_TIED_SHARE, _TIED_ERROR = 1e-3, 1e-9
# Rows of equal y are dealt by their trend, then their length, then an arbitrary mixture of their
# columns. Each counts for far less than the one before, in standard deviations of y.
_BY_TREND, _BY_LENGTH, _BY_MIXTURE = 1 / 64, 1e-4, 1e-7
# A trend below this is rounding error, and must not be magnified.
_NO_TREND = 1e-3 / 64
#: Progress is shown only for work that lasts longer than this.
QUIET_SECONDS = 2


class Training(NamedTuple):
    """The margin problem's data, and the same rows for the link."""

    Z: Floats
    y: Floats
    sample_weight: Floats | None
    power: int
    data: Data

    def take(self, rows: Bools) -> Training:
        data, weight = self.data.take(rows), self.sample_weight
        weight = None if weight is None else weight[rows]
        return Training(data.rows.sample().X, self.y[rows], weight, self.power, data)

    @property
    def observed(self) -> tuple[Floats, Floats | None]:
        """The response as the link sees it, and its weights."""
        rows = self.data.rows.sample()
        return self.data.family.observed(rows.y), rows.sample_weight


def folds(problem: Training, count: int | None) -> tuple[Split, ...]:
    """Folds dealt along the rows' content: stratified, with equal rows in the same fold."""
    ranks = ordering.distinct_ranks(problem.y + _tie_break(problem))
    needed = count or math.ceil(_FOLDS * _HELD_OUT_ROWS / problem.data.nobs)
    count = min(count or _FOLDS, ranks.max() + 1)
    return tuple(
        (ranks % count != fold, ranks % count == fold) for fold in range(min(count, needed))
    )


def _tie_break(problem: Training) -> Floats:
    # Inner products alone, so that the order and signs of the columns do not matter either.
    Z, y, sample_weight = problem.Z, problem.y, problem.sample_weight
    trend = Z @ ((y if sample_weight is None else y * sample_weight) @ Z)
    lengths = np.einsum("ij,ij->i", Z, Z)
    tiny = _BY_MIXTURE * Z @ ordering.mixture(Z.shape[1])
    return _BY_TREND * trend / (np.abs(trend).max() + _NO_TREND) + _BY_LENGTH * lengths + tiny


def search(problem: Training, options: FitOptions) -> tuple[Floats, Floats]:
    """The costs tried, and the held-out error at each of them for each smoothing."""
    from joblib import Parallel, delayed
    from tqdm import tqdm

    costs = options.costs or DEFAULT_COSTS
    splits = options.cv if isinstance(options.cv, tuple) else folds(problem, options.cv)
    cancel = Event()
    paths = [_fold_losses(problem, split, costs, options, cancel) for split in splits]
    sample_weight = problem.observed[1]
    total = sum(
        test.sum() if sample_weight is None else sample_weight[test].sum() for _, test in splits
    )
    jobs = options.n_jobs if problem.Z.size >= _THREAD_CELLS and len(paths) > 1 else 1
    errors: list[Floats] = []
    bar = tqdm(
        costs, desc="choosing C", delay=QUIET_SECONDS, leave=False, disable=not options.progress
    )
    with bar, Parallel(jobs, backend="threading") as parallel, ExitStack() as stack:
        # Ctrl-C reaches this thread only, which must then stop the solves on the others.
        stack.callback(cancel.set)
        for _ in bar:
            errors.append(np.sqrt(2 * sum(parallel(delayed(next)(p) for p in paths)) / total))
            if not options.costs and len(errors) > best(np.array(errors))[0] + _PATIENCE:
                break
    spread = moments.mean_and_sd(*problem.observed)[1]
    return np.array(costs[: len(errors)]), np.array(errors) / spread


def best(errors: Floats) -> tuple[int, int]:
    """The first entry that ties with the least, so that near-ties go to the lower cost."""
    tied = errors <= errors.min() * (1 + _TIED_SHARE) + _TIED_ERROR
    return divmod(int(np.argmax(tied)), errors.shape[1])


def _fold_losses(
    problem: Training, split: Split, costs: tuple[float, ...], options: FitOptions, cancel: Event
) -> Iterator[Floats]:
    """For each cost in turn, one solve and the summed held-out loss of each smoothing."""
    train, held = map(problem.take, split)
    truth, held_weight = held.observed
    family = (
        Huber(robust_scale(*problem.observed) or 1.0) if problem.data.family.robust else Gaussian()
    )

    def loss(prediction: Floats) -> float:
        losses = family.loss(truth, prediction)[0]
        return float(losses.sum() if held_weight is None else losses @ held_weight)

    seen = train.observed[0]
    own = replace(train.data, units=Units(low=seen.min(), high=seen.max()))
    flat = loss(np.full(len(truth), moments.mean(*train.observed)))
    settings = (train.power, options.epsilon, train.sample_weight, options.solver)
    path = standardised_path(train.Z, train.y, costs, *settings, exact=False, cancel=cancel)
    for cost in costs:
        losses = np.full(len(options.smoothings), flat)
        if np.ptp(train.y) and not scaling.collapsed(w := next(path).w, cost):
            for j, smoothing in enumerate(options.smoothings):
                link = fitting.fit_raw(own.with_index(w.__rmatmul__), options.link, smoothing)[0]
                losses[j] = loss(link(held.Z @ w))
        yield losses
