"""What R's plots show."""

from __future__ import annotations

import numpy as np
import pandas as pd

from simstat._types import Floats
from simstat.bridge import wire
from simstat.bridge.wire import Message
from simstat.design.changes import Steps, Variable
from simstat.design.scenario import Scenario
from simstat.estimation.record import Record
from simstat.r import rows
from simstat.results import plot_data, plots
from simstat.results.effect_request import predictor_named
from simstat.results.index import IndexResults

_BAND = ["estimate", "std.error", "conf.low", "conf.high"]
# More points than this hide one another, so they are drawn as means of bins.
_MAX_POINTS = 3000


def link(
    record: Record, alpha: float, index: Floats | None = None, simultaneous: bool = False
) -> pd.DataFrame:
    band = IndexResults(record).link_band(index, alpha, simultaneous=simultaneous)
    return band.set_axis(_BAND, axis=1).assign(slope=record.link.deriv(band.index)).reset_index()


def _is_binned(record: Record) -> bool:
    return record.schema.levels is not None or len(record.rows().y) > _MAX_POINTS


def link_points(record: Record) -> Message:
    """The data about the link, if the fit still has them."""
    partial = len(record.schema.columns_of("outside", "offset", "absorbed")) > 0
    found: Message = {"label": plot_data.response_label(record), "partial": partial}
    if record.design is None:
        return found
    x, y, weights = plot_data.link_points(record)
    binned = _is_binned(record)
    points = plot_data.bin_means(x, y, weights) if binned else (x, y)
    return found | {"points": dict(zip("xy", points, strict=True)), "rug": x if binned else None}


def residuals(record: Record, alpha: float, absolute: bool) -> Message:
    index, values = plot_data.link_points(record)[0], record.residuals()
    values = np.abs(values) if absolute else values
    x, y, half = plot_data.binned_errors(record, index, values, alpha, of_residuals=not absolute)
    return {
        "points": None if _is_binned(record) else {"x": index, "y": values},
        "bars": {"x": x, "y": y, "low": y - half, "high": y + half},
    }


def term_curves(record: Record, alpha: float, simultaneous: bool) -> Message:
    table = IndexResults(record).term_curves(alpha=alpha, simultaneous=simultaneous)
    own = ["curve", "curve_se", "curve_ci_lower", "curve_ci_upper"]
    return {
        "table": table.rename(columns=dict(zip(own, _BAND, strict=True))),
        "df": np.array([curve.df for curve in record.curves()]),
    }


def effect_variables(record: Record) -> list[str]:
    fitted = Scenario.of(record.rows())
    return [name for name in fitted.predictors if not fitted.sets_effect(name)]


def effect_curve(
    record: Record,
    variable: str,
    alpha: float,
    simultaneous: bool,
    by: Message | None = None,
    values: Message | None = None,
) -> Message:
    fitted = Scenario.of(record.rows())
    name = predictor_named(fitted, variable, "variable")
    chosen = values and rows.in_own_levels(record, name, wire.read_column(values))
    table = IndexResults(record).effect_curve(
        name, rows.named_columns(by), values=chosen, alpha=alpha, simultaneous=simultaneous
    )
    levels = pd.concat(
        [pd.Series(table.index.get_level_values(k)) for k in range(table.index.nlevels)], axis=1
    )
    moved = Variable(fitted, name, Steps())
    return {
        "variable": name,
        "x": wire.write_column(levels.iloc[:, -1]),
        "groups": rows.group_codes(levels.iloc[:, :-1]),
        "table": table.set_axis([*_BAND, "reason"], axis=1),
        "discrete": moved.is_factor or moved.is_pair,
        "label": plot_data.response_label(record),
    }


def tuning(record: Record) -> Message:
    report, labels = plots.tuning_curves(record)
    return {"C": report.costs, "smoothing": labels, "errors": report.errors}
