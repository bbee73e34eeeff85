"""The one function that the R package calls, and the operations that it offers.

R holds a fit as the bytes of a saved file, and sends them back with each request, together with
the rows if the operation needs them. Nothing is kept here between calls.
"""

from __future__ import annotations

import inspect
import io
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from simstat import families
from simstat._checks import check_probability
from simstat._types import Floats
from simstat.bridge import design as r_design
from simstat.bridge import requests, wire
from simstat.bridge.wire import Message
from simstat.design.dependence import read_covariance
from simstat.estimation import retention
from simstat.estimation.directions import fit_directions
from simstat.estimation.record import Record
from simstat.estimation.run import with_covariance
from simstat.io import storage
from simstat.model import SIM
from simstat.r import comparison, effects, figures, joint, kept, replies
from simstat.r import rows as new_rows
from simstat.results.averages import mean_limits
from simstat.results.index import IndexResults
from simstat.results.prediction import Prediction
from simstat.results.reported import Reported
from simstat.sums.estimates import Estimates

# R has ``validation`` as an argument of its own, evaluated in the data.
_NOT_OPTIONS = ("self", "validation")


def serve(request: Message) -> Message:
    """Answer one request that has come through reticulate."""
    return requests.answer(OPERATIONS, request, dict)


class _State(io.BytesIO):
    def __str__(self) -> str:
        """How errors on loading name it."""
        return "the fit's state"


def restore(fit: Message) -> Record:
    """The fit that R holds, with its rows if R sent them."""
    # A fit made in Python may have functions in its formula, which its user's session defines.
    record = storage.load(_State(fit["state"]), vars(sys.modules["__main__"]))
    if "rows" in fit:
        return replace(record, design=r_design.read_design(fit["rows"]).copy())
    return record


