"""Results laid out for R, under the column names that R's users expect."""

from __future__ import annotations

import io
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simstat._types import Floats
from simstat.bridge.wire import Message
from simstat.estimation.coefficients import unsupported as unsupported_columns
from simstat.estimation.directions import DirectionFit
from simstat.estimation.record import Record
from simstat.io import storage
from simstat.r import joint
from simstat.results import plots
from simstat.results.directions import DirectionResults
from simstat.results.index import IndexResults

if TYPE_CHECKING:
    from simstat.results.tables import Report

_TIDY = ["estimate", "std.error", "statistic", "p.value", "conf.low", "conf.high"]


def state(record: Record, keep_rows: bool) -> bytes:
    """The saved fit. R keeps the rows of its own fits, in the model frame."""
    stream = io.BytesIO()
    storage.save(record if keep_rows else replace(record, design=None), stream, False)
    return stream.getvalue()


def fit(record: Record, keep_rows: bool) -> Message:
    """What an R fit holds. None of it starts the parts that are computed on first use."""
    report, design = record.estimate.margin, record.design
    values = record.coefficients.values.copy()
    values[record.estimate.aliased] = np.nan
    reply = {
        "names": record.schema.names,
        "coefficients": values,
        "vcov": record.coefficients.cov,
        "reasons": record.coefficients.reasons,
        "nobs": record.nobs,
        "df": record.inference.df or np.inf,
        "method": record.estimate.method,
        "converged": record.estimate.converged,
        "cov_type": record.inference.cov_type,
        "normalize": record.normalize,
        "link": {"kind": record.estimate.link.kind, "df": record.estimate.link.df},
        "margin": report and {name: getattr(report, name) for name in ("C", "power", "gap")},
        "level": record.schema.levels and record.schema.modelled_level,
        "state": state(record, keep_rows),
    }
    if design is not None:
        index = record.fitted_index()
        mean = record.link(index)
        reply |= {"index": index, "fitted": mean, "residuals": design.outcome - mean}
    return reply


def coefficients(record: Record, alpha: float, cov: Floats | None = None) -> pd.DataFrame:
    """The table of coefficients, under the fit's covariance or another."""
    found = record.coefficients
    if cov is not None:
        found = replace(found, cov=cov, null_cov=None)
    return pd.DataFrame(found.estimates.table(alpha), columns=_TIDY)


def effects(record: Record, at: str, dummy: bool, alpha: float) -> pd.DataFrame:
    found = IndexResults(record).get_margeff(at, dummy)
    table = found.summary_frame(alpha).set_axis(_TIDY, axis=1)
    table = table.assign(discrete=found.discrete, baseline=found.baselines, reason=found.reasons)
    return table.reset_index(names="term")


def link(record: Record, alpha: float, index: Floats | None = None) -> pd.DataFrame:
    band = IndexResults(record).link_band(index, alpha)
    table = band.set_axis(["estimate", "std.error", "conf.low", "conf.high"], axis=1)
    return table.assign(slope=record.link.deriv(band.index)).reset_index()


def _tables(report: Report) -> list[Message]:
    return [
        {"title": table.title, "heads": table.heads, "cells": table.cells, "notes": table.notes}
        for table in report.tables
    ]


def summary(record: Record, alpha: float) -> Message:
    tests = record.tests()
    return {
        "tables": _tables(IndexResults(record).summary(alpha)),
        "coefficients": coefficients(record, alpha),
        "directions": directions(record.directions()),
        "link": link(record, alpha, np.array(list(record.index_quantiles().values()))),
        "quantiles": list(record.index_quantiles()),
        "tests": pd.DataFrame(tests.values(), list(tests)).reset_index(names="test"),
        "rsquared": record.rsquared(),
    }


def directions(found: DirectionFit) -> Message:
    results = DirectionResults(found)
    table, constraints = results.summary_frame(), results.monotone_constraints()
    if not isinstance(constraints, dict):
        constraints = dict(zip(found.roles.inputs, constraints, strict=True))
    return {
        "table": table.reset_index(names="term"),
        "vcov": results.cov_params().to_numpy(),
        "sd": found.by_column(found.linear.sd),
        "kappa": results.kappa,
        "variables": list(constraints),
        "constraints": np.array(list(constraints.values())),
        "joint_tests": results.joint_tests().reset_index(names="term"),
        "sign_stability": results.sign_stability,
        "nobs": results.nobs,
        "alpha": results.alpha,
        "cov_type": results.cov_type,
        "tables": _tables(results.summary()),
    }


def joint_parameters(record: Record) -> Message:
    reasons = unsupported_columns(record.estimate, record.inference)
    unsupported = np.flatnonzero(reasons != "")
    variables = {j: term.variables for term in record.schema.terms for j in term.columns}
    return {
        "values": joint.parameters(record),
        "vcov": joint.covariance(record),
        "unsupported": unsupported,
        "variables": [variables[int(j)] for j in unsupported],
        "why": record.link_reason,
    }


def tuning(record: Record) -> Message:
    report, labels = plots.tuning_curves(record)
    return {"C": report.costs, "smoothing": labels, "errors": report.errors}


def bin_means(x: Floats, y: Floats, sample_weight: Floats | None = None) -> dict[str, Any]:
    return dict(zip("xy", plots.bin_means(x, y, sample_weight), strict=True))
