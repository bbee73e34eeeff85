from typing import Any

from numpy.typing import NDArray

from simstat._types import Floats, Ints

def projections(X: Floats, columns: Ints, centre: Floats, direction: Floats) -> Floats: ...
def standardise(
    X: Floats, columns: Ints, centre: Floats, scale: Floats, low: Floats, high: Floats, Z: Floats
) -> Floats: ...
def leave_out(
    common: Floats, Z: Floats, without: Ints, coef: Floats, gain: Floats, out: Floats
) -> None: ...
def fill_terms(
    inputs: Floats, sources: Ints, knots: Floats, steps: NDArray[Any], places: Ints, out: Floats
) -> None: ...
def add_products(table: Floats, first: Ints, second: Ints, sums: Floats) -> None: ...
def contrast_sums(
    rest: Floats,
    Z: Floats,
    mapped: Floats,
    predictors: Ints,
    starts: Ints,
    terms: Ints,
    maps: Floats,
    weights: Floats,
    corrected: bool,
    limit: float,
    sums: Floats,
    kept: Floats | None,
) -> float: ...
