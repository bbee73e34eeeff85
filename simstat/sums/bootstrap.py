"""The seeded pairs and cluster bootstrap, run through joblib."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from simstat._types import Floats, Ints
from simstat.sums.sandwich import Covariance

# Draws are sent to workers in batches, so that the data travels once per batch.
_BATCH = 20


def bootstrap(
    statistic: Callable[[Floats], Floats], order: Ints, counts: Floats | None, plan: Covariance
) -> Floats:
    """Stack ``statistic(times)`` over the draws, where ``times`` is how often each row is drawn.

    ``order`` ranks the rows by their content (``simstat.sums.ordering.content_order``), which makes
    the draws independent of the order in which the rows came. Each draw has a seed of its own,
    so the result does not depend on the backend or the number of workers either.
    """
    from joblib import Parallel, delayed
    from tqdm import tqdm

    if len(plan.groups) > 1:
        raise ValueError("the bootstrap resamples one level of groups; use cov_type='cluster'")
    seeds = np.random.SeedSequence(plan.seed).spawn(plan.reps)
    tasks = (
        delayed(_run)(statistic, order, counts, plan.groups, seeds[start : start + _BATCH])
        for start in range(0, plan.reps, _BATCH)
    )
    draws: list[Floats] = []
    bar = tqdm(total=plan.reps, desc="bootstrap", delay=1, leave=False, disable=not plan.progress)
    with bar, closing(Parallel(plan.n_jobs, return_as="generator")(tasks)) as batches:
        for batch in batches:
            draws += batch
            bar.update(len(batch))
    return np.array(draws)


def _run(
    statistic: Callable[[Floats], Floats],
    order: Ints,
    counts: Floats | None,
    groups: tuple[Ints, ...],
    seeds: list[np.random.SeedSequence],
) -> list[Floats]:
    return [statistic(_draw(np.random.default_rng(s), order, counts, groups)) for s in seeds]


def _draw(
    rng: np.random.Generator, order: Ints, counts: Floats | None, groups: tuple[Ints, ...]
) -> Floats:
    if groups:
        size = groups[0].max() + 1
        times = np.bincount(rng.integers(size, size=size), minlength=size)[groups[0]]
        return times * (1.0 if counts is None else counts)
    n = len(order)
    if counts is None:
        ranked = np.bincount(rng.integers(n, size=n), minlength=n)
    elif (total := round(counts.sum())) > 100 * n:
        ranked = rng.multinomial(total, counts[order] / total)
    else:
        # The very draws that the repeated rows would get.
        picks = np.searchsorted(np.cumsum(counts[order]), rng.integers(total, size=total), "right")
        ranked = np.bincount(picks, minlength=n)
    drawn = np.empty(n)
    drawn[order] = ranked
    return drawn
