"""When the passes over a large table may multiply in single precision, which is twice as fast.

Rows are centred in double precision, and the blocks' sums are added in it. What is left is an error
of about 1e-7 in each correlation, which matters only where little of a variable is left by the
others, or where a row's leverage is near one. Both are checked, and double precision takes over.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from simstat._types import Floats
from simstat.sums.rows import Chunk

# Below this many cells the passes take under a second, and nothing is worth giving up for speed.
_MANY_CELLS = 10_000_000
# With this share of every variance left, standard errors keep at least three digits; usually six.
_LEAST_SHARE = 1e-4
#: Up to this leverage, the correction of a residual does not magnify its rounding error.
MAX_LEVERAGE = 0.5


def worthwhile(nobs: float, columns: int) -> bool:
    return nobs * columns >= _MANY_CELLS


def enough_left(shares: Floats) -> bool:
    """Whether these shares of variance are far above single precision's rounding."""
    return bool((shares > _LEAST_SHARE).all())


def of(chunk: Chunk, single: bool) -> type[Any]:
    """The type for a chunk's tables. Weights may span more than single precision's range."""
    plain = chunk.weights is None and chunk.counts is None
    return np.float32 if single and plain else np.float64
