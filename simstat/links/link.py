"""The fitted link: a function from the index to the mean of the response."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simstat import families
from simstat._core import passes
from simstat._types import Floats

KINDS = ("spline", "smoothing_spline", "linear_spline", "isotonic", "linear")
#: How far each rule lets a straight link move beyond the data, as a share of its fitted rise.
EXTRAPOLATIONS = {"damped": 0.4, "constant": 0.0, "linear": np.inf}


@dataclass(frozen=True, repr=False)
class Link:
    """Maps the index to the mean response (a GLM would call this the inverse link).

    Beyond the index values it was fitted to, the default rule (``extrapolate="damped"``) leaves
    along the end slope and levels off, within ``0.4 / (df - 1)`` of the link's fitted rise. For a
    two-valued response that happens on the log odds, so probabilities stay in [0, 1].

    Attributes
    ----------
    kind, extrapolate : str
    df : float
        Effective degrees of freedom; for ``"isotonic"``, the number of levels.
    smoothing : float
        The weight of the roughness penalty; NaN for ``"isotonic"``.
    domain : tuple of float
        The lowest and highest index values in the data.

    Examples
    --------
    >>> from simstat import fit_link
    >>> link = fit_link([0, 1, 2, 3], [0, 2, 4, 8], kind="isotonic")
    >>> link
    <Link isotonic, 4.0 df, fitted on [0, 3]>
    """

    kind: str
    #: The curve, in the layout of ``simstat._core.passes``, on the standardised index.
    breaks: Floats
    pieces: Floats
    domain: tuple[float, float]
    #: The standardised index is ``(index - origin) / unit``.
    origin: float
    unit: float
    #: The mean is ``offset + spread * m``, where the curve is m on this family's working scale.
    offset: float
    spread: float
    family: str
    df: float
    smoothing: float
    extrapolate: str = "damped"
    #: Predictions are clipped to this range.
    bounds: tuple[float, float] = (-np.inf, np.inf)
    #: The values that the response can take, outside which a mean would be certainly wrong.
    support: tuple[float, float] = (-np.inf, np.inf)
    #: The share of its limit that a damped link covers before it starts to level off. Until then
    #: a straight link predicts as OLS does.
    onset: float = 0.75
    #: False for a link that was allowed to fall.
    monotone: bool = True

    def __call__(self, index: ArrayLike) -> Any:
        """The mean response at ``index``, in the same shape. NaN stays NaN.

        Parameters
        ----------
        index : float or array_like

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> from simstat import fit_link
        >>> link = fit_link([0, 1, 2, 3], [0, 2, 4, 8], kind="isotonic")
        >>> link([0.5, 2.5]).round(6).tolist()
        [1.0, 6.0]
        """
        return self.respond(self.working(index)[0]).reshape(np.shape(index))[()]

    def deriv(self, index: ArrayLike) -> Any:
        """The slope of the link at ``index``.

        Parameters
        ----------
        index : float or array_like

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> from simstat import fit_link
        >>> link = fit_link([0, 1, 2, 3], [0, 2, 4, 8], kind="isotonic")
        >>> link.deriv([0.5, 2.5]).round(6).tolist()
        [2.0, 4.0]
        """
        value, slope = self.working(index, slope=True)
        slope[np.abs(self.supported(value) - value) > 0] = 0
        return (slope * self.sensitivity(value) / self.unit).reshape(np.shape(index))[()]

    def standardised(self, index: ArrayLike) -> Floats:
        return (np.asarray(index, dtype=np.float64).ravel() - self.origin) / self.unit

    def working(self, index: ArrayLike, *, slope: bool = False) -> tuple[Floats, Floats]:
        """The curve on its working scale and, if asked, its slope in the standardised index."""
        t, ends = self.standardised(index), self.standardised(self.domain)
        values = self._curve(t, False)
        slopes = self._curve(t, True) if slope else values[:0]
        outside = np.flatnonzero((t < ends[0]) | (t > ends[1]))
        if len(outside):
            side = (t[outside] > ends[1]).astype(np.intp)
            heights, tangents = self._curve(ends, False), self._curve(ends, True)[side]
            run = tangents * np.clip(t[outside] - ends[side], -1e150, 1e150)
            if self.extrapolate != "linear":
                # A link that bends within the data is less to be trusted beyond it.
                limit = EXTRAPOLATIONS[self.extrapolate] / max(self.df - 1, 1)
                limit *= np.ptp(heights if self.monotone else self._curve(self.breaks, False))
                straight = np.clip(run, -self.onset * limit, self.onset * limit)
                rest = limit * (1 - self.onset)
                used = np.tanh((run - straight) / rest) if limit else np.ones(len(run))
                run, tangents = straight + rest * used, tangents * (1 - used**2)
            values[outside] = heights[side] + run
            if slope:
                slopes[outside] = tangents
        return values, slopes

    def supported(self, working: Floats) -> Floats:
        """The nearest working values whose means the response's support allows."""
        if not families.named(self.family).identity:
            return working
        return np.clip(working, *(np.subtract(self.support, self.offset) / self.spread))

    def respond(self, working: Floats) -> Floats:
        """From the working scale to the response's."""
        mean = self.offset + self.spread * families.named(self.family).mean(working)
        low, high = zip(self.bounds, self.support, strict=True)
        return np.clip(mean, max(low), min(high), out=mean)

    def to_working(self, mean: Floats) -> Floats:
        """From the response's scale to the working scale."""
        return families.named(self.family).working((mean - self.offset) / self.spread)

    @property
    def working_unit(self) -> float:
        """One unit of the working scale in the family's own units, such as those of an offset."""
        return self.spread if families.named(self.family).identity else 1.0

    def linear(self, working: Floats) -> Floats:
        """From the working scale to the family's own: the mean, its log or its log odds."""
        return families.named(self.family).linear(working, self.offset, self.spread)

    def sensitivity(self, working: Floats) -> Floats:
        """The derivative of :meth:`respond`, as it is just inside the support."""
        mean = self.respond(working)
        inside = self.spread * ((mean > self.bounds[0]) & (mean < self.bounds[1]))
        return inside * families.named(self.family).mean_slope(working)

    def _curve(self, t: Floats, slope: bool) -> Floats:
        return passes.evaluate(self.breaks, self.pieces[:, :, None], t, slope)[:, 0]

    def __repr__(self) -> str:
        low, high = self.domain
        return f"<Link {self.kind}, {self.df:.1f} df, fitted on [{low:.4g}, {high:.4g}]>"
