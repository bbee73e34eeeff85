"""Reaching matplotlib, which is optional, and the marks that the plots share."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from simstat._types import Floats

DATA, FIT = "0.45", "C0"
# Where rows are scarce a band can be far taller than the rest of a plot. It may stretch the axis
# by this share at each end, and is cut off there.
_STRETCH = 0.5
# A rug of more ticks than this is a solid bar.
_RUG_TICKS = 200


def pyplot() -> ModuleType:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install matplotlib") from error
    return plt


def new_axes(ax: Any) -> Any:
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax


def band_label(alpha: float, simultaneous: bool) -> str:
    return f"{100 * (1 - alpha):g}% {'simultaneous' if simultaneous else 'pointwise'} band"


def shade(ax: Any, bands: Sequence[tuple[Any, Floats, Any]], label: str | None = None) -> None:
    """Add bands, each with its positions, two columns of limits and colour, to what is drawn."""
    limits = np.vstack([band[1] for band in bands])
    if not len(limits := limits[~np.isnan(limits).any(axis=1)]):
        return
    bottom, top = ax.dataLim.intervaly
    # A flat curve is shown with as much of its band as is typical.
    room = max(_STRETCH * (top - bottom), 2 * np.median(np.diff(limits)))
    for x, both, colour in bands:
        ax.fill_between(x, *both.T, color=colour, alpha=0.25, linewidth=0, label=label)
    if limits.min() < bottom - room or limits.max() > top + room:
        ends = np.clip([limits.min(), limits.max()], [bottom - room, top], [bottom, top + room])
        ax.set_ylim(ends + np.diff(ends) * ax.margins()[1] * [-1, 1])


def rug(ax: Any, values: Floats) -> None:
    """Ticks along the foot of the axes, at evenly spaced ranks of the rows' values."""
    ranks = np.linspace(0, len(values) - 1, min(len(values), _RUG_TICKS)).astype(np.intp)
    ticks, transform = np.sort(values)[ranks], ax.get_xaxis_transform()
    lines = ax.vlines([], [], [], color=DATA, linewidth=0.5, alpha=0.6)
    lines.set(segments=[[(x, 0), (x, 0.02)] for x in ticks], transform=transform)
