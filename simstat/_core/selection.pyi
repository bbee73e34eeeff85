from simstat._types import Floats, Ints

def forward(
    cov: Floats,
    slopes: Floats,
    variance_x: float,
    offered: Ints,
    floor: Floats,
    threshold: Floats,
    least: float,
    df_resid: float,
    limit: int,
) -> tuple[Ints, Floats, Floats]: ...
