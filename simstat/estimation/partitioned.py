"""The fit and the directions for rows in a Dask DataFrame."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np

from simstat._types import Floats, Ints
from simstat.design.containers import in_memory_only
from simstat.design.design import Design, Schema
from simstat.estimation import goodness
from simstat.estimation.coefficients import read_normalize
from simstat.estimation.direction_columns import Predictors, read_predictors
from simstat.estimation.directions import (
    DirectionFit,
    DirectionRows,
    fit_directions_to_rows,
    without_directions,
)
from simstat.estimation.record import PERCENTS, Record, RowState, kept, read_chunk, read_data
from simstat.estimation.roles import read_roles
from simstat.estimation.run import warn_unless_converged, with_start
from simstat.estimation.terms import read_terms
from simstat.families.base import Family
from simstat.index.estimate import Estimate
from simstat.index.fit import fit_index
from simstat.index.options import FitOptions
from simstat.index.sls import link_of_all
from simstat.inference.assess import assess
from simstat.inference.fitted import Fitted
from simstat.inference.likelihood import Likelihood, likelihood
from simstat.inference.means import Means
from simstat.inference.residuals import dominant_rows
from simstat.links.data import Data, Units
from simstat.partitions.passes import Passes
from simstat.partitions.reading import LazyModel
from simstat.partitions.source import Partitions, Source
from simstat.sums import moments
from simstat.sums.histogram import Bins
from simstat.sums.rows import Chunk, Moments, Sums
from simstat.sums.sandwich import Covariance
from simstat.terms.base import Side
from simstat.terms.spline import Spline

# This shows what the variables are like, which is all that the schema and the directions need.
_SMALL_SAMPLE = 1000
_LEVELS = np.array(PERCENTS) / 100


def _checked(options: FitOptions) -> FitOptions:
    """Refuse what cannot be done by partition."""
    if options.method == "margin" or options.searches:
        raise in_memory_only("the margin method, like any search over C or smoothing,")
    if options.link.kind not in ("spline", "linear"):
        raise in_memory_only(f"link={options.link.kind!r}")
    if options.variance_weighting:
        raise in_memory_only("variance_weighting")
    return replace(options, method="sls")


def read_schema(model: LazyModel) -> Schema:
    return Source(model, None, None, Passes(False), _SMALL_SAMPLE).sample.schema


def fit_partitions(
    model: LazyModel,
    options: FitOptions,
    cv: Any,
    start: Any,
    cov_type: str | None,
    cov_kwds: Mapping[str, Any],
    normalize: str,
) -> PartitionedRecord:
    """The arguments are those of :meth:`simstat.SIM.fit`."""
    if cv is not None:
        raise in_memory_only("cv, which serves the margin method,")
    options, passes = _checked(options), Passes(options.progress)
    with passes.shown():
        source = Source(model, cov_type, cov_kwds, passes)
        return _fit(source, with_start(options, start, source.sample.schema), normalize)


def _fit(source: Source, options: FitOptions, normalize: str) -> PartitionedRecord:
    schema, covariance = source.sample.schema, source.covariance
    read_normalize(normalize, schema)
    soften = not options.straight_link(source.nobs)
    directions = partial(_directions, source)
    if source.is_small:
        design, groups = source.gathered()
        data = read_data(design, options.link.loss, replace(covariance, groups=groups), soften)
        terms = read_terms(design, source.nobs, directions)
    else:
        data = _read_data(source, options.link.loss, soften)
        terms = read_terms(source.sample, source.nobs, directions)
    estimate = _centred(fit_index(data, options, terms)[0])
    warn_unless_converged(estimate, 4)
    fitted = Fitted(estimate, data, None)
    link, inference = data.rows.together(
        partial(link_of_all, estimate, fitted.sampled, options),
        partial(assess, fitted, schema.names),
    )
    return PartitionedRecord(
        schema,
        replace(estimate, link=link),
        inference,
        normalize,
        source.nobs,
        source.n_missing,
        source.n_zero_weight,
        weighted=source.reader.mean_weight is not None,
        design=None,
        row_state=RowState(covariance, None, by_variable=True),
        source=source,
        data=data,
    )


def _read_data(source: Source, loss: str, soften: bool) -> Data:
    """The units, which the fit does not depend on, are the sample's. So is the softening's rate."""
    drawn = read_data(source.sample, loss, Covariance(), soften=False)
    sample, typical = drawn.rows.sample(), None
    if soften and drawn.family.separable:
        offset, weight = sample.beyond.offset, sample.sample_weight
        if offset is not None:
            offset = offset.max() + np.log(moments.mean(np.exp(offset - offset.max()), weight))
        typical = moments.mean(sample.y, weight), offset
    read = partial(_prepared, drawn.family, drawn.units, source.nobs, typical)
    rows = Partitions.of(source, read)
    return replace(drawn, rows=rows, nobs=source.nobs, dependence=source.covariance)


def _prepared(
    family: Family, units: Units, nobs: int, typical: Any, design: Design, groups: tuple[Ints, ...]
) -> Chunk:
    """As ``Data.read`` would for all the rows, whose ``typical`` response and offset are given."""
    chunk, spread = read_chunk(design), units.spread or 1.0
    y, offset = (chunk.y - units.offset) / spread, chunk.beyond.offset
    if offset is not None and family.identity:
        chunk = replace(chunk, beyond=chunk.beyond._replace(offset=offset / spread))
    if typical is not None:
        # A last row with all the weight gives the family its averages.
        weight, offset = np.r_[0 * y, 1.0], None if offset is None else np.r_[offset, typical[1]]
        y = family.softened(np.r_[y, typical[0]], weight, nobs, offset)[:-1]
    return replace(chunk, y=y, groups=groups)


def _centred(estimate: Estimate) -> Estimate:
    """With curves that have a mean of zero in all the rows, and not only in the sample.

    The link is then out of date by a constant, until ``link_of_all`` gives it anew.
    """
    terms, outside = estimate.terms, estimate.outside_whitening
    if terms.is_plain:
        return estimate
    index, centre = _centred_side(terms.index, estimate.centre)
    beyond, outside_centre = _centred_side(terms.outside, estimate.outside_centre)
    return replace(
        estimate,
        given_terms=replace(terms, index=index, outside=beyond),
        centre=centre,
        outside_whitening=outside and outside._replace(centre=outside_centre),
    )


def _centred_side(side: Side, means: Floats) -> tuple[Side, Floats]:
    """Given the means of its columns, the side with centred curves, and its columns' means."""
    terms, means = [], means.copy()
    for term, at in side:
        if isinstance(term, Spline):
            term = replace(term, table=term.table - np.outer(np.eye(4)[0], means[at]))
            means[at] = 0
        terms.append(term)
    return Side(tuple(terms)), means


