from typing import Any

from simstat._types import Floats, Ints

MAX_CURVES: int

class Table:
    width: int
    def __init__(
        self,
        jacobian: Floats,
        given: Floats,
        values: Floats,
        index: Floats,
        recipe: Any,
        replaced: Ints | None = None,
        combinations: Floats | None = None,
    ) -> None: ...
    def add_products(
        self,
        weights: Floats,
        scores: Floats,
        shared: int,
        starts: Ints,
        sums: Floats,
        totals: Floats,
    ) -> None: ...
    def residuals(self, explained: Floats) -> Floats: ...
