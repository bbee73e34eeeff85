from simstat._types import Floats, Ints

class Spline:
    def __init__(
        self,
        X: Floats,
        centre: Floats | None,
        whitener: Floats | None,
        direction: Floats,
        gap: int,
        breaks: Floats,
        table: Floats,
        coef: Floats,
    ) -> None: ...
    def values(self, form: Floats | None = None) -> Floats: ...
    def jacobian(self) -> tuple[Floats, Floats, Floats]: ...
    def by_level(
        self, levels: Ints, size: int, weights: Floats, scores: Floats
    ) -> tuple[Floats, Floats]: ...
    def products(self, curvature: Floats | None, scores: Floats) -> tuple[Floats, Floats]: ...
    def criterion(
        self,
        y: Floats,
        weights: Floats | None,
        counts: Floats | None,
        added: Floats | None,
        family: int,
        cutoff: float,
        given: Floats | None,
        curvature: int,
        by_row: bool,
    ) -> tuple[float, float, float, Floats, Floats, Floats]: ...

def project(X: Floats, centre: Floats, coef: Floats) -> Floats: ...
def evaluate(breaks: Floats, table: Floats, index: Floats, slope: bool) -> Floats: ...
def offset_moments(breaks: Floats, index: Floats, weights: Floats) -> Floats: ...
def row_losses(family: int, cutoff: float, y: Floats, working: Floats) -> Floats: ...
def add_by_level(
    levels: Ints, weights: Floats, values: Floats | None, totals: Floats, first: int = 0
) -> None: ...
def add_from_levels(levels: Ints, scale: float, coef: Floats, values: Floats) -> None: ...
