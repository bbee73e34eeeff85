"""Ordering and subsampling rows by what they hold, never by where they stand.

Folds, subsamples and bootstrap draws all start here, which is why a fit does not depend on the
order of the rows or on the units of the columns.
"""

import numpy as np

from simstat._types import Floats, Ints

# Marking codes in a table this many times their number is still quicker than sorting them.
_SPARSEST = 16


def mixture(width: int) -> Floats:
    """A fixed short vector whose entries have no simple relation, for telling rows apart."""
    return np.sin(np.arange(1.0, width + 1) ** 2) / (8 * np.sqrt(width))


def content_order(X: Floats, y: Floats, scale: Floats) -> Ints:
    """Rows by a key that is equal for equal rows and, in practice, for no others.

    ``X / scale`` and ``y`` must have comparable spreads.
    """
    return np.argsort(y + X @ (mixture(X.shape[1]) / scale))


def distinct_ranks(key: Floats) -> Ints:
    """Each row's rank among the distinct keys; keys that differ by rounding alone are one."""
    order = np.argsort(key)
    ranks = np.zeros(len(key), dtype=np.intp)
    ranks[order[1:]] = np.cumsum(np.diff(key[order]) > 1e-12 * (1 + np.abs(key[order[1:]])))
    return ranks


def systematic_sample(order: Ints, sample_weight: Floats | None, size: int) -> tuple[Ints, Floats]:
    """``size`` evenly spaced draws along ``order``: the rows, and how often each was drawn."""
    # The irrational offset keeps the draws off the boundaries between rows.
    positions = (np.arange(size) + np.sqrt(0.27)) / size
    if sample_weight is None:
        picks = (positions * len(order)).astype(np.intp)
    else:
        running = np.cumsum(sample_weight[order])
        picks = np.searchsorted(running, positions * running[-1])
    distinct, times = np.unique(picks, return_counts=True)
    return order[distinct], times.astype(np.float64)


def compact(codes: Ints) -> tuple[Ints, Ints]:
    """The distinct codes and each row's position among them, without sorting if they are small."""
    if not len(codes) or codes.min() < 0 or codes.max() > _SPARSEST * len(codes):
        return np.unique(codes, return_inverse=True)
    present = np.zeros(codes.max() + 1, bool)
    present[codes] = True
    keys = np.flatnonzero(present)
    return keys, codes if len(keys) == len(present) else (np.cumsum(present) - 1)[codes]
