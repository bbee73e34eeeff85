"""The link, residual and tuning plots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from simstat._types import Floats
from simstat.results.axes import pyplot
from simstat.sums import moments

if TYPE_CHECKING:
    from simstat.results.index import SIMResults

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


def link(results: SIMResults, ax: Any, alpha: float) -> Any:
    ax, schema, design = _new_axes(ax), results.record.schema, results.model.design
    low, high = results.link.domain
    if design is not None:
        index = results.fitted_index.to_numpy()
        _points(ax, index, design.outcome, design.sample_weight, schema.levels is not None)
        if len(index) > _MAX_POINTS:
            # A few far rows, which the bins do not show, would squeeze the rest into a corner.
            low, high = moments.quantiles(index, design.sample_weight, np.array([0.005, 0.995]))
    band = results.link_band(np.linspace(low, high, 400), alpha)
    ax.plot(band.index, band["mean"], color=_FIT, linewidth=2, label="link")
    if not results.link_reason:
        # Where rows are scarce the band can be far taller than the data, so it sets no limits.
        ax.set_ylim(ax.get_ylim())
        limits = (band["mean_ci_lower"], band["mean_ci_upper"])
        label = f"{100 * (1 - alpha):g}% band"
        ax.fill_between(band.index, *limits, color=_FIT, alpha=0.25, linewidth=0, label=label)
    name = schema.response
    if schema.levels and (results.link.offset, results.link.spread) == (0, 1):
        name = f"P({name} = {schema.modelled_level})"
    ax.set_xlabel("index")
    ax.set_ylabel(name, parse_math=False)
    ax.legend(frameon=False, loc="upper left")
    return ax


def diagnostics(results: SIMResults, fig: Any) -> Any:
    design = results.model.rows()
    fig = pyplot().figure(figsize=(11, 3.6), layout="constrained") if fig is None else fig
    mean_ax, spread_ax, last_ax = fig.subplots(1, 3)
    index, resid, sample_weight = (
        results.fitted_index.to_numpy(),
        results.resid.to_numpy(),
        design.sample_weight,
    )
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


def tuning(results: SIMResults, ax: Any) -> Any:
    curve = results.validation_curve
    if curve is None or results.margin is None:
        raise ValueError("no search was run: fit with method='margin' and leave C open")
    ax = _new_axes(ax)
    for smoothing, errors in curve.items():
        label = smoothing if isinstance(smoothing, str) else f"{smoothing:.3g}"
        ax.plot(curve.index, errors, "o-", markersize=4, label=f"smoothing: {label}")
    ax.axvline(results.margin.C, color=_DATA, linestyle="--", label=f"C = {results.margin.C:.3g}")
    ax.set(xscale="log", xlabel="C", ylabel="held-out error (normalised RMSE)")
    ax.legend(frameon=False)
    return ax
