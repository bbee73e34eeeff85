"""Types shared by every layer."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: An array of doubles. NumPy's stubs lose track of the precision in arithmetic, hence ``Any``.
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[np.intp]
Bools: TypeAlias = NDArray[np.bool_]
#: A dense float array, or a SciPy CSR array when the predictors are sparse and wide.
Matrix: TypeAlias = Any
#: Marks on the rows to train on, and on the rows to test on.
Split: TypeAlias = tuple[Bools, Bools]
#: What statsmodels, formulaic, R and others call a column of ones.
INTERCEPT_NAMES = ("const", "Intercept", "(Intercept)", "intercept")


@dataclass(frozen=True)
class Change:
    """How the design's ``columns`` respond to one variable. Each array has one row, or all.

    A continuous variable has the columns' derivatives in ``high`` and no ``low``. A discrete
    one has their values at its two levels.
    """

    name: str
    columns: Ints
    high: Floats
    low: Floats | None = None
    #: The level or range of values from which a discrete change is taken, as a table shows it.
    baseline: str = ""
    #: For steps in a count, how many units lie between ``low`` and ``high``, as a column.
    span: Floats | None = None
    #: Why there is no such change, if there is none.
    reason: str = ""

    @property
    def moves(self) -> Floats:
        return self.high if self.low is None else self.high - self.low
