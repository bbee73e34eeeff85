"""The table of what a fit misses."""

import pandas as pd

from simstat.estimation.departures import Departure
from simstat.estimation.record import Record


def table(record: Record) -> pd.DataFrame:
    """One row for each departure from the model, with the leading one first.

    A departure is a curve in a predictor that enters straight, a product of two predictors, or a
    link that falls. Each has a robust score test. Those significant at 5% come first, by their
    size; the rest follow by their p-values.

    Parameters
    ----------
    record : Record
        The fit, with or without its rows.

    Returns
    -------
    DataFrame
        Indexed by ``departure``, with these columns.

        - ``term``: what to add to the formula or the call. A curve replaces its straight term,
          and a product across the link needs both its predictors inside.
        - ``statistic``, ``df``: a chi-squared statistic or, for a falling link, the largest t.
        - ``pvalue``: adjusted for all the rows by Holm's method.
        - ``share``: of the residual variance that the term alone would explain, net of chance.
        - ``reason``: why there is no test, where the numbers are NaN.

    Examples
    --------
    >>> import numpy as np
    >>> from simstat import SIM
    >>> data = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 4)), columns=[*"abce"])
    >>> data["y"] = data.eval("exp(0.3 * (a + b - b**2 / 2 + c)) + 0.2 * e")
    >>> table(SIM.from_formula("y ~ a + b + c", data).fit().record)["term"].iloc[0]
    's(b)'
    """
    frame = pd.DataFrame(record.lack_of_fit(), columns=Departure._fields)
    return frame.set_index("name").rename_axis("departure")
