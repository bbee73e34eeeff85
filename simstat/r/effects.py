"""Effects and averaged predictions for R, which holds them and sends them back for tests."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats
from simstat.bridge.wire import Message
from simstat.estimation.record import Record
from simstat.r import kept, rows
from simstat.results.averages import AveragePrediction, mean_limits
from simstat.results.averaging import Averaging
from simstat.results.hypotheses import Joint
from simstat.results.index import IndexResults
from simstat.results.reported import Reported
from simstat.results.row_effects import RowEffects
from simstat.sums.estimates import Estimates


def _written(joint: Joint, limits: Callable[[float], Floats], alpha: float) -> Message:
    found = joint.estimates
    valid = ~np.isnan(found.errors)
    cov = np.where(np.outer(valid, valid), np.nan if joint.cov is None else joint.cov, np.nan)
    return {
        "joint": {
            "names": joint.names,
            "kept": kept.estimates(found, limits),
            "df": None if found.df is None else np.broadcast_to(found.df, len(valid)),
            "vcov": cov,
            "reasons": joint.reasons,
            "cluster_df": joint.cluster_df,
        },
        "limits": limits(alpha),
    }


class HeldEstimates(Reported):
    """Effects or averaged predictions that have come back from R."""

    def __init__(self, held: Message) -> None:
        found = Estimates(held["values"], held["errors"], held.get("df"))
        clusters = int(held["cluster_df"]) if "cluster_df" in held else None
        self._joint = Joint(pd.Index(held["names"]), found, held["vcov"], held["reasons"], clusters)


def effects(
    record: Record,
    alpha: float,
    new: Message | None = None,
    by: Message | None = None,
    atexog: Message | None = None,
    **options: Any,
) -> Message:
    values = {
        name: rows.in_own_levels(record, name, column)
        for name, column in (rows.named_columns(atexog) or {}).items()
    }
    record, exog = rows.with_variables(record, new)
    found = IndexResults(record).get_margeff(
        exog=exog, by=rows.named_columns(by), atexog=values, **options
    )
    if isinstance(found, RowEffects):
        return {
            "names": found.margeff.columns,
            "values": found.margeff.to_numpy(),
            "reasons": found.reasons,
        }
    [table] = found.summary(alpha).tables
    return _written(found._joint, found._joint.estimates.limits, alpha) | {
        "term": found.terms,
        "groups": rows.group_codes(found.groups),
        "discrete": found.discrete,
        "baseline": found.baselines,
        "nobs": found.nobs,
        "title": table.title,
        "notes": table.notes,
    }


def averages(
    record: Record, alpha: float, new: Message | None = None, by: Message | None = None
) -> Message:
    exog = None if new is None else rows.exog(record, new)
    averaged = Averaging(record, exog, rows.named_columns(by))
    found = AveragePrediction(averaged)
    limits = partial(mean_limits, record, found._joint.estimates)
    left_out = f"Rows left out for a missing value: {averaged.left_out}."
    return _written(found._joint, limits, alpha) | {
        "term": ["mean"] * len(found.predicted_mean),
        "groups": rows.group_codes(averaged.groups.keys),
        "nobs": found.nobs,
        "title": f"Predictions of {record.schema.response}, averaged over the rows",
        "notes": [left_out] if averaged.left_out else [],
    }
