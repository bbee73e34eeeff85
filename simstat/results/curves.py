"""The terms' curves, and the averaged response along a variable, each with its band."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from simstat._checks import check_probability
from simstat._types import Floats
from simstat.bridge import door
from simstat.design import columns
from simstat.design.changes import NAMES_EFFECTS, Steps, Variable
from simstat.design.scenario import Scenario
from simstat.estimation.record import Record
from simstat.inference.averages import Average
from simstat.inference.bands import pointwise_alpha, unseen_bend
from simstat.results.averages import joint_means, mean_limits
from simstat.results.averaging import Averaging
from simstat.results.effect_request import Screen, predictor_named
from simstat.results.prediction import errors_of, mean_frame
from simstat.sums.estimates import critical_value

# A curve is read at this many points, which is several to each of its pieces.
_CURVE_POINTS = 100
# Each point of an averaged response takes a pass over the rows.
_EFFECT_POINTS = 50


def term_curves(record: Record, alpha: float, simultaneous: bool) -> pd.DataFrame:
    if not (curves := record.curves()):
        raise ValueError("the model has no curves; write s(x) in the formula for one")
    support, parts = record.inference.support, []
    for curve in curves:
        x = np.linspace(*curve.domain, _CURVE_POINTS)
        values, gradients = record.curve(curve.name, x)
        df = record.inference.df if support is None else support.df[curve.column]
        errors, level = x * np.nan, alpha
        if (cov := record.inference.cov) is not None and not curve.reason:
            errors = errors_of(gradients, cov)
            if simultaneous:
                level = pointwise_alpha(gradients @ cov @ gradients.T, alpha, df)
        half = critical_value(level, df) * errors
        table = {"term": curve.name, "outside": curve.outside, "x": x, "curve": values}
        table |= {"curve_se": errors, "curve_ci_lower": values - half}
        parts.append(
            pd.DataFrame(table | {"curve_ci_upper": values + half, "reason": curve.reason})
        )
    return pd.concat(parts, ignore_index=True)


def effect_curve(
    rows: Averaging, variable: str, values: Any, alpha: float, simultaneous: bool
) -> pd.DataFrame:
    check_probability("alpha", alpha)
    record, fitted = rows.record, Scenario.of(rows.record.examples())
    name = predictor_named(fitted, variable, "variable")
    if fitted.sets_effect(name):
        raise ValueError(f"{name!r} has no response curve: {NAMES_EFFECTS}")
    if values is None:
        grid = Variable(fitted, name, Steps()).grid(_EFFECT_POINTS)
    else:
        values = [values] if pd.api.types.is_scalar(values) else door.per_row(values)
        grid = fitted.conformed(name, columns.as_series(values, "values"))
    if not len(grid):
        raise ValueError("values must hold at least one value")
    rows.check_size(len(grid))
    entered, X = fitted.entered_by([name])[1], fitted.X
    averages, centres = rows.along(name, grid)
    if reason := Screen(record).unidentified(entered[np.ptp(X[:, entered], axis=0) > 0]):
        raise ValueError(f"{name!r} has no response curve: it is {reason}")
    parts = [
        _with_band(rows, found, centre, alpha, simultaneous)
        for found, centre in zip(averages, centres, strict=True)
    ]
    keys = rows.groups.keys.iloc[np.repeat(np.arange(len(averages)), len(grid))]
    along = grid.array.take(np.tile(np.arange(len(grid)), len(averages)))
    if not keys.shape[1]:
        return parts[0].set_axis(pd.Index(along, name=name))
    levels = [column.array for _, column in keys.items()]
    index = pd.MultiIndex.from_arrays([*levels, along], names=[*keys.columns, name])
    return pd.concat(parts).set_axis(index)


def _with_band(
    rows: Averaging, averages: list[Average], centres: Floats, alpha: float, simultaneous: bool
) -> pd.DataFrame:
    """One group's curve."""
    record, joint = rows.record, joint_means(rows, pd.RangeIndex(len(averages)), averages, centres)
    means = banded = joint.estimates
    if simultaneous and joint.cov is not None and record.inference.cov is not None:
        bend = unseen_bend(record.estimate, record.inference.cov)
        moves, known = np.array([a.gradient @ bend for a in averages]), ~np.isnan(means.errors)
        cov = (joint.cov + np.outer(moves, moves)) * np.outer(known, known)
        alpha = pointwise_alpha(cov, alpha, means.df)
        banded = replace(means, errors=np.hypot(means.errors, moves))
    limits = mean_limits(record, banded, alpha, simultaneous)
    return mean_frame(means.values, means.errors, limits, None).assign(reason=joint.reasons)