def _option(value: Any) -> Any:
    """R's users write 5 for an integer and 5.0 alike."""
    if isinstance(value, dict):
        return {name: _option(part) for name, part in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _with_groups(options: Message | None, groups: list[Message] | None) -> Message:
    options = _option(options or {})
    if isinstance(splits := options.get("cv"), list):
        options["cv"] = [[np.ravel(rows).astype(np.intp) for rows in split] for split in splits]
    if groups:
        ways = [wire.read_column(way) for way in groups]
        options["cov_kwds"] = {**(options.get("cov_kwds") or {}), "groups": ways}
    return options


def _fit_options() -> list[str]:
    """The names that ``simfit`` takes in its dots."""
    return [name for name in inspect.signature(SIM.fit).parameters if name not in _NOT_OPTIONS]


def _fit(rows: Message, options: Message, groups: list[Message] | None = None) -> Message:
    results = SIM.from_design(r_design.read_design(rows)).fit(**_with_groups(options, groups))
    return replies.fit(results.record, keep_rows=False)


def _directions(rows: Message, options: Message, groups: list[Message] | None = None) -> Message:
    design, options = r_design.read_design(rows), _with_groups(options, groups)
    check_probability("alpha", options["alpha"])
    covariance = read_covariance(design, options.get("cov_type"), options.get("cov_kwds"))
    return replies.directions(fit_directions(design, covariance, options["alpha"]))


def _required_nobs(kappa: Floats, eta: float, bound: str) -> float:
    from simstat.directions import planning

    check_probability("eta", eta)
    return planning.required_nobs(kappa, len(kappa), eta, bound=bound) if len(kappa) else np.nan


def _limits(
    estimate: Floats, se: Floats, alpha: float, df: Floats | None = None, fit: Message | None = None
) -> Message:
    """For estimates that R holds apart from a fit. Given the ``fit``, they are its means."""
    found = Estimates(estimate, se, df)
    low, high = (found.limits(alpha) if fit is None else mean_limits(restore(fit), found, alpha)).T
    return {"conf.low": low, "conf.high": high}


def _on_fit(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda fit, **arguments: operation(restore(fit), **arguments)


def _predict(record: Record, which: str, new: Message | None = None) -> Floats:
    return IndexResults(record).predict(new and new_rows.exog(record, new), which)


def _linearised(record: Record, new: Message, which: str, central: bool = False) -> Message:
    X = new_rows.matrix(record, new)
    values, gradients = joint.linearise(record, X, which, central=central)
    return {"values": values, "gradients": gradients}


def _intervals(
    record: Record, obs: bool, alpha: float, new: Message | None = None, which: str = "mean"
) -> Message:
    if obs and record.schema.levels is not None:
        raise ValueError("a two-valued response has no prediction interval; use 'confidence'")
    found = Prediction(record, new_rows.matrix(record, new), None)
    reply = {"fit": found.predicted_mean, "se": found.se_mean, "why": found.reason}
    link = record.estimate.link
    if which == "mean" or families.named(link.family).identity:
        return reply | {"limits": found.conf_int(obs, alpha)}
    linear = Estimates(np.asarray(_predict(record, which, new)), found._errors, found._df)
    return reply | {"fit": linear.values, "se": linear.errors, "limits": linear.limits(alpha)}


def _link(record: Record, **arguments: Any) -> Message:
    return {"table": figures.link(record, **arguments), "why": record.link_reason}


def _covariance(record: Record, cov_type: str) -> Floats:
    """The coefficients' covariance, had the fit been asked for another heteroskedasticity type."""
    covariance = read_covariance(record.rows(), cov_type, None)
    return IndexResults(with_covariance(record, covariance)).cov_params().to_numpy()


def _tested(subject: Message) -> Reported:
    return IndexResults(restore(subject)) if "state" in subject else effects.HeldEstimates(subject)


def _wald_test(subject: Message, hypothesis: Any, rhs: Floats | None = None) -> Message:
    results = _tested(subject)
    test = results.wald_test(hypothesis if rhs is None else (hypothesis, rhs))
    df = [test.df_num, test.df_denom] if results.use_t else [test.df_denom]
    return {"statistic": float(test.statistic), "p": float(test.pvalue), "df": np.array(df)}


def _ratio(subject: Message, numerator: str, denominator: str, alpha: float) -> Message:
    found = _tested(subject).ratio(numerator, denominator, alpha)
    names = ["estimate", "conf.low", "conf.high", "excluded.low", "excluded.high", "reason"]
    values = (*found[:3], *(found.excluded or (np.nan, np.nan)), found.reason)
    return dict(zip(names, values, strict=True))


def _term_tests(record: Record) -> pd.DataFrame:
    return IndexResults(record).wald_test_terms().table.reset_index(names="term")


def _compare(first: Message, second: Message, test: str) -> Message:
    return comparison.compare(restore(first), restore(second), test)._asdict()


def _remove_data(record: Record) -> Message:
    record = retention.without_rows(record)
    return {"state": replies.state(record, keep_rows=False), "kept": kept.replies(record)}


OPERATIONS: dict[str, Callable[..., Any]] = {
    **r_design.CHECKS,
    "options": _fit_options,
    "fit": _fit,
    "directions": _directions,
    "required_nobs": _required_nobs,
    "limits": _limits,
    "matrix": _on_fit(new_rows.matrix),
    "predict": _on_fit(_predict),
    "linearised": _on_fit(_linearised),
    "intervals": _on_fit(_intervals),
    "coefficients": _on_fit(replies.coefficients),
    "statistics": _on_fit(kept.statistics),
    "link_tests": _on_fit(kept.link_tests),
    "summary": _on_fit(replies.summary),
    "fixed_effects": _on_fit(replies.fixed_effects),
    "influence": _on_fit(replies.influence),
    "lack_of_fit": _on_fit(replies.lack_of_fit),
    "compare": _compare,
    "fit_directions": _on_fit(lambda record: replies.directions(record.directions())),
    "link": _on_fit(_link),
    "effects": _on_fit(effects.effects),
    "averages": _on_fit(effects.averages),
    "link_points": _on_fit(figures.link_points),
    "residuals": _on_fit(figures.residuals),
    "term_curves": _on_fit(figures.term_curves),
    "effect_variables": _on_fit(figures.effect_variables),
    "effect_curve": _on_fit(figures.effect_curve),
    "tuning": _on_fit(figures.tuning),
    "wald_test": _wald_test,
    "ratio": _ratio,
    "term_tests": _on_fit(_term_tests),
    "covariance": _on_fit(_covariance),
    "sandwich": _on_fit(joint.sandwich_parts),
    "joint": _on_fit(replies.joint_parameters),
    "remove_data": _on_fit(_remove_data),
}
