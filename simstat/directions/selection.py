"""Double selection: for each predictor, the terms in the others that explain it or the response.

A term that is left out biases the predictor's estimate by the product of what it explains of
the two, so leaving out those that explain neither costs little, and saves degrees of freedom.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simstat._types import Bools, Floats, Ints

# The chi-squared statistic that admits a term. One useless term in about 100 reaches it.
_ADMISSION = 6.6
# What is left of a term, as a share of its variance, when the chosen ones determine it.
REDUNDANT = 1e-8
# The most terms that all the predictors may use between them, which bounds the work per row.
_MAX_IN_ALL = 300


@dataclass(frozen=True)
class Partialled:
    """The covariances of the terms and the response (last), given all the linear columns."""

    #: The inverse of the linear columns' covariance.
    precision: Floats
    #: The coefficients of each term, and of the response, on the linear columns.
    slopes: Floats
    cov: Floats
    #: The variances before anything was partialled out.
    variance: Floats

    @classmethod
    def of(cls, cov: Floats, white: Floats) -> Partialled:
        """``white`` is the inverse Cholesky factor of the leading, linear block of ``cov``."""
        d = len(white)
        loadings = white @ cov[:d, d:]
        rest = cov[d:, d:] - loadings.T @ loadings
        return cls(white.T @ white, white.T @ loadings, rest, np.diag(cov)[d:])


@dataclass(frozen=True)
class Choice:
    """One predictor's terms, in the order chosen."""

    terms: Ints
    #: The share of the predictor's linear residual variance that each went on to explain.
    explained: Floats


def select(
    given: Partialled, targets: Ints, offered: Ints, rivals: Floats, spare: float, limit: int
) -> list[Choice]:
    """Forward selection for all ``targets`` at once.

    Row i of ``offered`` lists the terms that target i may use, padded with -1, and ``spare`` is
    the linear fit's residual degrees of freedom.
    """
    each = np.arange(len(targets))
    columns = np.column_stack([offered, np.full(len(targets), -1)])
    # Given only the *other* linear columns, the covariance is `given.cov` plus a rank-one part.
    linear = 1 / np.diag(given.precision)[targets]
    with_x = given.slopes[targets[:, None], columns] * linear[:, None]
    lift = with_x / np.sqrt(linear)[:, None]
    with_y = given.cov[-1, columns] + lift[:, -1:] * lift
    variance = np.diag(given.cov)[columns] + lift**2
    floor = np.where(columns < 0, np.inf, REDUNDANT * (given.variance[columns] + 1e-4))
    # The best of m useless terms has a chi-squared statistic about 2 log m above the usual.
    hurdle = _ADMISSION + 2 * np.log(np.append(rivals, 1))[columns]
    x_left = linear.copy()
    factor = np.zeros((len(targets), limit, columns.shape[1]))
    chosen = np.full((len(targets), limit), -1)
    explained, merit = np.zeros((2, *chosen.shape))
    for step in range(limit):
        gain = np.maximum(
            with_x**2 / (np.abs(x_left) + REDUNDANT)[:, None],
            with_y**2 / (np.abs(variance[:, -1:]) + REDUNDANT),
        ) / np.where(variance > floor, variance * hurdle, np.inf)
        # Near-ties go to the earlier term, so that rounding cannot decide.
        pick = (gain >= gain.max(axis=1)[:, None] * (1 - 1e-5)).argmax(axis=1)
        active = gain[each, pick] * (spare - step) > 1
        if not active.any():
            break
        term = columns[each, pick]
        chosen[active, step], merit[active, step] = term[active], gain[each, pick][active]
        scale = active / np.sqrt(np.where(active, variance[each, pick], 1))
        row = given.cov[term[:, None], columns] + lift[each, pick, None] * lift
        row -= (factor[each, :step, pick][:, None] @ factor[:, :step])[:, 0]
        row *= scale[:, None]
        factor[:, step] = row
        x_part = with_x[each, pick] * scale
        x_left -= x_part**2
        explained[:, step] = x_part**2 / linear
        with_x -= x_part[:, None] * row
        with_y -= row[:, -1:] * row
        variance -= row**2
    kept = _ration(chosen, merit, len(given.cov))
    return [Choice(chosen[i, k], explained[i, k]) for i, k in enumerate(kept & (chosen >= 0))]


def _ration(chosen: Ints, merit: Floats, n_terms: int) -> Bools:
    """Keep the terms that did most for some predictor, for every predictor that chose them."""
    best = np.zeros(n_terms)
    np.maximum.at(best, chosen, merit)
    rank = np.argsort(np.argsort(-best, kind="stable"))
    return rank[chosen] < _MAX_IN_ALL
