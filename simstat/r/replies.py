"""Results laid out for R, under the column names that R's users expect."""

from __future__ import annotations

import io
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simstat._types import Floats
from simstat.bridge.wire import Message
from simstat.r import joint
from simstat.results import plots, storage
from simstat.results.coefficients import unsupported as unsupported_columns
from simstat.results.directions import DirectionResults
from simstat.results.index import SIMResults

if TYPE_CHECKING:
    from simstat.results.tables import Report

_TIDY = ["estimate", "std.error", "statistic", "p.value", "conf.low", "conf.high"]


def state(results: SIMResults, keep_rows: bool) -> bytes:
    """The saved fit. R keeps the rows of its own fits, in the model frame."""
    if not keep_rows:
        model = results.model.restored(results.record.schema, None)
        results = SIMResults(model, results.record, results.row_state, results.derived)
    stream = io.BytesIO()
    storage.save(results, stream, False)
    return stream.getvalue()


def fit(results: SIMResults, keep_rows: bool) -> Message:
    """What an R fit holds. None of it starts the parts that are computed on first use."""
    record, report, design = results.record, results.margin, results.model.design
    values = results.coefficients.values.copy()
    values[record.estimate.aliased] = np.nan
    reply = {
        "names": record.schema.names,
        "coefficients": values,
        "vcov": results.coefficients.cov,
        "reasons": results.coefficients.reasons,
        "nobs": results.nobs,
        "df": record.inference.df or np.inf,
        "method": results.method,
        "converged": results.converged,
        "cov_type": results.cov_type,
        "normalize": record.normalize,
        "link": {"kind": record.estimate.link.kind, "df": record.estimate.link.df},
        "margin": report and {name: getattr(report, name) for name in ("C", "power", "gap")},
        "level": record.schema.levels and record.schema.modelled_level,
        "state": state(results, keep_rows),
    }
    if design is not None:
        index = design.X @ results.coefficients.values
        mean = results.link(index)
        reply |= {"index": index, "fitted": mean, "residuals": design.outcome - mean}
    return reply


def coefficients(results: SIMResults, alpha: float, cov: Floats | None = None) -> pd.DataFrame:
    """The table of coefficients, under the fit's covariance or another."""
    found = results.coefficients
    if cov is not None:
        found = replace(found, cov=cov, null_cov=None)
    return pd.DataFrame(found.estimates.table(alpha), columns=_TIDY)


def effects(results: SIMResults, at: str, dummy: bool, alpha: float) -> pd.DataFrame:
    found = results.get_margeff(at, dummy)
    table = found.summary_frame(alpha).set_axis(_TIDY, axis=1)
    table = table.assign(discrete=found.discrete, baseline=found.baselines, reason=found.reasons)
    return table.reset_index(names="term")


def link(results: SIMResults, alpha: float, index: Floats | None = None) -> pd.DataFrame:
    band = results.link_band(index, alpha)
    table = band.set_axis(["estimate", "std.error", "conf.low", "conf.high"], axis=1)
    return table.assign(slope=results.link.deriv(band.index)).reset_index()


def _tables(report: Report) -> list[Message]:
    return [
        {"title": table.title, "heads": table.heads, "cells": table.cells, "notes": table.notes}
        for table in report.tables
    ]


def summary(results: SIMResults, alpha: float) -> Message:
    tests = results.tests
    return {
        "tables": _tables(results.summary(alpha)),
        "coefficients": coefficients(results, alpha),
        "directions": directions(results.directions),
        "link": link(results, alpha, np.array(list(results.index_quantiles.values()))),
        "quantiles": list(results.index_quantiles),
        "tests": pd.DataFrame(tests.values(), list(tests)).reset_index(names="test"),
        "rsquared": results.rsquared,
    }


def directions(results: DirectionResults) -> Message:
    table, constraints = results.summary_frame(), results.monotone_constraints()
    if not isinstance(constraints, dict):
        constraints = dict(zip(results._layout.inputs, constraints, strict=True))
    return {
        "table": table.reset_index(names="term"),
        "vcov": results.cov_params().to_numpy(),
        "sd": results._series(results._linear.sd),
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


def joint_parameters(results: SIMResults) -> Message:
    reasons = unsupported_columns(results.record.estimate, results.record.inference)
    unsupported = np.flatnonzero(reasons != "")
    variables = {j: term.variables for term in results.record.schema.terms for j in term.columns}
    return {
        "values": joint.parameters(results),
        "vcov": joint.covariance(results),
        "unsupported": unsupported,
        "variables": [variables[int(j)] for j in unsupported],
        "why": results.link_reason,
    }


def tuning(results: SIMResults) -> Message:
    curve = results.validation_curve
    if curve is None:
        raise ValueError("no search was run: fit with method='margin' and leave C open")
    labels = [value if isinstance(value, str) else f"{value:.3g}" for value in curve.columns]
    return {"C": curve.index, "smoothing": labels, "errors": curve.to_numpy()}


def bin_means(x: Floats, y: Floats, sample_weight: Floats | None = None) -> dict[str, Any]:
    return dict(zip("xy", plots.bin_means(x, y, sample_weight), strict=True))
