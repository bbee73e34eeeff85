"""The curves among a fit's terms, by name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.design.design import Schema
from simstat.estimation import coefficients
from simstat.index import orientation
from simstat.index.estimate import Estimate
from simstat.inference.assess import Inference
from simstat.inference.curves import CONFOUNDED
from simstat.links.score_tests import TestResult
from simstat.terms.spline import Spline


class CurveReport(NamedTuple):
    name: str
    #: Its column in the design.
    column: int
    outside: bool
    #: "free", "increasing" or "decreasing"; a verdict has been resolved.
    shape: str
    #: The range of its variable in the data.
    domain: tuple[float, float]
    #: As in ``CurveTests``.
    df: float
    flat: TestResult
    straight: TestResult
    #: Why it has no band, or "".
    reason: str


def _splines(estimate: Estimate) -> Iterator[tuple[Spline, slice, bool]]:
    for outside, side in ((False, estimate.terms.index), (True, estimate.terms.outside)):
        yield from ((term, at, outside) for term, at in side if isinstance(term, Spline))


def reports(schema: Schema, estimate: Estimate, inference: Inference) -> list[CurveReport]:
    found = []
    for (term, _, outside), tests in zip(_splines(estimate), inference.curves, strict=True):
        [j], domain = term.columns, term.domain
        reason = inference.reason or ("" if outside else inference.index_reason) or tests.reason
        reason = reason or coefficients.unsupported(estimate, inference)[j]
        if coefficients.aliased(estimate)[j]:
            reason = coefficients.ABSORBED if estimate.terms.sizes else coefficients.ALIASED
        found.append(
            CurveReport(schema.names[j], int(j), outside, term.shape, domain, *tests[:3], reason)
        )
    return found


def evaluate(
    schema: Schema, estimate: Estimate, reported: coefficients.Coefficients, name: str, x: Floats
) -> tuple[Floats, Floats]:
    by_name = {schema.names[found[0].columns[0]]: found for found in _splines(estimate)}
    if name not in by_name:
        raise ValueError(f"{name!r} is not a curve of the model, which has {list(by_name)}")
    (term, at, outside), layout = by_name[name], estimate.layout
    unit = estimate.link.working_unit if outside else reported.unit
    matrix = unit * term.matrix(np.asarray(x, dtype=np.float64).reshape(-1, 1))
    values = matrix @ (estimate.outside if outside else estimate.coef)[at]
    gradient = layout.join((len(values),))
    gradient[:, layout.outside if outside else layout.index][:, at] = matrix
    if not outside and reported.divisor is not None:
        gradient -= np.outer(values, reported.divisor)
    return values, gradient


def notes(curves: list[CurveReport], estimate: Estimate) -> list[str]:
    found = [f"{c.name} is not identified: {CONFOUNDED}." for c in curves if c.reason == CONFOUNDED]
    inside = [curve for curve in curves if not curve.outside and curve.df]
    if inside and estimate.rank == 1 and estimate.link.kind != "linear":
        found.append(
            f"With one predictor the link and {inside[0].name} are not identified apart, so the "
            "link is taken to be straight. Predictions and effects are not affected."
        )
    if estimate.control:
        found.append(
            "Fitted values, R-squared and the likelihood average over the first-stage residuals."
        )
    return found if estimate.link.monotone else [*found, orientation.CONVENTION]
