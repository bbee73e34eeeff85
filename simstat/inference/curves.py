"""Each curve's degrees of freedom and tests, and whether it can be told from the link."""

from __future__ import annotations

from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from simstat._types import Floats
from simstat.index.estimate import Estimate
from simstat.links.penalties import TermEvidence
from simstat.links.score_tests import TestResult, untested

CONFOUNDED = (
    "it is the only term of the index that clearly matters, so its shape cannot be told from the "
    "link's; predictions and effects are not affected"
)
# A term clearly matters at this level.
_LEVEL = 0.01


class CurveTests(NamedTuple):
    #: Effective degrees of freedom: one for a straight line.
    df: float
    #: The tests that the curve is flat, and that it is straight.
    flat: TestResult
    straight: TestResult
    #: Why it has no band although the fit has errors, or "".
    reason: str = ""


def curve_tests(
    estimate: Estimate, evidence: TermEvidence | None, reason: str
) -> tuple[CurveTests, ...]:
    """There are no tests if there is a ``reason`` to give no errors."""
    terms, outside, found, position = estimate.terms, estimate.outside_whitening, [], count()
    for side, whitener in (
        (terms.index, estimate.whitener),
        (terms.outside, outside and outside.whitener),
    ):
        for at in (at for term, at in side if term.curved):
            if evidence is None or whitener is None or not whitener[at].any():
                found.append(CurveTests(0.0, untested("it is aliased"), untested("it is aliased")))
                continue
            df = evidence.df(j := next(position))
            tests = (untested(reason) if reason else evidence.test(j, k, df) for k in (1, 0))
            found.append(CurveTests(1 + df, next(tests), next(tests)))
    return tuple(found)


def told_apart(
    curves: tuple[CurveTests, ...], estimate: Estimate, unscaled: Floats
) -> tuple[CurveTests, ...]:
    """A curve and the link are identified only if two terms matter (Horowitz and Mammen).

    ``unscaled`` is the covariance of the index's coefficients for tests of zero.
    """
    inside = [at.start for term, at in estimate.terms.index if term.curved]
    straight = np.setdiff1d(estimate.free, inside)
    pvalues = 2 * ndtr(-np.abs(estimate.coef[straight]) / np.sqrt(unscaled.diagonal()[straight]))
    matter = [j for j in range(len(inside)) if curves[j].flat.pvalue < _LEVEL]
    if estimate.curve.basis.size == 2 or len(matter) != 1 or (pvalues < _LEVEL).any():
        return curves
    confounded = curves[matter[0]]._replace(straight=untested(CONFOUNDED), reason=CONFOUNDED)
    return (*curves[: matter[0]], confounded, *curves[matter[0] + 1 :])
