from simstat._types import Floats, Ints

def project(X: Floats, centre: Floats, coef: Floats) -> Floats: ...
def evaluate(breaks: Floats, pieces: Floats, index: Floats, slope: bool) -> Floats: ...
def row_losses(family: int, cutoff: float, y: Floats, eta: Floats) -> Floats: ...
def offset_moments(breaks: Floats, index: Floats, weights: Floats) -> Floats: ...
def add_by_level(levels: Ints, weights: Floats, values: Floats, totals: Floats) -> None: ...
def accumulate(
    X: Floats | None,
    centre: Floats | None,
    coef: Floats | None,
    index: Floats | None,
    y: Floats,
    weights: Floats | None,
    counts: Floats | None,
    added: Floats | None,
    breaks: Floats,
    pieces: Floats,
    family: int,
    cutoff: float,
    given: Floats | None,
    curvature: int,
    by_row: Floats | None,
) -> tuple[tuple[float, float, float], Floats, Floats, Floats]: ...
