"""Where each block stands in the joint vector of parameters, on which every result depends."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from simstat._types import Floats


@dataclass(frozen=True)
class Layout:
    """The coefficients of the index, of the terms outside the link, and of the link.

    After them come the index's mean and standard deviation, which fix the normalisation and vary
    between samples too, and the coefficients of any first stage.
    """

    index: slice
    outside: slice
    link: slice
    mean: slice
    sd: slice
    first_stage: slice

    @staticmethod
    @lru_cache(maxsize=256)
    def of(index: int, outside: int, link: int, first_stage: int = 0) -> Layout:
        """From the blocks' sizes."""
        ends = list(accumulate([0, index, outside, link, 1, 1, first_stage]))
        return Layout(*map(slice, ends, ends[1:]))

    @property
    def size(self) -> int:
        return self.first_stage.stop

    @property
    def terms(self) -> slice:
        """The terms' coefficients, on both sides of the link."""
        return slice(self.index.start, self.outside.stop)

    @property
    def fitted(self) -> slice:
        """The parameters that the criterion determines."""
        return slice(self.index.start, self.link.stop)

    def join(self, leading: tuple[int, ...] = (), **blocks: ArrayLike) -> Floats:
        """A vector, or an array of them with this ``leading`` shape. Blocks not named are zero."""
        joined = np.zeros((*leading, self.size))
        for name, values in blocks.items():
            joined[..., getattr(self, name)] = values
        return joined
