"""The fit as R's marginaleffects and sandwich packages need to see it.

marginaleffects perturbs parameters and predicts again, so it must be given the link's as well as
the index's. They are, in order: the reported coefficients, the factor by which the normalisation
divided them, and the spline's coefficients. The last two kinds are counted from one at the
estimate, which keeps finite differences in them well scaled.
"""

from __future__ import annotations

import numpy as np

from simstat._types import Floats
from simstat.estimation import coefficients
from simstat.estimation.record import Record
from simstat.inference import delta, influence
from simstat.inference.allowance import allowance
from simstat.sums.sandwich import Covariance, Meat


def _jacobian(record: Record) -> Floats:
    """The derivatives of these parameters in those of the estimate's ``Layout``."""
    estimate = record.estimate
    coef, size = estimate.coef, estimate.curve.basis.size
    rule = coefficients.read_normalize(record.normalize, record.schema)
    divisor = delta.divisor_gradient(coef, rule, estimate.layout)
    reported = record.coefficients.unit * delta.rescaling(coef, -divisor)
    return np.vstack([reported, divisor, estimate.layout.join((size,), link=np.eye(size))])


def parameters(record: Record) -> Floats:
    return np.r_[record.coefficients.values, np.ones(1 + record.estimate.curve.basis.size)]


def covariance(record: Record) -> Floats:
    jacobian, cov = _jacobian(record), record.inference.cov
    if cov is None or record.link_reason:
        return np.full((len(jacobian),) * 2, np.nan)
    return jacobian @ cov @ jacobian.T


def predict(record: Record, X: Floats, values: Floats, which: str) -> Floats:
    """The mean or the index at other ``values`` of the parameters, to first order in the link's."""
    estimate, d = record.estimate, X.shape[1]
    if which == "index":
        return X @ values[:d]
    t = (X - estimate.centre) @ (values[:d] * values[d] / record.coefficients.unit)
    working = estimate.link.working(t)[0]
    if (shift := values[d + 1 :] - 1).any():
        known = ~np.isnan(t)
        working[known] += estimate.curve.basis.matrix(t[known]) @ shift
    return estimate.link.respond(working)


def sandwich_parts(record: Record) -> tuple[Floats, Floats]:
    """Each row's influence on the reported coefficients, and a scale for each coefficient.

    The full covariance also allows for errors that are not sums over rows. The scales put them
    back: with them, the influences give the HC3 standard errors exactly.
    A scale is NaN where the coefficient has no standard error.
    """
    estimate, plan, d = record.estimate, Covariance("HC3"), len(record.estimate.coef)
    fitted = record.fitted(plan)
    rows, counts = fitted.weighted.rows.sample(), record.rows().counts
    if estimate.whitener is None or estimate.method == "margin":
        return np.full((len(rows.y), d), np.nan), np.full(d, np.nan)
    by_row, jacobian = fitted.influence(), _jacobian(record)[:d]
    cov = influence.sandwich(by_row).cov + allowance(by_row, estimate, fitted.sampled)
    to_reported, meat = (jacobian @ by_row.to_parameters).T, Meat(plan, counts, d)
    blocks = rows.blocks(len(to_reported))
    moves = np.vstack([by_row.scores(b, plan.leverage_power)[0] @ to_reported for b in blocks])
    meat.add(moves, slice(None))
    variances = np.einsum("ij,ij->i", jacobian @ cov, jacobian)
    valid = ~np.isnan(record.coefficients.errors)
    ratios = np.divide(variances, meat.total(0).diagonal(), out=np.full(d, np.nan), where=valid)
    return moves if counts is None else moves * counts[:, None], np.sqrt(ratios)
