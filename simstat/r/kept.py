"""The replies that R keeps with a fit, from which it makes a table where there is no Python."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from simstat._types import Floats
from simstat.bridge.wire import Message
from simstat.estimation.record import Record
from simstat.results.fit_statistics import fit_statistics
from simstat.sums.estimates import Estimates

#: broom's names for the columns of ``Estimates.table``.
TIDY = ["estimate", "std.error", "statistic", "p.value", "conf.low", "conf.high"]
# Limits are kept at each whole confidence level from 50% to 99%, and at 97.5%, 99.5% and 99.9%.
_ALPHAS = np.r_[np.arange(50, 0, -1) / 100, 0.025, 0.005, 0.001]
# The link's tests can take as long as the fit. For a design of more cells than this that would be
# felt, so they wait until they are asked for.
_MAX_CELLS = 10_000
# broom's names for the fit statistics, which follow glm's conventions.
_STATISTICS = {
    "r.squared": "rsquared",
    "adj.r.squared": "rsquared_adj",
    "pseudo.r.squared": "prsquared",
    "rmse": "rmse",
    "logLik": "glm_llf",
    "AIC": "glm_aic",
    "BIC": "glm_bic",
    "deviance": "deviance",
    "null.deviance": "null_deviance",
    "dispersion": "dispersion",
    "df": "df_model",
    "df.residual": "df_resid",
    "df.logLik": "glm_df",
}


def estimates(found: Estimates, limits: Callable[[float], Floats]) -> Message:
    """The tests, and the limits at every usual level unless there are none."""
    table = dict(zip(TIDY[:4], found.table(0.05).T, strict=False))
    if np.isnan(found.errors).all():
        return {"table": table}
    both = np.stack([limits(alpha) for alpha in _ALPHAS], axis=-1)
    return {"table": table, "alphas": _ALPHAS, "low": both[:, 0], "high": both[:, 1]}


def statistics(record: Record) -> Message:
    found = fit_statistics(record)
    named = {name: found[own] for name, own in _STATISTICS.items()}
    return named | {"p.value": record.inference.signal.pvalue, "family": record.estimate.family}


def link_tests(record: Record) -> Message:
    linear, specification = record.link_tests()
    return {"p.value.linear": linear.pvalue, "p.value.specification": specification.pvalue}


def replies(record: Record) -> Message:
    quick = record.design is None or np.prod(record.design.X.shape) <= _MAX_CELLS
    found, curves = record.coefficients.estimates, record.curves()
    return {
        "coefficients": estimates(found, found.limits),
        "curves": {
            "term": [curve.name for curve in curves],
            "df": np.array([curve.df for curve in curves]),
            "p.value": np.array([curve.flat.pvalue for curve in curves]),
        },
        "statistics": statistics(record),
        "link_tests": link_tests(record) if quick else None,
    }
