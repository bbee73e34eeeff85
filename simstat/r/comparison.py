"""Tests of a fit against a larger one, for R's ``anova``, ``drop1`` and ``lrtest``."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.special import chdtrc

from simstat._types import Floats
from simstat.design.design import Design
from simstat.estimation.record import Record
from simstat.results import hypotheses
from simstat.results.fit_statistics import fit_statistics
from simstat.results.hypotheses import UntestableError

# A standardised column lies in the span of others if what they leave of it is below this.
_IN_SPAN = 1e-7
# Counts vary too much for their likelihood if Pearson's statistic rejects at this level, and by
# enough to take a 5% test past 6%.
_DISPERSION_LEVEL, _HARMLESS_DISPERSION = 0.01, 1.1
# A straight link has two degrees of freedom.
_NEARLY_STRAIGHT = 2.5
_APPROXIMATE = "the link bends, so in a small sample this test rejects too often; prefer Wald's"


class Comparison(NamedTuple):
    """The statistic is chi-squared or, with ``df_denom``, F."""

    statistic: float
    df: float
    pvalue: float
    df_denom: float | None = None
    #: Why there is no test, or how to read it.
    note: str = ""


class _Restrictions(NamedTuple):
    """What makes the larger fit into the smaller."""

    #: Rows whose products with the coefficients are then zero.
    matrix: Floats
    #: The tests that its further curves are flat or straight, and that its link is straight.
    others: list[Comparison]


class _NotNestedError(ValueError):
    pass


def compare(first: Record, second: Record, test: str) -> Comparison:
    """Test the smaller of two nested fits, by "Wald" or by "LRT"."""
    _check_same_rows(first, second)
    for small, large in ((first, second), (second, first)):
        try:
            found = _restrictions(small, large)
        except _NotNestedError:
            continue
        if not (len(found.matrix) or found.others):
            raise ValueError("the two fits have the same terms, so there is nothing to test")
        return _wald(large, found) if test == "Wald" else _likelihood_ratio(small, large, found)
    raise UntestableError(
        "neither fit is a special case of the other, with the same offsets, fixed effects and "
        "instruments; compare them by AIC() or on held-out rows"
    )


def _check_same_rows(first: Record, second: Record) -> None:
    a, b = first.rows(), second.rows()
    if len(a.y) != len(b.y):
        raise ValueError(
            f"the fits are to different rows, {len(a.y)} and {len(b.y)}; leave out those that "
            "either finds incomplete"
        )
    if not all(_same(getattr(a, part), getattr(b, part)) for part in ("y", "weights", "counts")):
        raise ValueError("the fits differ in their rows, their response or their weights")
    if (first.estimate.family, first.estimate.loss) != (
        second.estimate.family,
        second.estimate.loss,
    ):
        raise ValueError("the fits differ in their family or their loss")


def _same(a: Floats | None, b: Floats | None) -> bool:
    return a is b if a is None or b is None else np.array_equal(a, b)


def _columns(design: Design, columns: np.ndarray) -> Floats:
    return np.asarray(design.X)[:, columns]


def _fixed_parts(design: Design) -> tuple[bytes, set[bytes], set[bytes]]:
    """The offset, the absorbed effects, and the endogenous columns with their instruments."""
    schema = design.schema
    endogenous = np.array([j for t in schema.terms if t.endogenous for j in t.columns], np.intp)
    instruments = () if design.instruments is None else design.instruments.T
    return (
        _columns(design, schema.columns_of("offset")).sum(axis=1).tobytes(),
        {column.tobytes() for column in _columns(design, schema.columns_of("absorbed")).T},
        {column.tobytes() for column in (*_columns(design, endogenous).T, *instruments)},
    )


def _is_straight(record: Record) -> bool:
    """Whether the link was held straight, as opposed to found so."""
    return record.estimate.link.kind == "linear"


def _restrictions(small: Record, large: Record) -> _Restrictions:
    if _fixed_parts(small.rows()) != _fixed_parts(large.rows()):
        raise _NotNestedError
    if _is_straight(large) > _is_straight(small):
        raise _NotNestedError
    if large.estimate.link.monotone > small.estimate.link.monotone:
        raise _NotNestedError
    sides = [_on_side(small, large, outside) for outside in (False, True)]
    others = [test for side in sides for test in side.others]
    if _is_straight(small) > _is_straight(large):
        linear = large.link_tests()[0]
        others.append(Comparison(linear.statistic, linear.df, linear.pvalue, note=linear.reason))
    return _Restrictions(np.vstack([side.matrix for side in sides]), others)


def _on_side(small: Record, large: Record, outside: bool) -> _Restrictions:
    """For the terms in the index, or for those outside the link."""

    def straight(record: Record) -> tuple[np.ndarray, Floats]:
        found = record.coefficients
        used = np.flatnonzero((found.outside == outside) & ~found.aliased)
        return used, _columns(record.rows(), found.columns[used])

    curves = [curve for curve in large.curves() if curve.outside == outside]
    for own in (curve for curve in small.curves() if curve.outside == outside):
        values = _columns(small.rows(), np.array(own.column))
        alike = [c for c in curves if _same(values, _columns(large.rows(), np.array(c.column)))]
        if not alike or alike[0].shape != own.shape:
            raise _NotNestedError
        curves.remove(alike[0])
    (used, columns), k = straight(large), len(large.coefficients.values)
    bent = _columns(large.rows(), np.array([curve.column for curve in curves], np.intp))
    wide, narrow = np.hstack([columns, bent]), straight(small)[1]
    scale = wide.std(axis=0)
    wide, narrow = ((X - X.mean(axis=0)) / X.std(axis=0) for X in (wide, narrow))
    shares = np.linalg.lstsq(wide, narrow, rcond=None)[0]
    if (narrow - wide @ shares).std(axis=0).max(initial=0) > _IN_SPAN:
        raise _NotNestedError
    # The smaller fit has a curve's variable as a straight term, or does not have it.
    shares[np.abs(shares) < _IN_SPAN] = 0
    tests = [
        curve.straight if row.any() else curve.flat
        for curve, row in zip(curves, shares[len(used) :], strict=True)
    ]
    free = null_space(shares[: len(used)].T, _IN_SPAN).T if len(used) else np.empty((0, 0))
    free[np.abs(free) < _IN_SPAN] = 0
    matrix = np.zeros((len(free), k))
    matrix[:, used] = free * scale[: len(used)]
    others = [Comparison(t.statistic, t.df, t.pvalue, note=t.reason) for t in tests]
    return _Restrictions(matrix, others)


def _wald(large: Record, found: _Restrictions) -> Comparison:
    parts = list(found.others)
    if len(found.matrix):
        try:
            test = hypotheses.wald_test(hypotheses.joint_coefficients(large), found.matrix)
        except UntestableError as error:
            return Comparison(np.nan, len(found.matrix), np.nan, note=str(error))
        df_denom = None if large.inference.df is None else test.df_denom
        parts.append(
            Comparison(float(test.statistic), len(found.matrix), float(test.pvalue), df_denom)
        )
    if len(parts) == 1:
        return parts[0]
    if untested := [part for part in parts if np.isnan(part.pvalue)]:
        return untested[0]
    pvalue = min(1.0, len(parts) * min(part.pvalue for part in parts))
    note = f"the fits differ in {len(parts)} ways, whose tests are combined by Bonferroni's rule"
    return Comparison(np.nan, sum(part.df for part in parts), pvalue, note=note)


def _likelihood_ratio(small: Record, large: Record, found: _Restrictions) -> Comparison:
    objection = _no_likelihood(large) or _no_likelihood(small, check_dispersion=False)
    if found.others and not objection:
        objection = "the data chose how far the larger fit's curve or link bends"
    if objection:
        raise UntestableError(
            f"there is no likelihood-ratio test, since {objection}; anova() and drop1() give a "
            "Wald test by default"
        )
    before, after = fit_statistics(small), fit_statistics(large)
    statistic = max(2 * (after["glm_llf"] - before["glm_llf"]), 0)
    # Each fit chooses its own smoothing, and the larger one pays for any bends that it adds.
    df = max(after["df_model"] - before["df_model"], len(found.matrix))
    note = _APPROXIMATE if large.estimate.link.df > _NEARLY_STRAIGHT else ""
    return Comparison(statistic, df, float(chdtrc(df, statistic)), note=note)


def _no_likelihood(record: Record, check_dispersion: bool = True) -> str:
    """Why twice the gain in log-likelihood would not be chi-squared, or an empty string."""
    estimate, design, found = record.estimate, record.rows(), fit_statistics(record)
    weights = design.weights
    if weights is not None and design.trials is not None:
        weights = weights / design.trials
    counted = estimate.family == "poisson" or design.trials is not None
    overdispersed = (
        counted
        and found["dispersion"] > _HARMLESS_DISPERSION
        and chdtrc(found["df_resid"], found["pearson_chi2"]) < _DISPERSION_LEVEL
    )
    objections = {
        "the fit does not maximise a likelihood": (
            estimate.method != "sls" or estimate.loss == "huber" or estimate.weighting == "used"
        ),
        "the rows are not independent": (
            record.inference.df is not None or record.inference.cov_type == "HAC"
        ),
        "there are sampling weights": weights is not None and not np.allclose(weights, weights[0]),
        "there is a first stage": design.instruments is not None,
        "fixed effects distort it": bool(estimate.terms.sizes),
        "the response has only a quasi-likelihood": np.isnan(found["glm_llf"]),
        f"the counts are over-dispersed, by a factor of {found['dispersion']:.3g}": (
            check_dispersion and overdispersed
        ),
        record.inference.reason or record.inference.index_reason: True,
    }
    return next(text for text, applies in objections.items() if applies)
