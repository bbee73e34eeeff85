"""Results laid out for R, under the column names that R's users expect."""

from __future__ import annotations

import io
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simstat._types import Floats
from simstat.bridge.wire import Message, level_text
from simstat.estimation.coefficients import unsupported as unsupported_columns
from simstat.estimation.directions import DirectionFit
from simstat.estimation.record import Record
from simstat.io import storage
from simstat.r import figures, joint, kept
from simstat.r.kept import TIDY
from simstat.results.directions import DirectionResults
from simstat.results.index import IndexResults

if TYPE_CHECKING:
    from simstat.results.tables import Table


def state(record: Record, keep_rows: bool) -> bytes:
    """The saved fit. R keeps the rows of its own fits, in the model frame."""
    stream = io.BytesIO()
    storage.save(record if keep_rows else replace(record, design=None), stream, False)
    return stream.getvalue()


def fit(record: Record, keep_rows: bool) -> Message:
    """What an R fit holds."""
    report, design = record.estimate.margin, record.design
    values = np.where(record.coefficients.aliased, np.nan, record.coefficients.values)
    reply = {
        "names": record.coefficients.names,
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
        "kept": kept.replies(record),
    }
    if design is not None:
        index, mean = record.fitted_index(), record.means().level.values
        reply |= {"index": index, "fitted": mean, "residuals": design.outcome - mean}
    return reply


def coefficients(record: Record, alpha: float, cov: Floats | None = None) -> pd.DataFrame:
    """The table of coefficients, under the fit's covariance or another."""
    found = record.coefficients
    if cov is not None:
        found = replace(found, cov=cov, null_cov=None)
    return pd.DataFrame(found.estimates.table(alpha), columns=TIDY)


def _table(table: Table) -> Message:
    return {"title": table.title, "heads": table.heads, "cells": table.cells, "notes": table.notes}


def summary(record: Record, alpha: float, **choices: list[str]) -> Message:
    """The directions take the longest, and so are left out unless their section is shown."""
    results = IndexResults(record)
    tables = {table.key: _table(table) for table in results.summary(alpha, **choices).tables}
    tests = results.tests
    return {
        "tables": tables,
        "coefficients": coefficients(record, alpha),
        "directions": directions(record.directions()) if "directions" in tables else None,
        "link": figures.link(record, alpha, np.array(list(record.index_quantiles().values()))),
        "quantiles": list(record.index_quantiles()),
        "curves": results.curves.reset_index(names="term"),
        "first_stage": results.first_stage.reset_index(names="term"),
        "tests": pd.DataFrame(tests.values(), list(tests)).reset_index(names="test"),
        "rsquared": record.rsquared(),
        "why": record.link_reason,
    }


def fixed_effects(record: Record) -> list[Message]:
    return [
        {"term": term, "levels": list(map(level_text, found.index)), "values": found.to_numpy()}
        for term, found in IndexResults(record).fixed_effects.items()
    ]


def lack_of_fit(record: Record) -> pd.DataFrame:
    return IndexResults(record).lack_of_fit().reset_index().rename(columns={"pvalue": "p.value"})


def influence(record: Record) -> Message:
    found = IndexResults(record).get_influence()
    return {"hat": found.hat_matrix_diag, "cook": found.cooks_distance[0]}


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
        "tables": list(map(_table, results.summary().tables)),
    }


def joint_parameters(record: Record) -> Message:
    found, schema = joint.parameters(record), record.schema
    reasons = unsupported_columns(record.estimate, record.inference)
    variables = {j: term.variables for term in schema.terms for j in term.columns}
    return {
        "values": found.values,
        "root": found.root,
        "null_vcov": record.coefficients.null_cov,
        # Design columns whose contrasts have no standard error, and the variables in them.
        "unsupported": [
            {"column": j, "variables": variables[int(j)]} for j in np.flatnonzero(reasons != "")
        ],
        "absorbed": bool(record.estimate.terms.sizes),
        "why": record.link_reason,
        "index_why": record.inference.index_reason,
    }
