"""The monotonicity directions at a glance."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from simstat.estimation.directions import DirectionFit
from simstat.results.axes import pyplot
from simstat.results.direction_table import TITLE, verdict_text
from simstat.sums.estimates import critical_value

_COLOURS = {1: "#0072B2", -1: "#D55E00", 0: "0.25"}
_MAX_SHOWN = 40


def plot_directions(fit: DirectionFit, frame: pd.DataFrame, ax: Any) -> Any:
    """Draw the linear and the checked slopes, per standard deviation of each predictor."""
    frame = frame.assign(
        sd=fit.by_column(fit.linear.sd), high=fit.estimates.limits(fit.alpha)[:, 1]
    )
    title = TITLE
    if len(frame) > _MAX_SHOWN:
        title += f" (the clearest {_MAX_SHOWN} of {len(frame)})"
        frame = frame[frame["check_pvalue"].fillna(2).rank(method="first") <= _MAX_SHOWN]
    if ax is None:
        _, ax = pyplot().subplots(figsize=(7, 1.8 + 0.35 * len(frame)), layout="constrained")
    rows, sd = np.arange(len(frame)), frame["sd"]
    ax.axvline(0, color="0.8", linewidth=1)
    linear = ax.errorbar(
        frame["coef"] * sd,
        rows - 0.15,
        xerr=(frame["high"] - frame["coef"]) * sd,
        fmt="o",
        color="0.6",
        markerfacecolor="white",
    )
    margin = critical_value(fit.alpha, frame["check_df"]) * frame["check_std_err"] * sd
    for verdict, colour in _COLOURS.items():
        these = (frame["verdict"] == verdict).to_numpy()
        slopes = (frame["check_coef"] * sd)[these]
        checked = ax.errorbar(slopes, rows[these] + 0.15, xerr=margin[these], fmt="o", color=colour)
    for position, row in enumerate(frame.itertuples()):
        ax.text(
            1.02,
            position,
            verdict_text(row.reason, row.verdict, row.disagree),
            color=_COLOURS[row.verdict],
            transform=ax.get_yaxis_transform(),
            verticalalignment="center",
        )
    # Dollar signs in users' names must not start mathematics.
    ax.set_yticks(rows, frame.index, parse_math=False)
    ax.set_ylim(len(frame) - 0.5, -0.5)
    ax.set_xlabel(
        f"change in {fit.roles.response} per standard deviation, "
        f"with {100 * (1 - fit.alpha):g}% intervals",
        parse_math=False,
    )
    ax.set_title(title)
    ax.legend([linear, checked], ["linear fit", "nonlinear check"], fontsize="small")
    return ax
