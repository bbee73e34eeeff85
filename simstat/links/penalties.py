"""Choosing how far the curves among the terms bend, by the link's evidence; and testing them.

Each curve is judged in the quadratic model of the whole fit, with every other parameter profiled
out. The link's overall size is held there in the place of the direction's length, so that a curve
can grow or vanish without the others changing.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from simstat._core import dense
from simstat._types import Floats
from simstat.links import criterion
from simstat.links.criterion import Curvature, Curve, Penalty, Quadratic
from simstat.links.data import Data
from simstat.links.evidence import Bends, noise_of, variances_of
from simstat.links.linearisation import UNFORMED_WIDTH, Linearisation
from simstat.links.score_tests import TestResult, untested
from simstat.sums.estimates import wald_reference
from simstat.sums.rows import Block, Sums
from simstat.sums.sandwich import Scores

#: A weight of this many times a bend's information removes it. More would only cost digits.
CAP = 1e4
# A curve stays straight unless bending lowers its deviance by the first, and then takes the
# variance with the least deviance, to within the second. The link's rule, the stiffest within 3,
# predicts worse here, because curves share their evidence with one another and with the link.
_EVIDENCE, _BEST = 0.5, 1e-6
# A bend with less than this share of the best one's information has no estimate.
_FELT = 1e-9
# The curves' penalties depend on one another only weakly.
_SWEEPS = 2
# A curve is tested on this many of its gentlest bends, or on as many as it has used.
_TESTED_BENDS = 3
# With this many rows for each parameter, leverage is not worth the pass that it takes.
_MANY_ROWS = 100
# However closely a row fits itself, this share of its noise is taken to be left in its residual.
_MIN_RESIDUAL_SHARE = 0.01


class _Partial(NamedTuple):
    """For some of a term's parameters: the information, the score at zero, and its variances."""

    information: Floats
    score: Floats
    #: If the rows are independent and, if they are not, under their dependence.
    variances: list[Floats]


