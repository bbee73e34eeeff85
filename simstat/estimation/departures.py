"""The departures from a fit that are worth testing, by name, and which of them leads."""

from __future__ import annotations

import keyword
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from simstat._core.columns import column_moments
from simstat._types import Floats
from simstat.design.design import Design, Term
from simstat.directions.verdicts import holm
from simstat.estimation.direction_columns import operand_name, variable_numbers
from simstat.index.estimate import Estimate
from simstat.inference import diagnostics, lack_of_fit
from simstat.inference.fitted import Fitted
from simstat.inference.lack_of_fit import Addition
from simstat.links.score_tests import NOTHING_NEW, Gain, TestResult
from simstat.sums import moments

FALLING_LINK = "falling link"
# The work for each row grows with the square of the number of columns tested. So products get this
# many, which is every pair of 16 numbers, and at most this many variables get a curve.
_MAX_PRODUCT_COLUMNS, _MAX_CURVES = 120, 200
# A product with more columns than this, as of two large factors, is not tested.
_MAX_WIDTH = 12
# A departure leads by its size only if it is significant at this level. It must reach the second
# to be named where the specification test has found nothing.
_LEVEL, _LEVEL_ALONE = 0.05, 0.01
# A smaller percentage is only said to be less than this.
_LEAST_PERCENT = 0.01
_R_NAME = re.compile(r"[^\W\d_][\w.]*")


class Departure(NamedTuple):
    name: str
    #: What to put in the formula or, for a falling link, in the call.
    term: str
    statistic: float
    df: float
    #: Adjusted for all the departures. It is NaN, with the ``reason``, if there is no test.
    pvalue: float
    #: Of the residual variance, net of chance.
    share: float
    reason: str


class _Operand(NamedTuple):
    """A predictor that could get a curve, or be multiplied by another."""

    name: str
    source: str
    term: Term
    #: The design's columns that hold it, or its variable's name.
    columns: list[int] | str
    may_curve: bool
    #: The standard deviation of its part in the fit.
    size: float

    @property
    def width(self) -> int:
        return 1 if isinstance(self.columns, str) else len(self.columns)


def find_departures(design: Design, fitted: Fitted) -> list[Departure]:
    """All that were tested: the significant ones by their size, and then by their p-values."""
    estimate = fitted.estimate
    if estimate.whitener is None or estimate.method == "margin":
        test = diagnostics.TOO_WIDE if estimate.whitener is None else diagnostics.NEEDS_SLS
        return [Departure("any", "", np.nan, np.nan, np.nan, np.nan, test.reason)]
    in_r = hasattr(design.schema.encoder, "model_matrix")
    operands = sorted(_operands(design, estimate, in_r), key=lambda operand: -operand.size)
    # The link is already a curve in the only column of an index.
    alone = len(design.schema.columns_of("index")) == 1
    curves = [(a,) for a in operands if a.may_curve and not (alone and a.term.kind == "index")]
    candidates = [*curves[:_MAX_CURVES], *_pairs(operands, design.schema.terms)]
    gains, fall = fitted.design.rows.together(
        lambda: _measure(fitted, candidates, design.X.shape[1]),
        lambda: lack_of_fit.fall(fitted) if estimate.curve.basis.monotone else None,
    )
    labels = list(map(_labels, candidates))
    if fall is not None:
        gains.append(fall)
        labels.append((FALLING_LINK, "monotone=False"))
    adjusted = holm(np.array([gain.test.pvalue for gain in gains]))
    found = [
        (
            Departure(*label, test.statistic, float(test.df), float(pvalue), share, test.reason),
            test.pvalue,
        )
        for label, (test, share), pvalue in zip(labels, gains, adjusted, strict=True)
        if test.reason != NOTHING_NEW
    ]
    return [departure for departure, _ in sorted(found, key=lambda pair: _rank(*pair))]


def _rank(departure: Departure, unadjusted: float) -> tuple[float, float]:
    if departure.pvalue < _LEVEL:
        return 0, -departure.share
    return (2, 0) if departure.reason else (1, unadjusted)


def _measure(fitted: Fitted, candidates: list[tuple[_Operand, ...]], d: int) -> list[Gain]:
    """``d`` is the number of the design's columns."""
    used = {operand.name: operand for each in candidates for operand in each}
    ends = np.cumsum([operand.width for operand in used.values()])
    at = {
        name: np.arange(end - used[name].width, end) for name, end in zip(used, ends, strict=True)
    }
    additions = [
        Addition(at[each[0].name], at[each[1].name] if each[1:] else None, _is_outside(each))
        for each in candidates
    ]
    # Variables that no column holds follow the design's own.
    names = [each.columns for each in used.values() if isinstance(each.columns, str)]
    sources = (each.columns for each in used.values())
    positions = [[d + names.index(s)] if isinstance(s, str) else s for s in sources]
    read = partial(_values, names)
    return lack_of_fit.additions(fitted, read, np.concatenate(positions), additions) if used else []


