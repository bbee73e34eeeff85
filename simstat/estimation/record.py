"""What a fit found, and what can be worked out from it and its rows on demand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, ClassVar, TypeVar

import numpy as np

from simstat import families
from simstat._types import Bools, Floats, Matrix
from simstat.design.design import Design, Schema, required
from simstat.estimation import curves
from simstat.estimation.coefficients import Coefficients, normalise
from simstat.estimation.departures import Departure, find_departures, with_cause
from simstat.estimation.directions import DirectionFit, fit_directions
from simstat.estimation.goodness import goodness
from simstat.index.estimate import Estimate
from simstat.inference import assess
from simstat.inference.assess import Inference
from simstat.inference.fitted import Fitted
from simstat.inference.likelihood import Likelihood
from simstat.inference.means import FirstStageRows, Means
from simstat.inference.residuals import Noise, describe_noise, dominant_rows
from simstat.links import fitting
from simstat.links.data import Data
from simstat.links.link import Link
from simstat.links.score_tests import TestResult
from simstat.sums import moments
from simstat.sums.rows import Beyond, Chunk
from simstat.sums.sandwich import Covariance

_Record = TypeVar("_Record", bound="Record")
_Value = TypeVar("_Value")
# The summary shows the link at these percentiles of the index.
PERCENTS = (5, 25, 50, 75, 95)


def kept(compute: Callable[[_Record], _Value]) -> Callable[[_Record], _Value]:
    """Compute from the rows once, and keep the value for when they have been removed."""

    @wraps(compute)
    def read(record: _Record) -> _Value:
        if compute.__name__ not in record.derived:
            record.derived[compute.__name__] = compute(record)
        return record.derived[compute.__name__]

    return read


@dataclass(frozen=True)
class RowState:
    """What a fit knows about its rows besides the design."""

    covariance: Covariance
    #: The sampling weights times any variance weights.
    weights: Floats | None
    #: Whether the directions go by variable. Those of earlier files go by the design's columns.
    by_variable: bool = False
    #: The threads for passes over the rows, as in joblib. It is not saved.
    n_jobs: int = -1


@dataclass(frozen=True, eq=False)
class Record:
    """All that a fit found. Results objects, saved files and R's fits are views of one."""

    #: Whether the rows are in a Dask DataFrame.
    by_partition: ClassVar[bool] = False
    schema: Schema
    estimate: Estimate
    inference: Inference
    normalize: str
    nobs: int
    n_missing: int
    n_zero_weight: int
    weighted: bool
    #: Both are None once the rows have been removed. R keeps its fits' designs itself.
    design: Design | None
    row_state: RowState | None
    #: The observations behind the index's standard deviation, if more than the rows.
    n_counted: int | None = None
    #: As in ``Design``.
    n_singletons: int = 0
    n_uninformative: int = 0
    #: The values of the ``kept`` methods so far. A record with another estimate starts afresh.
    derived: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def coefficients(self) -> Coefficients:
        nobs = self.n_counted or self.nobs
        return normalise(self.schema, self.estimate, self.inference, self.normalize, nobs)

    @cached_property
    def link(self) -> Link:
        """The link as a function of the normalised index."""
        origin = float(self.estimate.centre @ self.estimate.coef) * self.coefficients.unit
        return fitting.on_index(self.estimate.link, origin, self.coefficients.unit)

    @property
    def link_reason(self) -> str:
        kind = self.estimate.link.kind
        other = (
            "" if kind in ("spline", "linear") else f"link={kind!r} has no bands; use link='spline'"
        )
        return self.inference.reason or other

    def rows(self) -> Design:
        return required(self.design)

    @property
    def has_rows(self) -> bool:
        """Whether sums over the rows can still be taken, in memory or by partition."""
        return self.design is not None or self.by_partition

    def examples(self) -> Design:
        """Rows in memory that show every level and extreme: all of them, if they are there."""
        return self.rows()

    def detached(self) -> Record:
        """With all that has been worked out, and no tie to rows that are held elsewhere."""
        return self

    def for_workers(self) -> Record:
        """Enough to give means and their errors, and small enough to send."""
        return replace(self.detached(), design=None, row_state=None, derived={})

    def together(self, *calls: Callable[[], Any]) -> list[Any]:
        """As in ``FitRows``."""
        return [call() for call in calls]

    def fitted(self, covariance: Covariance | None = None) -> Fitted:
        """The estimate with its rows as the numerical layers see them, under this dependence."""
        design, state = self.rows(), self.row_state
        assert state is not None
        estimate, covariance = self.estimate, covariance or state.covariance
        data = read_data(design, estimate.loss, covariance, estimate.softened, state.n_jobs)
        return Fitted(estimate, data, state.weights)

    # The mean

    def index(self, X: Matrix) -> Floats:
        """The normalised index at design rows, without any first-stage residuals."""
        if self.estimate.terms.is_plain:
            return X @ self.coefficients.values
        side, unit = self.estimate.terms.index, self.coefficients.unit
        return side.value(X, self.estimate.coef * unit)

    def fitted_index(self) -> Floats:
        return self.index(self.rows().X)

    def means(self, X: Matrix | None = None, *, own: bool = False, central: bool = False) -> Means:
        """The mean at design rows, by default the fit's. Predictions use just that.

        For effects over the fit's rows set ``own``: each row then keeps its first-stage residuals.
        ``X`` may then hold those rows with other values in them. Set ``central`` if ``X`` is one
        row that stands for the sample's mean or median; absorbed effects are then at their average.
        """
        terms, X = self.estimate.terms, self.rows().X if X is None else X
        stage = self._shared.stage if own and len(terms.endogenous) else None
        profile = (lambda *given: self._shared.profile(*given)) if terms.sizes else None
        rows = None if stage is None else FirstStageRows(stage.residuals, stage.regressors)
        return Means(self.estimate, X, first_stage=rows, profile=profile, central=central)

    @cached_property
    def _shared(self) -> Fitted:
        """For effects, which ask for the same first stage and absorbed effects many times."""
        return self.fitted()

    def row_support(self, X: Floats) -> tuple[Any, Bools]:
        """For means at design rows: the degrees of freedom, and which rest on a single cluster."""
        support, whitening = self.inference.support, self.inference.supported_columns(self.estimate)
        if support is None or whitening is None:
            return self.inference.df, np.zeros(len(X), dtype=bool)
        centred, ones = X[:, : len(whitening.centre)] - whitening.centre, np.ones(len(X))
        # Under equal noise, the mean and each column would add these parts to the variance.
        parts = np.column_stack([centred**2 * (whitening.whitener**2).sum(axis=1), ones])
        lone = support.rests_on_one(np.column_stack([centred @ whitening.whitener, ones]))
        return self.inference.df_of(parts), lone

    def link_gradient(self, t: Floats) -> Floats:
        """Of the link's working value at ``t`` standard deviations from the mean index.

        The link is the mean with the straight terms outside it at zero, and the rest of what is
        added to it at its average, except that any offset is zero too.
        """
        estimate = self.estimate
        slope = estimate.curve(t, slope=True)[:, None]
        return estimate.layout.join(
            (len(t),),
            outside=-estimate.outside_centre,
            link=estimate.curve.basis.matrix(t),
            mean=slope,
            sd=slope * t[:, None],
        )

    # The terms

    def curves(self) -> list[curves.CurveReport]:
        return curves.reports(self.schema, self.estimate, self.inference)

    def curve(self, name: str, x: Floats) -> tuple[Floats, Floats]:
        """A curve's centred values at ``x``, and their gradients in the joint parameters."""
        return curves.evaluate(self.schema, self.estimate, self.coefficients, name, x)

    def fixed_effects(self) -> dict[str, Floats]:
        """Each absorbed term's effects in the family's units, in the order of its levels.

        Each term's average is about zero, since the link holds the constant.
        """
        effects = self.estimate.curve.effects * self.estimate.link.working_unit
        parts = np.split(effects, np.cumsum(self.estimate.terms.sizes))
        names = [term.name for term in self.schema.terms if term.kind == "absorbed"]
        return dict(zip(names, parts[:-1], strict=True))

    def df_model(self) -> float:
        """The effective degrees of freedom of the whole mean, with its constant."""
        estimate = self.estimate
        straight = int((~self.coefficients.aliased).sum()) + len(estimate.terms.endogenous)
        absorbed = sum(size - 1 for size in estimate.terms.sizes)
        return straight + sum(c.df for c in self.inference.curves) - 1 + estimate.link.df + absorbed

    def leverage(self) -> Floats:
        """The leverage of one observation in each row. The margin method has none."""
        if self.estimate.method == "margin":
            raise ValueError("leverage needs method='sls'")
        return self.fitted().influence().leverage()

    def notes(self) -> list[str]:
        """Sentences on what the fit does not identify, and on its conventions."""
        return curves.notes(self.curves(), self.estimate)

    # Summaries of the rows

    def residuals(self) -> Floats:
        return self.rows().outcome - self.means().level.values

    @kept
    def rsquared(self) -> float:
        design = self.rows()
        unexplained = moments.mean(self.residuals() ** 2, design.sample_weight)
        return 1 - unexplained / moments.mean_and_sd(design.outcome, design.sample_weight)[1] ** 2

    @kept
    def likelihood(self) -> Likelihood:
        mean = self.means().level.values
        return goodness(self.rows(), self.estimate.family, mean, self.df_model())

    @kept
    def index_quantiles(self) -> dict[str, float]:
        levels = np.array(PERCENTS) / 100
        values = moments.quantiles(self.fitted_index(), self.rows().sample_weight, levels)
        return {f"{p}%": float(value) for p, value in zip(PERCENTS, values, strict=True)}

    @kept
    def link_tests(self) -> tuple[TestResult, TestResult]:
        (linear, specification), departures = self.together(
            lambda: assess.link_tests(self.fitted()), self.lack_of_fit
        )
        return linear, with_cause(specification, departures, self.estimate)

    @kept
    def lack_of_fit(self) -> list[Departure]:
        return find_departures(self.examples(), self.fitted())

    def tests(self) -> dict[str, TestResult]:
        linear, specification = self.link_tests()
        signal = self.inference.signal
        return {"signal": signal, "linear_link": linear, "specification": specification}

    @kept
    def dominant_rows(self) -> list[tuple[str, str]]:
        labels = self.rows().labels
        return [
            (str(labels[row]), self.schema.response if j is None else self.schema.names[j])
            for row, j in dominant_rows(self.fitted().design, self.estimate.terms.predictors)
        ]

    @kept
    def noise(self) -> Noise | None:
        """The spread of the response around its mean, where prediction intervals need it."""
        if self.link_reason or self.schema.levels is not None:
            return None
        data = self.fitted().design
        level = self.means(data.rows.sample().X).level
        return describe_noise(data, self.estimate, level, self.df_model())

    @kept
    def directions(self) -> DirectionFit:
        design, state = self.rows(), self.row_state
        assert state is not None
        return fit_directions(
            design, state.covariance, by_variable=state.by_variable, n_jobs=state.n_jobs
        )

    def derive_all(self) -> None:
        """Work out everything that must outlast the rows."""
        summarised = (self.rsquared, self.index_quantiles, self.link_tests, self.dominant_rows)
        # Release 0.1 saved no likelihood, and its files without rows must still be saved again.
        newer = [self.likelihood] if self.has_rows else []
        self.together(*summarised, self.noise, lambda: self.directions().check, *newer)
        if self.has_rows:
            self.lack_of_fit()


def read_chunk(design: Design) -> Chunk:
    offsets = design.schema.columns_of("offset")
    offset = design.X[:, offsets].sum(axis=1) if len(offsets) else None
    rows = Chunk(design.outcome, design.X, design.weights, design.counts, origin=design)
    if offset is not None or design.instruments is not None:
        rows = replace(rows, beyond=Beyond(offset, instruments=design.instruments))
    return rows


def read_data(
    design: Design, loss: str, covariance: Covariance, soften: bool, n_jobs: int = 1
) -> Data:
    schema, rows = design.schema, read_chunk(design)
    family = families.for_response(rows.y, loss, schema.family, shares=schema.levels is None)
    return Data.read(rows, family, covariance, n_jobs, soften=soften)
