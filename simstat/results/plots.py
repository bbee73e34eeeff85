"""The link, residual and tuning plots."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri

from simstat import families
from simstat._checks import check_probability
from simstat._types import Floats
from simstat.estimation.record import Record
from simstat.index.estimate import MarginReport
from simstat.results.axes import DATA, FIT, band_label, new_axes, pyplot, rug, shade
from simstat.results.plot_data import bin_means, binned_errors, link_points, response_label
from simstat.results.prediction import link_band
from simstat.sums import moments

# More points than this hide one another, so they are drawn as means of bins.
_MAX_POINTS = 3000
# One line of legend takes this share of a panel's height.
_LEGEND_ROOM = 0.12


def _is_binned(record: Record) -> bool:
    return record.schema.levels is not None or len(record.rows().y) > _MAX_POINTS


def link(record: Record, ax: Any, alpha: float, simultaneous: bool) -> Any:
    band = link_band(record, np.linspace(*record.link.domain, 400), alpha, simultaneous)
    ax = new_axes(ax)
    if record.design is not None:
        x, y, weights = link_points(record)
        label = "partial residuals" if _has_more_than_link(record) else "data"
        if _is_binned(record):
            points = bin_means(x, y, weights)
            ax.plot(*points, "o", color=DATA, markersize=4, label=f"binned {label}")
            rug(ax, x)
        else:
            ax.plot(x, y, ".", color=DATA, markersize=4, alpha=0.5, label=label)
    ax.plot(band.index, band["mean"], color=FIT, linewidth=2, label="link")
    if not record.link_reason:
        limits = band[["mean_ci_lower", "mean_ci_upper"]].to_numpy()
        shade(ax, [(band.index, limits, FIT)], band_label(alpha, simultaneous))
    ax.set_xlabel("index")
    apart = ", net of what is added to the link" if _has_more_than_link(record) else ""
    ax.set_ylabel(response_label(record) + apart, parse_math=False)
    ax.legend(frameon=False, loc="upper left" if record.link.monotone else "best")
    return ax


def _has_more_than_link(record: Record) -> bool:
    return len(record.schema.columns_of("outside", "offset", "absorbed")) > 0


def _bars(ax: Any, x: Floats, y: Floats, half: Floats, label: str | None = None) -> None:
    ax.errorbar(x, y, half, fmt="o", color=FIT, markersize=3.5, elinewidth=1.2, label=label)


def diagnostics(record: Record, fig: Any, alpha: float) -> Any:
    check_probability("alpha", alpha)
    # As in the index, each row has its own first-stage residuals.
    index, fitted = link_points(record)[0], record.means(own=True).level.values
    resid = record.rows().outcome - fitted
    fig = pyplot().figure(figsize=(11, 3.6), layout="constrained") if fig is None else fig
    mean_ax, spread_ax, last_ax = fig.subplots(1, 3)
    for ax, values, title in ((mean_ax, resid, "Residuals"), (spread_ax, abs(resid), "Their size")):
        if not _is_binned(record):
            ax.plot(index, values, ".", color=DATA, markersize=3, alpha=0.35, label="data")
        found = binned_errors(record, index, values, alpha, of_residuals=ax is mean_ax)
        _bars(ax, *found, label=f"binned mean, {100 * (1 - alpha):g}% interval")
        ax.set(xlabel="index", title=title)
    mean_ax.axhline(0, color="black", linewidth=0.8)
    mean_ax.set_ylabel("residual")
    bottom, top = mean_ax.get_ylim()
    mean_ax.set_ylim(bottom, top + _LEGEND_ROOM * (top - bottom))
    mean_ax.legend(frameon=False, fontsize="small", loc="upper left", ncols=2)
    spread_ax.set(ylabel="absolute residual", ylim=(0, None))
    if families.named(record.link.family).identity:
        _quantiles(last_ax, record, resid, alpha)
    else:
        x, y, half = binned_errors(record, fitted, resid, alpha, of_residuals=True)
        edges = record.link.respond(np.array([-np.inf, np.inf]))
        room = np.maximum([x + y - edges[0], edges[1] - x - y], 0)
        _bars(last_ax, x, x + y, np.minimum(half, room))
        last_ax.plot(x[[0, -1]], x[[0, -1]], color="black", linewidth=0.8)
        last_ax.set(xlabel="fitted", ylabel="observed", title="Calibration")
    return fig


def _quantiles(ax: Any, record: Record, resid: Floats, alpha: float) -> None:
    """The residuals' quantiles, and where each would lie in an independent Gaussian sample."""
    design, count = record.rows(), min(len(resid), _MAX_POINTS)
    levels = (np.arange(count) + 0.5) / count
    centre, sd = moments.mean_and_sd(resid, design.sample_weight)
    x, y = ndtri(levels), moments.quantiles(resid, design.sample_weight, levels)
    # Unequal sampling weights leave fewer effective observations.
    size: float = design.nobs
    if design.weights is not None:
        size /= moments.mean(design.weights, design.sample_weight)
    ranks = levels[:, None] * size + 0.5
    limits = ndtri(betaincinv(ranks, size + 1 - ranks, [alpha / 2, 1 - alpha / 2]))
    ax.plot(x, y, "o", color=DATA, markersize=3)
    ax.plot(x[[0, -1]], centre + sd * x[[0, -1]], color=FIT)
    shade(ax, [(x, centre + sd * limits, FIT)], f"{100 * (1 - alpha):g}% range if Gaussian")
    ax.set(xlabel="Gaussian quantile", ylabel="residual", title="Their distribution")
    ax.legend(frameon=False, loc="upper left", fontsize="small")


def tuning_curves(record: Record) -> tuple[MarginReport, list[str]]:
    """The report of the search, and a label for each of its smoothings."""
    report = record.estimate.margin
    if report is None or report.smoothings is None:
        raise ValueError("no search was run: fit with method='margin' and leave C open")
    return report, ["REML" if np.isnan(value) else f"{value:.3g}" for value in report.smoothings]


def tuning(record: Record, ax: Any) -> Any:
    report, labels = tuning_curves(record)
    ax = new_axes(ax)
    ax.plot(report.costs, report.errors, "o-", markersize=4)
    for line, label in zip(ax.lines[-len(labels) :], labels, strict=True):
        line.set_label(f"smoothing: {label}")
    ax.axvline(report.C, color=DATA, linestyle="--", label=f"C = {report.C:.3g}")
    ax.set(xscale="log", xlabel="C", ylabel="held-out error (normalised RMSE)")
    ax.legend(frameon=False)
    return ax