def partition_directions(
    model: LazyModel, cov_type: str | None, cov_kwds: Mapping[str, Any] | None, alpha: float
) -> DirectionFit:
    return _directions(Source(model, cov_type, cov_kwds, Passes(False), _SMALL_SAMPLE), alpha)


def _directions(source: Source, alpha: float = 0.05) -> DirectionFit:
    predictors = read_predictors(source.examples, by_variable=True)
    roles, layout = read_roles(source.examples, predictors), predictors.layout()
    if roles.withheld:
        return without_directions(roles, source.nobs, source.covariance, alpha)
    rows = Partitions.of(source, partial(_direction_rows, predictors))
    return fit_directions_to_rows(roles, DirectionRows(rows, layout), source.covariance, alpha)


def _direction_rows(predictors: Predictors, design: Design, groups: tuple[Ints, ...]) -> Chunk:
    chunk = Chunk(design.y, design.X, design.weights, design.counts, groups)
    return predictors.read(chunk, design.variables)


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedRecord(Record):
    """It has no ``design``. What needs the rows makes passes over the ``source``."""

    by_partition = True
    source: Source = field(repr=False)
    data: Data = field(repr=False)

    def rows(self) -> Design:
        raise in_memory_only("this")

    def examples(self) -> Design:
        return self.source.sample

    def detached(self) -> Record:
        own = {part.name: getattr(self, part.name) for part in fields(Record)}
        return replace(Record(**own), row_state=None)

    def together(self, *calls: Callable[[], Any]) -> list[Any]:
        return self.source.together(*calls)

    def fitted(self, covariance: Covariance | None = None) -> Fitted:
        assert covariance is None
        return Fitted(self.estimate, self.data, None)

    @kept
    def rsquared(self) -> float:
        [joint] = self.source.total(partial(_response_moments, self.estimate))
        return float(1 - (joint.cov[1, 1] + joint.mean[1] ** 2) / joint.cov[0, 0])

    @kept
    def likelihood(self) -> Likelihood:
        estimate = self.estimate
        scale = goodness.response_scale(self.source.sample, estimate.family)

        def total(summarize: Callable[..., Sums]) -> Sums:
            return self.source.total(partial(_observed, estimate, scale, summarize))

        return likelihood(total, estimate.family, self.df_model(), scale[1])

    @kept
    def index_quantiles(self) -> dict[str, float]:
        index, sample = self.for_workers().index, self.source.sample
        if self.source.is_small:
            values = moments.quantiles(index(sample.X), sample.sample_weight, _LEVELS)
        else:
            [found] = self.source.total(partial(_binned, index, Bins.around(index(sample.X))))
            values = found.quantiles(_LEVELS)
        return {f"{p}%": float(value) for p, value in zip(PERCENTS, values, strict=True)}

    @kept
    def dominant_rows(self) -> list[tuple[str, str]]:
        # Such a row is an extreme one, and so is among the witnesses.
        sample, names = self.source.sample, self.schema.names
        drawn = replace(self.data, rows=Chunk(sample.y, sample.X, sample.weights, sample.counts))
        [joint] = self.source.total(_design_moments)
        return [
            (str(sample.labels[row]), self.schema.response if j is None else names[j])
            for row, j in dominant_rows(drawn, self.estimate.terms.predictors, joint)
        ]

    @kept
    def directions(self) -> DirectionFit:
        return _directions(self.source)


def _response_moments(estimate: Estimate, design: Design, _: Any) -> Sums:
    residuals = design.outcome - Means(estimate, design.X).level.values
    return (Moments.of(np.column_stack([design.outcome, residuals]), design.sample_weight),)


def _design_moments(design: Design, _: Any) -> Sums:
    return (Moments.of(np.column_stack([design.y, design.X]), design.sample_weight),)


def _observed(
    estimate: Estimate, scale: Any, summarize: Callable[..., Sums], design: Design, _: Any
) -> Sums:
    mean = Means(estimate, design.X).level.values
    return summarize(*goodness.compared(design, estimate.family, mean, scale))


def _binned(index: Callable[[Floats], Floats], bins: Bins, design: Design, _: Any) -> Sums:
    return (bins.histogram(index(design.X), design.sample_weight),)
