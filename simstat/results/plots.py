"""The link, residual and tuning plots."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import ndtri

from simstat._types import Floats
from simstat.estimation.record import Record
from simstat.index.estimate import MarginReport
from simstat.results.axes import pyplot
from simstat.results.prediction import link_band
from simstat.sums import moments

# More points than this hide one another, so they are drawn as means of bins.
_MAX_POINTS = 3000
_DATA, _FIT = "0.45", "C0"


def _new_axes(ax: Any) -> Any:
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax


def bin_means(x: Floats, y: Floats, sample_weight: Floats | None) -> tuple[Floats, Floats]:
    count = int(np.clip(np.sqrt(len(x)) / 1.5, 3, 60))
    bins = np.searchsorted(moments.quantiles(x, sample_weight, np.arange(1, count) / count), x)
    sample_weight = np.ones(len(x)) if sample_weight is None else sample_weight
    size, x_sum, y_sum = (np.bincount(bins, sample_weight * values) for values in (1, x, y))
    return x_sum[size > 0] / size[size > 0], y_sum[size > 0] / size[size > 0]


def _points(ax: Any, x: Floats, y: Floats, sample_weight: Floats | None, binned: bool) -> None:
    if binned or len(x) > _MAX_POINTS:
        ax.plot(
            *bin_means(x, y, sample_weight), "o", color=_DATA, markersize=4, label="binned data"
        )
    else:
        ax.plot(x, y, ".", color=_DATA, markersize=4, alpha=0.5, label="data")


def link(record: Record, ax: Any, alpha: float) -> Any:
    ax, schema, design = _new_axes(ax), record.schema, record.design
    low, high = record.link.domain
    if design is not None:
        index = record.fitted_index()
        _points(ax, index, design.outcome, design.sample_weight, schema.levels is not None)
        if len(index) > _MAX_POINTS:
            # A few far rows, which the bins do not show, would squeeze the rest into a corner.
            low, high = moments.quantiles(index, design.sample_weight, np.array([0.005, 0.995]))
    band = link_band(record, np.linspace(low, high, 400), alpha)
    ax.plot(band.index, band["mean"], color=_FIT, linewidth=2, label="link")
    if not record.link_reason:
        # Where rows are scarce the band can be far taller than the data, so it sets no limits.
        ax.set_ylim(ax.get_ylim())
        limits = (band["mean_ci_lower"], band["mean_ci_upper"])
        label = f"{100 * (1 - alpha):g}% band"
        ax.fill_between(band.index, *limits, color=_FIT, alpha=0.25, linewidth=0, label=label)
    name = schema.response
    if schema.levels and (record.link.offset, record.link.spread) == (0, 1):
        name = f"P({name} = {schema.modelled_level})"
    ax.set_xlabel("index")
    ax.set_ylabel(name, parse_math=False)
    ax.legend(frameon=False, loc="upper left")
    return ax


def diagnostics(record: Record, fig: Any) -> Any:
    design = record.rows()
    fig = pyplot().figure(figsize=(11, 3.6), layout="constrained") if fig is None else fig
    mean_ax, spread_ax, last_ax = fig.subplots(1, 3)
    index, resid, sample_weight = record.fitted_index(), record.residuals(), design.sample_weight
    binary = design.schema.levels is not None
    for ax, values, title in ((mean_ax, resid, "Residuals"), (spread_ax, abs(resid), "Their size")):
        _points(ax, index, values, sample_weight, binary)
        if not binary and len(index) <= _MAX_POINTS:
            ax.plot(*bin_means(index, values, sample_weight), color=_FIT, label="binned mean")
        ax.set(xlabel="index", title=title)
    mean_ax.axhline(0, color="black", linewidth=0.8)
    mean_ax.set_ylabel("residual")
    mean_ax.legend(frameon=False)
    spread_ax.set(ylabel="absolute residual", ylim=(0, None))
    if binary:
        x, y = bin_means(design.outcome - resid, design.outcome, sample_weight)
        last_ax.set(xlabel="fitted", ylabel="observed", title="Calibration")
        slope = 1.0
    else:
        count = min(len(resid), _MAX_POINTS)
        levels = (np.arange(count) + 0.5) / count
        x, y = ndtri(levels), moments.quantiles(resid, sample_weight, levels)
        last_ax.set(xlabel="Gaussian quantile", ylabel="residual", title="Their distribution")
        slope = moments.mean_and_sd(resid, sample_weight)[1]
    last_ax.plot(x, y, "o", color=_DATA, markersize=3)
    last_ax.plot(x[[0, -1]], slope * x[[0, -1]], color=_FIT)
    return fig


def tuning_curves(record: Record) -> tuple[MarginReport, list[str]]:
    """The report of the search, and a label for each of its smoothings."""
    report = record.estimate.margin
    if report is None or report.smoothings is None:
        raise ValueError("no search was run: fit with method='margin' and leave C open")
    return report, ["REML" if np.isnan(value) else f"{value:.3g}" for value in report.smoothings]


def tuning(record: Record, ax: Any) -> Any:
    report, labels = tuning_curves(record)
    ax = _new_axes(ax)
    ax.plot(report.costs, report.errors, "o-", markersize=4)
    for line, label in zip(ax.lines[-len(labels) :], labels, strict=True):
        line.set_label(f"smoothing: {label}")
    ax.axvline(report.C, color=_DATA, linestyle="--", label=f"C = {report.C:.3g}")
    ax.set(xscale="log", xlabel="C", ylabel="held-out error (normalised RMSE)")
    ax.legend(frameon=False)
    return ax
