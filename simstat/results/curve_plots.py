"""The plots of the averaged response along a variable, and of the terms' curves."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from simstat.design.changes import Steps, Variable
from simstat.design.scenario import Scenario, shown
from simstat.estimation.record import Record
from simstat.results.axes import DATA, FIT, band_label, new_axes, pyplot, rug, shade
from simstat.results.plot_data import response_label

# Matplotlib's cycle has ten colours, and a legend of more than twice that hides the plot.
_CYCLE, _MAX_LEGEND = 10, 20
# Groups' points at one level are spread over this share of the space between levels.
_DODGE = 0.4
# Level names fit side by side up to about this many characters in all.
_UPRIGHT_CHARACTERS = 60
_PANELS_IN_ROW = 3


def _caption(ax: Any, text: str, width: int) -> None:
    caption = textwrap.fill(text, width)
    ax.set_title(caption, loc="right", fontsize="small", color=DATA, parse_math=False)


def effect(record: Record, table: pd.DataFrame, ax: Any, alpha: float, simultaneous: bool) -> Any:
    """Draw what ``effect_curve`` gives."""
    *by, name = table.index.names
    variable = Variable(Scenario.of(record.examples()), name, Steps())
    along = variable.seen.dtype.kind in "iufmM" and not (variable.is_factor or variable.is_pair)
    codes = table.index.droplevel(-1).factorize()[0] if by else np.zeros(len(table))
    parts = [table[codes == k] for k in np.unique(codes)]
    x = parts[0].index.get_level_values(-1)
    along, ax, handles, bands = along and len(x) > 1, new_axes(ax), [], []
    order = np.argsort(x) if along else np.arange(len(x))
    for k, part in enumerate(parts):
        colour = f"C{k}" if len(parts) <= _CYCLE else pyplot().cm.viridis(k / (len(parts) - 1))
        mean = part["mean"].to_numpy()[order]
        limits = part[["mean_ci_lower", "mean_ci_upper"]].to_numpy()[order]
        if along:
            handles += ax.plot(_drawable(x[order]), mean, color=colour, linewidth=2)
            bands.append((_drawable(x[order]), limits, colour))
        else:
            at = order + _DODGE * (k - (len(parts) - 1) / 2) / len(parts)
            handles += ax.plot(at, mean, "o", color=colour)
            ax.vlines(at, *limits.T, color=colour, linewidth=2)
    if along:
        shade(ax, bands)
        if x.dtype.kind in "iu":
            ax.locator_params(axis="x", integer=True)
        if variable.is_number:
            rug(ax, variable.seen.dropna().to_numpy(np.float64))
    else:
        _name_levels(ax, [shown(level) for level in x.tolist()])
    if x.dtype.kind == "M" and along:
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set_xlabel(name + " (days)" * (along and x.dtype.kind == "m"), parse_math=False)
    ax.set_ylabel(f"{response_label(record)}, averaged over the rows", parse_math=False)
    kind = band_label(alpha, simultaneous).replace("band", "band" if along else "intervals")
    reason = table["reason"].max()
    _caption(ax, f"No band: {reason}" if table["reason"].all() else kind, 70)
    if by and len(parts) <= _MAX_LEGEND:
        labels = [", ".join(map(shown, part.index[0][:-1])) for part in parts]
        legend = ax.legend(handles, labels, title=", ".join(by), frameon=False)
        for text in (legend.get_title(), *legend.get_texts()):
            text.set_parse_math(False)
    return ax


def _drawable(x: pd.Index) -> Any:
    if x.dtype.kind == "m":
        return np.asarray(x / pd.Timedelta(days=1))
    return x if x.dtype.kind == "M" else x.to_numpy(np.float64)


def _name_levels(ax: Any, names: list[str]) -> None:
    crowded = len(names) * max(map(len, names)) > _UPRIGHT_CHARACTERS
    ax.set_xticks(range(len(names)), names, parse_math=False, rotation=90 * crowded)
    ax.set_xlim(-0.5, len(names) - 0.5)


def terms(record: Record, table: pd.DataFrame, fig: Any, alpha: float, simultaneous: bool) -> Any:
    """Draw what ``term_curves`` gives."""
    curves = record.curves()
    rows = -(-len(curves) // _PANELS_IN_ROW)
    across = -(-len(curves) // rows)
    if fig is None:
        fig = pyplot().figure(figsize=(0.8 + 3.6 * across, 3.4 * rows), layout="constrained")
    for k, curve in enumerate(curves, 1):
        ax, part = fig.add_subplot(rows, across, k), table[table["term"] == curve.name]
        ax.plot(part["x"], part["curve"], color=FIT, linewidth=2)
        shade(ax, [(part["x"], part[["curve_ci_lower", "curve_ci_upper"]].to_numpy(), FIT)])
        ax.axhline(0, color="black", linewidth=0.5, zorder=0)
        if record.design is not None:
            rug(ax, record.design.X[:, curve.column])
        ax.set_xlabel(curve.name.removeprefix("s(").removesuffix(")"), parse_math=False)
        place = "outside the link" if curve.outside else "in the index"
        ax.set_ylabel(f"{curve.name}, {place}", parse_math=False)
        kind = f"No band: {curve.reason}" if curve.reason else band_label(alpha, simultaneous)
        _caption(ax, f"{curve.df:.1f} df. {kind}", 45)
    return fig
