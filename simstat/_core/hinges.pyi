from typing import Any

from simstat._types import Floats, Ints

def projections(X: Floats, columns: Ints, centre: Floats, direction: Floats) -> Floats: ...
def standardise(X: Floats, columns: Ints, centre: Floats, scale: Floats, Z: Floats) -> None: ...

class Strips:
    def __init__(
        self,
        X: Floats,
        y: Floats,
        weights: Floats | None,
        counts: Floats | None,
        standardised: Any,
        terms: Any,
    ) -> None: ...
    def terms(self) -> Floats: ...
    def add_products(self, shared: int, starts: Ints, sums: Floats) -> float: ...
    def add_contrasts(
        self,
        centre: Floats,
        linear: Floats,
        predictors: Ints,
        starts: Ints,
        terms: Ints,
        maps: Floats,
        sum_weights: float,
        corrected: bool,
        limit: float,
        sums: Floats,
        kept: Floats | None,
    ) -> float: ...
