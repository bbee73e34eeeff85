from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Indices = NDArray[np.intp]

class Simplex:
    def __init__(
        self,
        X: _Floats,
        y: _Floats,
        weights: _Floats,
        power: int,
        epsilon: float,
        checkpoint: Callable[[], None],
        scores: _Floats | None = None,
    ) -> None: ...
    @property
    def work(self) -> int: ...
    def solve(self, cost: float) -> tuple[_Floats, _Floats, _Indices, _Floats, int]: ...
    def restore(self, pairs: _Indices, multipliers: _Floats, cost: float) -> None: ...
    def forget(self) -> None: ...
