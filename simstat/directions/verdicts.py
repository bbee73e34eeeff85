"""From the linear fit and the check to a direction, or the reason for having none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from simstat._types import Floats, Ints
from simstat.directions.check import Check
from simstat.directions.linear import LinearFit

NOT_SIGNIFICANT = "not significant"
TOO_WIDE = "too many predictors for a dense linear fit"
NOT_MONOTONE = "not monotone, since the effect both rises and falls"
ABSORBED = "collinear with the absorbed effects"
# An estimate that one row or cluster carries has about zero degrees of freedom, and one that
# two carry has about one.
_MIN_DF = 0.75
# The level at which a rise or a fall counts. Every predictor with a flat stretch runs this risk
# of losing its verdict, so it is stricter than the usual 5%.
_TURN_LEVEL = 0.01


class Verdicts(NamedTuple):
    direction: Ints
    #: Why the direction is 0; "" where it is not.
    reason: list[str]
    #: The check's p-values, before and after Holm's correction.
    pvalues: Floats
    adjusted: Floats


def linear_reasons(fit: LinearFit, names: Sequence[str], barred: Sequence[str]) -> list[str]:
    """For each column, what rules out a verdict before any check, or ""."""
    absent = "aliased, being a linear function of earlier columns"
    if not len(fit.kept):
        too_few = f"{len(names)} predictors need at least {len(names) + 2} rows"
        absent = TOO_WIDE if TOO_WIDE in barred else too_few
    reasons = [reason if reason == ABSORBED else absent for reason in barred]
    for j in fit.constant:
        reasons[j] = "aliased, being constant"
    for j, alias in zip(fit.kept, fit.alias, strict=True):
        reasons[j] = barred[j] or (f"collinear with {names[alias]}" if alias >= 0 else "")
    return reasons


def decide(
    check: Check, names: Sequence[str], ruled_out: Sequence[str], unit: str, alpha: float
) -> Verdicts:
    """Give verdicts whose chance of including a false one is ``alpha``.

    ``unit`` is what the errors treat as independent: "row" or "cluster".
    """
    tested = check.df >= _MIN_DF
    pvalues = np.full(len(names), np.nan)
    pvalues[tested] = 2 * stdtr(check.df[tested], -np.abs(check.slope / check.bse)[tested])
    adjusted = holm(pvalues)
    direction, reasons = np.zeros(len(names), dtype=np.intp), list(ruled_out)
    rises, falls = check.rise < _TURN_LEVEL, check.fall < _TURN_LEVEL
    for j in (j for j, reason in enumerate(ruled_out) if not reason):
        significant = adjusted[j] < alpha
        contradicted = falls[j] if check.slope[j] > 0 else rises[j]
        if check.tied[j] >= 0:
            partner = "other predictors" if check.tied[j] == j else names[check.tied[j]]
            reasons[j] = f"cannot vary while {partner} stay{'s' * int(check.tied[j] != j)} fixed"
        elif np.isnan(check.df[j]):
            reasons[j] = "varies only in rows with far-out predictors"
        elif not tested[j]:
            reasons[j] = f"rests on a single {unit}"
        elif (rises[j] and falls[j]) or (significant and contradicted):
            reasons[j] = NOT_MONOTONE
        elif significant:
            direction[j] = np.sign(check.slope[j])
        else:
            reasons[j] = NOT_SIGNIFICANT
    return Verdicts(direction, reasons, pvalues, adjusted)


def holm(pvalues: Floats) -> Floats:
    """Holm's step-down adjustment over the p-values that are not NaN.

    statsmodels' ``multipletests`` runs the garbage collector, which can outlast the whole check.
    """
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