class TermEvidence:
    """What the rows say about the penalised terms, near this fit."""

    def __init__(self, data: Data, curve: Curve, known: Quadratic | None = None) -> None:
        """``known`` is Gauss-Newton's sums at the curve, if they have been taken."""
        self.data, self.curve, at = data, curve, curve.layout
        independent = not (data.dependence.dependent or data.sizes or data.family.two_valued)
        many = independent and data.nobs > _MANY_ROWS * at.fitted.stop
        self.local, squared = data.rows.together(
            lambda: known or criterion.sums(data, curve, Curvature.GAUSS_NEWTON),
            lambda: criterion.sums(data, curve, Curvature.SQUARED_SCORES) if many else None,
        )
        local = self.local
        self.gram, self.dispersion = local.hessian.copy(), local.dispersion
        link = local.hessian[at.link, at.link]
        size = link @ curve.coef - link[0] * (link[0] @ curve.coef) / link[0, 0]
        if (squared_size := size @ curve.coef) > 0:
            self.gram[at.link, at.link] += CAP * np.outer(size, size) / squared_size
        self.target = local.score + self.gram @ curve.parameters
        self._last: tuple[Curve, Floats, Floats] | None = None
        self.meats = [squared.hessian] if squared else self._meats(local.hessian)

    def _meats(self, information: Floats) -> list[Floats]:
        data, plan = self.data, replace(self.data.dependence, use_correction=True)
        known = [information * data.known_dispersion] if data.family.two_valued else []
        if known and not plan.dependent:
            return known
        linearised = Linearisation(data, self.curve, self.local.profile)
        root = self._with_penalties(self.curve)[1]
        hat, formed = root @ root.T, plan.dependent or not linearised.piecewise

        def scores(block: Block) -> Sums:
            at, variance = linearised.with_variances(block, hat, formed=formed)
            _, jacobian, score, curvature = at
            leverage = block.weights * curvature * variance
            # A curve that bends to a few rows would otherwise hide their noise.
            score *= block.weights / np.maximum(1 - leverage, _MIN_RESIDUAL_SHARE)
            own = Scores(jacobian, score)
            return own, own.gram(block.counts) if plan.dependent else 0

        meat, rows = data.sandwich_sums(
            scores, len(hat) if formed else UNFORMED_WIDTH, plan, len(hat)
        )
        inflation = data.nobs / max(data.nobs - data.absorbed_df, 1)
        if not plan.dependent:
            return [meat.total(0) * inflation]
        return [*(known or [rows * inflation]), meat.total(1)]

    def _with_penalties(self, curve: Curve) -> tuple[Floats, Floats]:
        """Their matrix, and the inverse root of the information with it."""
        if self._last is None or self._last[0] is not curve:
            matrix = dense.penalty_matrix(curve)
            self._last = (curve, matrix, criterion.inverse_root(self.gram + matrix))
        return self._last[1:]

    def optimum(self, curve: Curve) -> Floats:
        """The parameters at which the quadratic model is least under this curve's penalties."""
        root = self._with_penalties(curve)[1]
        return root @ (self.target @ root)

    def _partial(self, curve: Curve, j: int, slopes: int = 0) -> _Partial:
        """For term j's bends and this many of its slopes, with the rest of the fit profiled out."""
        penalty, (matrix, root) = curve.penalties[j], self._with_penalties(curve)
        rows, own = penalty.to_bends, penalty.weights
        if slopes:
            rows, own = np.vstack([penalty.to_term[:slopes], rows]), np.pad(own, (slopes, 0))
        rotated, own = rows @ root[: rows.shape[1]], np.diag(own)
        precision = criterion.inverse(rotated @ rotated.T)
        to_score = precision @ rotated @ root.T
        # The other penalties stand for priors, whose draws are noise to this term.
        prior = self.dispersion * (to_score @ matrix @ to_score.T - own)
        variances = [to_score @ meat @ to_score.T + prior for meat in self.meats]
        return _Partial(precision - own, to_score @ self.target, variances)

    def bends(self, curve: Curve, j: int) -> Bends | None:
        """None if the rows say nothing about them."""
        if not len(roughness := curve.penalties[j].roughness):
            return None
        information, score, variances = self._partial(curve, j)
        scale = 1 / np.sqrt(roughness)
        values, vectors, _ = lapack.dsyev(information * scale * scale[:, None])
        least = _FELT * max(values[-1], curve.penalties[j].weights[0] / CAP)
        if (unfelt := values.searchsorted(least, "right")) == len(values):
            return None
        values, to_bends = values[unfelt:], vectors[:, unfelt:] * scale[:, None] / values[unfelt:]
        noise = noise_of(values, (variances_of(to_bends, cov) for cov in variances))
        return Bends(values, score @ to_bends, noise)

    def chosen(self) -> tuple[Curve, Floats]:
        """The fit with the penalties that the evidence calls for, and the terms' bends' df."""
        curve, df = self.curve, np.zeros(len(self.curve.penalties))
        for j in [*range(len(df))] * min(_SWEEPS, len(df)):
            if bends := self.bends(curve, j):
                bent = bends.variance_limits(_EVIDENCE)[0] > 0
                curve = reweighted(curve, j, bends, bent * bends.variance_limits(_BEST)[0])
                df[j] = _df(bends, curve.penalties[j])
        return curve, df

    def df(self, j: int) -> float:
        """The effective degrees of freedom of a term's bends."""
        bends = self.bends(self.curve, j)
        return _df(bends, self.curve.penalties[j]) if bends else 0.0

    def test(self, j: int, slopes: int, df: float) -> TestResult:
        """The score test that term j's bends, and this many slopes before them, are zero."""
        count = slopes + min(max(_TESTED_BENDS, round(df)), len(self.curve.penalties[j].roughness))
        clusters = self.data.dependence.n_groups
        if not count:
            return untested("it has two values")
        if count >= (clusters or np.inf) - 1:
            return untested("too few clusters")
        _, score, variances = self._partial(self.curve, j, slopes)
        score, variance = score[:count], variances[-1][:count, :count]
        statistic = float(score @ criterion.inverse(variance) @ score)
        return TestResult(statistic, count, wald_reference(statistic, count, clusters).pvalue)


def reweighted(curve: Curve, j: int, bends: Bends, variance: float) -> Curve:
    """With the penalty on term j that suits bends of this variance."""
    penalty = curve.penalties[j]
    weights = np.minimum(bends.penalty(variance) * penalty.roughness, CAP * bends.information.max())
    penalties = (*curve.penalties[:j], penalty._replace(weights=weights), *curve.penalties[j + 1 :])
    return curve._replace(penalties=penalties)


def _df(bends: Bends, penalty: Penalty) -> float:
    return dense.effective_df(bends.information, penalty.weights[0])
