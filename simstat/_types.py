"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: An array of doubles. NumPy's stubs lose track of the precision in arithmetic, hence ``Any``.
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[np.intp]
Bools: TypeAlias = NDArray[np.bool_]
#: A dense float array, or a SciPy CSR array when the predictors are sparse and wide.
Matrix: TypeAlias = Any
