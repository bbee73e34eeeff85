"""The one route from a design to a record, which every interface takes."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

from simstat.design.design import Design, Schema
from simstat.estimation.coefficients import read_normalize
from simstat.estimation.direction_columns import operand_name
from simstat.estimation.directions import fit_directions
from simstat.estimation.record import Record, RowState, read_data
from simstat.estimation.terms import check_continuous, read_terms
from simstat.index.estimate import Estimate
from simstat.index.fit import fit_index
from simstat.index.options import FitOptions, read_start
from simstat.inference.assess import assess
from simstat.inference.fitted import Fitted
from simstat.sums.sandwich import Covariance


def run_fit(design: Design, options: FitOptions, covariance: Covariance, normalize: str) -> Record:
    """Estimate the index and the link, and then their covariance."""
    read_normalize(normalize, design.schema)
    straight = options.straight_link(design.nobs)
    directions = partial(fit_directions, design, covariance, n_jobs=options.n_jobs)
    terms = read_terms(design, design.nobs, directions)
    data = read_data(design, options.link.loss, covariance, not straight, options.n_jobs)
    check_continuous(design, terms, straight and data.family.quadratic)
    estimate, weighted = fit_index(data, options, terms)
    weights = weighted.rows.sample().weights
    warn_unless_converged(estimate, 3)
    return Record(
        design.schema,
        estimate,
        assess(Fitted(estimate, data, weights, weighted), design.schema.names),
        normalize,
        design.nobs,
        n_missing=design.n_missing,
        n_zero_weight=design.n_dropped
        - design.n_missing
        - design.n_singletons
        - design.n_uninformative,
        weighted=design.weights is not None,
        design=design,
        row_state=RowState(covariance, weights, by_variable=True, n_jobs=options.n_jobs),
        n_singletons=design.n_singletons,
        n_uninformative=design.n_uninformative,
    )


def with_start(options: FitOptions, start: Any, schema: Schema) -> FitOptions:
    if start is None:
        return options
    names = tuple(schema.names[j] for j in schema.columns_of("index"))
    if hasattr(start, "keys"):
        curves = {operand_name(term): term.name for term in schema.terms if term.shape}
        given = {str(name): value for name, value in start.items()}
        start = {
            name if name in names or curves.get(name) in given else curves.get(name, name): value
            for name, value in given.items()
        }
    return replace(options, start=read_start(start, names))


def warn_unless_converged(estimate: Estimate, callers: int) -> None:
    """The user's call is this many ``callers`` up."""
    if not estimate.converged:
        from statsmodels.tools.sm_exceptions import ConvergenceWarning

        warnings.warn("the fit did not converge; see the summary", ConvergenceWarning, callers + 1)


def with_covariance(record: Record, covariance: Covariance) -> Record:
    """The same estimate with errors of another kind."""
    fitted, state = record.fitted(covariance), record.row_state
    assert state is not None
    weights = fitted.weighted.rows.sample().weights
    return replace(
        record,
        inference=assess(fitted, record.schema.names),
        row_state=replace(state, covariance=covariance, weights=weights, by_variable=True),
        derived={},
    )


def with_estimates_of(record: Record, counted: Record) -> Record:
    """The record's errors, about the index and link of a fit that took the weights for counts."""
    estimate = replace(record.estimate, coef=counted.estimate.coef, link=counted.estimate.link)
    if not estimate.terms.is_plain:
        # The two fits' curves have other knots, so the errors are taken anew at the counted one.
        curve, scale = counted.estimate.curve, record.nobs / counted.nobs
        penalties = tuple(p._replace(weights=p.weights * scale) for p in curve.penalties)
        curve = curve._replace(smoothing=curve.smoothing * scale, penalties=penalties)
        record = replace(record, estimate=(estimate := replace(counted.estimate, curve=curve)))
        record = replace(record, inference=assess(record.fitted(), record.schema.names))
    return replace(record, estimate=estimate, n_counted=counted.nobs, derived={})
