"""A design's response and its fitted means, as the family's distribution sees them."""

from __future__ import annotations

import numpy as np

from simstat._types import Floats
from simstat.design.design import Design
from simstat.inference import likelihood
from simstat.inference.likelihood import Likelihood, Observed


def response_scale(design: Design, family: str) -> tuple[float, float]:
    """The origin and the unit that make a binomial response's two values 0 and 1."""
    if family == "binomial" and design.schema.levels is not None:
        return float(design.outcome.min()), float(np.ptp(design.outcome))
    return 0.0, 1.0


def compared(
    design: Design, family: str, mean: Floats, scale: tuple[float, float]
) -> tuple[Observed, Floats, Floats]:
    """The response and the mean on a :func:`response_scale`, and the offset."""
    y, (origin, unit) = design.outcome, scale
    if family == "binomial":
        y, mean = (y - origin) / unit, np.clip((mean - origin) / unit, 0, 1)
    offset = np.asarray(design.X[:, design.schema.columns_of("offset")].sum(axis=1)).ravel()
    return Observed.of(family, y, design.weights, design.counts, design.trials), mean, offset


def observe(design: Design, family: str, mean: Floats) -> tuple[Observed, Floats, float]:
    """The response, the mean on the same scale, and that scale's unit in the data."""
    scale = response_scale(design, family)
    observed, mean, _ = compared(design, family, mean, scale)
    factor = observed.counts.sum() / (observed.weights @ observed.counts)
    return observed.reweighted(factor), mean, scale[1]


def goodness(design: Design, family: str, mean: Floats, parameters: float) -> Likelihood:
    scale = response_scale(design, family)
    rows = compared(design, family, mean, scale)
    return likelihood.likelihood(lambda summarize: summarize(*rows), family, parameters, scale[1])
