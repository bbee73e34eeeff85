"""Monotonicity directions on their own, without fitting an index."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from simstat._checks import check_probability
from simstat.bridge import door
from simstat.design import containers
from simstat.design.dependence import read_covariance
from simstat.estimation.directions import fit_directions
from simstat.results.directions import DirectionResults


def monotonicity_directions(
    endog: Any = None,
    exog: Any = None,
    *,
    formula: str | None = None,
    data: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    cov_type: str | None = None,
    cov_kwds: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
) -> DirectionResults:
    """Find whether the response rises or falls with each predictor, the others being held fixed.

    The signs of a linear fit are these directions when the predictors are independent or
    elliptical [1]_, and can be confidently wrong otherwise. So each verdict rests on a check
    that adjusts for the other predictors nonlinearly.

    Parameters
    ----------
    endog : array_like or str
        A numeric or two-valued response, or a formula such as ``"y ~ a + log(b)"``. It may
        have any of the terms of :meth:`simstat.SIM.from_formula`, such as ``s(a)`` or ``| firm``.
    exog : array_like or data frame
        The predictors, or the formula's data. A Dask DataFrame is read one partition at a time.
    formula, data : optional
        The formula and its data, given by name.
    weights, freq_weights : array_like or str, optional
        Sampling weights, and counts of repeated rows; or the names of columns that hold them.
    missing : {"drop", "raise"}
        What to do about a row with a missing value.
    cov_type : {"HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "bootstrap"}, optional
        The covariance of the linear slopes, with the default of :meth:`simstat.SIM.fit`. The check
        allows for the same clusters or lags.
    cov_kwds : dict, optional
        ``groups``, ``maxlags`` and so on, as for :meth:`simstat.SIM.fit`.
    alpha : float
        The probability that the verdicts include a false one.

    Returns
    -------
    DirectionResults

    References
    ----------
    .. [1] M. Magdon-Ismail and J. Sill, "A linear fit gets the correct monotonicity directions".

    Examples
    --------
    >>> from simstat import datasets, monotonicity_directions
    >>> result = monotonicity_directions("y ~ x1 + x2", datasets.gaussian_mixture(2000))
    >>> result.signs.tolist(), result.verdict.tolist()
    ([1, 1], [1, -1])
    """
    check_probability("alpha", alpha)
    if isinstance(endog, str) and formula is None:
        formula, endog = endog, None
    if formula is not None and data is None:
        data, exog = exog, None
    given = [value is not None for value in (endog, exog, formula, data)]
    if given not in ([True, True, False, False], [False, False, True, True]):
        raise TypeError("give either endog and exog, or a formula and data")
    caller = sys._getframe(1)
    context = ChainMap(caller.f_locals, caller.f_globals)
    rows: dict[str, Any] = {"weights": weights, "freq_weights": freq_weights, "missing": missing}
    table = exog if formula is None else data
    if any(containers.held_by_dask(source) for source in (endog, table)):
        from simstat.estimation.partitioned import partition_directions
        from simstat.partitions.reading import LazyModel

        model = LazyModel.read(endog, table, formula, context, **rows)
        return DirectionResults(partition_directions(model, cov_type, cov_kwds, float(alpha)))
    if formula is None:
        design = door.from_arrays(endog, exog, **rows)
    else:
        design = door.from_formula(formula, data, context, **rows)
    covariance = read_covariance(design, cov_type, door.cov_keywords(cov_kwds))
    return DirectionResults(fit_directions(design, covariance, float(alpha)))
