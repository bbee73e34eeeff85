"""How strong the instruments are, and whether they were needed."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from simstat._types import Floats
from simstat.links import criterion
from simstat.links.data import Data
from simstat.links.score_tests import TestResult
from simstat.sums.estimates import wald_reference
from simstat.sums.rows import Block, Sums
from simstat.terms.control import FirstStageFit

#: Below this first-stage F the estimates lean towards those without instruments and are far from
#: Gaussian (Staiger and Stock).
MIN_F = 10


class FirstStage(NamedTuple):
    #: The endogenous column's name.
    name: str
    #: The excluded instruments' robust F, given the other endogenous columns, and its numerator's
    #: degrees of freedom. F is NaN if there are too few clusters to give it.
    F: float
    df: int


def strength(data: Data, stage: FirstStageFit, j: int, name: str) -> FirstStage:
    """Sanderson and Windmeijer's F: for what the instruments move in column j and in no other."""
    others, count = np.delete(stage.excluded, j, axis=1), stage.excluded.shape[1]
    combination = np.insert(-np.linalg.lstsq(others, stage.excluded[:, j])[0], j, 1)
    own = null_space(others.T) if count > 1 else np.eye(len(others))
    df, plan = own.shape[1], data.dependence
    if df >= (plan.n_groups or np.inf):
        return FirstStage(name, np.nan, df)

    def scores(block: Block) -> Sums:
        residuals = block.X[:, -count:] @ combination * block.weights
        return (block.beyond.instruments[:, -len(own) :] @ own * residuals[:, None],)

    plan = plan if plan.dependent else replace(plan, kind="HC1")
    spent = stage.regressors.shape[1] + (0 if plan.groups else data.absorbed_df)
    meat = data.sandwich_sums(scores, df, plan)[0].total(spent)
    total = data.nobs * stage.excluded @ combination @ own
    return FirstStage(name, float(total @ criterion.inverse(meat) @ total / df), df)


def objection(stages: tuple[FirstStage, ...]) -> str:
    """Why the instruments allow no standard errors, or an empty string."""
    for name, F, _ in stages:
        if np.isnan(F):
            return f"there are too few clusters to judge the instruments for {name}"
        if F < MIN_F:
            return (
                f"the instruments for {name} are weak (first-stage F = {F:.1f}, below {MIN_F}), so "
                "the estimates are biased and intervals would mislead"
            )
    return ""


def exogeneity(coef: Floats, cov: Floats, clusters: int | None) -> TestResult:
    """The Wald test that the first-stage residuals' coefficients are zero."""
    statistic = float(coef @ criterion.inverse(cov) @ coef)
    return TestResult(statistic, len(coef), wald_reference(statistic, len(coef), clusters).pvalue)
