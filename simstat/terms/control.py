"""The control function: first-stage residuals that join the index."""

from __future__ import annotations

from typing import NamedTuple

from simstat._types import Floats


class Control(NamedTuple):
    """What a fit keeps of its first stage."""

    #: The residuals' distribution, as a few rows of them with their shares.
    residuals: Floats
    shares: Floats
    #: The number of the first stage's coefficients, over all the endogenous columns.
    size: int
