"""Where each block stands in the joint vector of parameters, on which every result depends."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from simstat._types import Floats


@dataclass(frozen=True)
class Layout:
    """The index's coefficients, the link's, and the index's mean and standard deviation.

    The last two are sample moments that fix the normalisation, and they too vary between samples.
    """

    index: slice
    link: slice
    mean: slice
    sd: slice

    @classmethod
    def of(cls, index_size: int, link_size: int) -> Layout:
        ends = np.cumsum([0, index_size, link_size, 1, 1]).tolist()
        return cls(*map(slice, ends, ends[1:]))

    @property
    def size(self) -> int:
        return self.sd.stop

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
