"""All the terms of a model, and where each of the design's columns goes."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from simstat._types import Floats, Ints
from simstat.terms.base import Side
from simstat.terms.straight import Straight


def _no_columns() -> Ints:
    return np.empty(0, np.intp)


@dataclass(frozen=True)
class Terms:
    """Each side's straight columns come first, as one term. First-stage residuals end the index."""

    index: Side
    outside: Side = field(default_factory=Side)
    #: The design's columns that are offsets, that hold absorbed effects' levels, and that are
    #: endogenous.
    offsets: Ints = field(default_factory=_no_columns)
    absorbed: Ints = field(default_factory=_no_columns)
    endogenous: Ints = field(default_factory=_no_columns)
    #: The columns that no endogenous variable enters, which join the instruments in a first stage.
    exogenous: Ints = field(default_factory=_no_columns)
    #: The number of levels of each absorbed effect.
    sizes: tuple[int, ...] = ()

    @classmethod
    def plain(cls, width: int) -> Terms:
        return cls(Side((Straight(np.arange(width)),)))

    @property
    def beyond_link(self) -> bool:
        """Whether the mean is more than the link of what new rows hold."""
        others = (self.outside.terms, self.offsets, self.absorbed, self.endogenous)
        return any(map(len, others))

    @property
    def is_plain(self) -> bool:
        """Whether the design's columns are just those of a straight index."""
        return len(self.index.terms) == 1 and not self.beyond_link

    @property
    def residuals(self) -> slice:
        """Where the first-stage residuals' coefficients are among the index's."""
        return slice(self.index.size, self.index.size + len(self.endogenous))

    @property
    def predictors(self) -> int:
        """How many of the design's columns, which are its first, have parameters."""
        return len(self.index.slopes) + len(self.outside.slopes)

    def offset(self, X: Floats) -> Floats:
        return X[:, self.offsets].sum(axis=1)

    def levels(self, X: Floats) -> Ints:
        """Each row's positions among all the absorbed effects. A missing level counts as 0."""
        levels = np.empty((len(X), len(self.sizes)), np.intp)
        for way, first in enumerate(np.cumsum([0, *self.sizes])[:-1]):
            levels[:, way] = np.fmax(X[:, self.absorbed[way]], 0) + first
        return levels
