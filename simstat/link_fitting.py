"""Fitting a link on its own, to an index that the user gives."""

import numpy as np
from numpy.typing import ArrayLike

from simstat import families
from simstat._checks import check_choice
from simstat.bridge import door
from simstat.design import columns
from simstat.links.data import Data
from simstat.links.fitting import LinkOptions, check_smoothing, fit_raw
from simstat.links.link import KINDS, Link
from simstat.sums.rows import Chunk
from simstat.sums.sandwich import Covariance


def fit_link(
    index: ArrayLike,
    y: ArrayLike,
    kind: str = "spline",
    loss: str = "squared",
    weights: ArrayLike | None = None,
    *,
    smoothing: float | None = None,
    extrapolate: str = "damped",
    clip: bool = False,
) -> Link:
    """Fit an increasing function of ``index`` to ``y``.

    Parameters
    ----------
    index, y : array_like, shape (n,)
        Rows with a missing value are dropped. The splines model a two-valued ``y`` on the log
        odds.
    kind : {"spline", "smoothing_spline", "linear_spline", "isotonic"}
        ``"smoothing_spline"`` is the classical cubic one, and is alone in not being monotone.
    loss : {"squared", "huber"}
    weights : array_like, shape (n,), optional
        Sampling weights; their scale does not matter.
    smoothing : float, optional
        The weight of the roughness penalty, for a standardised index. By default the link
        bends only as far as the data give evidence for it.
    extrapolate : {"damped", "constant", "linear"}
        The rule beyond the data; see :class:`~simstat.links.link.Link`.
    clip : bool
        Keep predictions within the range of ``y``.

    Returns
    -------
    Link

    Examples
    --------
    >>> link = fit_link([1, 2, 2, 2, 3], [0, 5, 5, 5, 1], kind="isotonic")
    >>> link([1, 2, 3]).round(12) + 0
    array([0., 4., 4.])
    """

    check_choice("kind", kind, KINDS)
    check_smoothing(smoothing)
    options = LinkOptions(kind, loss, extrapolate, clip)
    series = columns.as_series(door.per_row(index), "index")
    exog = {"index": columns.numbers(series, "index")}
    if hasattr(index, "iloc"):
        # Its row labels must match the response's.
        exog = series.to_frame("index")
    design = door.from_arrays(y, exog, weights, None, "drop")
    values = np.ascontiguousarray(design.X[:, 0])
    if np.ptp(values) <= 1e-15 * abs(values[0]):
        raise ValueError("index is constant, so no link can be fitted to it")
    rows = Chunk(design.outcome, values, design.weights)
    data = Data.read(rows, families.for_response(rows.y, loss), Covariance())
    return fit_raw(data, options, smoothing, on_evidence=True)[0]
