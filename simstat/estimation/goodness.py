"""A design's response and its fitted means, as the family's distribution sees them."""

from __future__ import annotations

import numpy as np

from simstat._types import Floats
from simstat.design.design import Design
from simstat.inference import likelihood
from simstat.inference.likelihood import Likelihood, Observed


def observe(design: Design, family: str, mean: Floats) -> tuple[Observed, Floats, float]:
    """The response, the mean on the same scale, and that scale's unit in the data.

    A binomial response's two values become 0 and 1.
    """
    y, origin, unit = design.outcome, 0.0, 1.0
    if family == "binomial":
        if design.schema.levels is not None:
            origin, unit = y.min(), float(np.ptp(y))
        y, mean = (y - origin) / unit, np.clip((mean - origin) / unit, 0, 1)
    return Observed.of(family, y, design.weights, design.counts, design.trials), mean, unit


def goodness(design: Design, family: str, mean: Floats, parameters: float) -> Likelihood:
    observed, mean, unit = observe(design, family, mean)
    offset = np.asarray(design.X[:, design.schema.columns_of("offset")].sum(axis=1)).ravel()
    return likelihood.likelihood(observed, mean, offset, parameters, unit)