def _values(names: list[str], design: Design) -> Floats:
    further = [variable_numbers(design, name) for name in names]
    return np.column_stack([design.X, *further]) if names else design.X  # type: ignore[list-item]


def _is_outside(operands: tuple[_Operand, ...]) -> bool:
    return operands[0].term.kind == operands[-1].term.kind == "outside"


def _labels(operands: tuple[_Operand, ...]) -> tuple[str, str]:
    first, *rest = operands
    name, term = f"curve in {first.name}", f"s({first.source})"
    if rest:
        [second] = rest
        name, term = f"product of {first.name} and {second.name}", f"{first.source}:{second.source}"
        name += "" if first.term.kind == second.term.kind else " (both inside the link)"
    return name, f"outside({term})" if _is_outside(operands) else term


def _operands(design: Design, estimate: Estimate, in_r: bool) -> Iterator[_Operand]:
    own, sizes = defaultdict(list), _sizes(design, estimate)
    for term in design.schema.terms:
        is_product = len(term.variables) > 1 and ":" in term.name
        if term.kind in ("index", "outside") and not is_product:
            own[term.variables].append(term)
    for variables, terms in own.items():
        term, columns = terms[0], [j for each in terms for j in each.columns]
        size = float(np.linalg.norm(sizes[columns]))
        if len(terms) == 1 and (term.categorical or len(columns) == 1):
            name = operand_name(term)
            held: list[int] | str = [j for j in columns if sizes[j]]
        elif len(variables) == 1 and variable_numbers(design, variables[0]) is not None:
            name = held = variables[0]
        else:
            continue
        straight = len(columns) == 1 and term.shape is None and not term.categorical
        if size:
            source = _quoted(name, in_r) if (name,) == variables else name
            may_curve = straight and not moments.two_values(design.X[:, columns[0]])
            yield _Operand(name, source, term, held, may_curve, size)


def _sizes(design: Design, estimate: Estimate) -> Floats:
    """The standard deviation of each column's part on its side of the link; zero if aliased."""
    sizes, terms = np.zeros(design.X.shape[1]), estimate.terms
    sd = np.sqrt(column_moments(design.X, design.sample_weight)[1])
    for side, coef in (terms.index, estimate.coef), (terms.outside, estimate.outside):
        for term, at in side:
            if len(term.roughness):
                # A curve's parameters multiply uncorrelated functions of unit variance.
                sizes[term.columns] = np.linalg.norm(coef[at])
            else:
                sizes[term.columns] = np.abs(coef[at]) * sd[term.columns]
    return sizes


def _quoted(name: str, in_r: bool) -> str:
    plain = _R_NAME.fullmatch(name) if in_r else name.isidentifier()
    return name if plain and not keyword.iskeyword(name) else f"`{name}`"


def _pairs(operands: list[_Operand], terms: tuple[Term, ...]) -> Iterator[tuple[_Operand, ...]]:
    """The products that a formula could take, of the first operands first, up to the limit.

    One with an endogenous variable would need instruments of its own.
    """
    present = [set(term.variables) for term in terms if len(term.variables) > 1]
    free, left = [a for a in operands if not a.term.endogenous], _MAX_PRODUCT_COLUMNS
    for i, later in enumerate(free):
        for earlier in free[:i]:
            width = earlier.width * later.width
            both = {*earlier.term.variables, *later.term.variables}
            if width <= _MAX_WIDTH and both not in present:
                if (left := left - width) < 0:
                    return
                yield tuple(sorted((earlier, later), key=lambda operand: operand.term.columns))


def with_cause(test: TestResult, departures: list[Departure], estimate: Estimate) -> TestResult:
    """The specification test, with the leading departure and its size for a reason.

    That test looks at the index alone, so where a model has more the departures join it.
    """
    if not estimate.terms.is_plain and (tested := [d for d in departures if not d.reason]):
        clearest = min(tested, key=lambda departure: departure.pvalue)
        own = TestResult(clearest.statistic, clearest.df, clearest.pvalue)
        test = diagnostics.strongest([test, own])
    rejected = test.pvalue < _LEVEL
    if not departures or departures[0].reason:
        return test._replace(reason="has no clear cause") if rejected else test
    leading = departures[0]
    what = f"a {leading.name}, {leading.term}"
    if leading.name == FALLING_LINK:
        what = "a non-monotone link"
    percent = 100 * leading.share
    size = (
        f"{float(f'{percent:.2g}'):g}%" if percent >= _LEAST_PERCENT else f"under {_LEAST_PERCENT}%"
    )
    cause = f"{what}, which would explain {size} of the residual variance"
    if rejected:
        opening = "points to" if leading.pvalue < _LEVEL else "has no clear cause; the likeliest is"
        return test._replace(reason=f"{opening} {cause}")
    if not np.isnan(test.pvalue) and leading.pvalue < _LEVEL_ALONE:
        return test._replace(reason=f"passes, but a closer look finds {cause}")
    return test
