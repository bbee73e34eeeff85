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

from simstat._checks import check_probability
from simstat._types import Floats
from simstat.bridge import design as r_design
from simstat.bridge import requests, wire
from simstat.bridge.wire import Message
from simstat.design import columns
from simstat.design.dependence import read_covariance
from simstat.inference import assess
from simstat.model import SIM
from simstat.r import joint, replies
from simstat.results import storage
from simstat.results.directions import DirectionResults
from simstat.results.index import SIMResults

# R has ``validation`` as an argument of its own, evaluated in the data.
_NOT_OPTIONS = ("self", "validation")


def serve(request: Message) -> Message:
    """Answer one request that has come through reticulate."""
    return requests.answer(OPERATIONS, request, dict)


class _State(io.BytesIO):
    def __str__(self) -> str:
        """How errors on loading name it."""
        return "the fit's state"


def restore(fit: Message) -> SIMResults:
    """The results that R holds, with their rows if R sent them."""
    # A fit made in Python may have functions in its formula, which its user's session defines.
    results = storage.load(_State(fit["state"]), vars(sys.modules["__main__"]))
    if "rows" in fit:
        results.model = SIM.from_design(r_design.read_design(fit["rows"]))
    return results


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
    return replies.fit(results, keep_rows=False)


def _directions(rows: Message, options: Message, groups: list[Message] | None = None) -> Message:
    design, options = r_design.read_design(rows), _with_groups(options, groups)
    check_probability("alpha", options["alpha"])
    covariance = read_covariance(design, options.get("cov_type", "HC3"), options.get("cov_kwds"))
    return replies.directions(DirectionResults.from_design(design, covariance, options["alpha"]))


def _required_nobs(kappa: Floats, eta: float, bound: str) -> float:
    from simstat.directions import planning

    check_probability("eta", eta)
    return planning.required_nobs(kappa, len(kappa), eta, bound=bound) if len(kappa) else np.nan


def _limits(estimate: Floats, se: Floats, alpha: float, df: Floats | None = None) -> Message:
    """Limits for the slopes of a directions table, which R holds without a saved state."""
    from scipy import stats

    half = se * stats.t.isf(alpha / 2, np.inf if df is None else df)
    return {"conf.low": estimate - half, "conf.high": estimate + half}


def _on_fit(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda fit, **arguments: operation(restore(fit), **arguments)


def _exog(results: SIMResults, new: Message) -> Any:
    """New rows: R's model matrix, or the variables of a fit that was made in Python."""
    if "x" in new:
        return new["x"][:, 1:]
    frame = wire.read_frame(new["frame"])
    encoder: Any = results.record.schema.encoder
    for factor in encoder.factors:
        name = factor.variables[0] if len(factor.variables) == 1 else None
        if factor.expr in encoder.levels and name and frame[name].dtype == "category":
            # R's levels are all text, whatever they were in pandas.
            original = {wire.level_text(level): level for level in encoder.levels[factor.expr]}
            frame[name] = frame[name].cat.rename_categories(original)
    return frame


def _matrix(results: SIMResults, new: Message | None = None) -> Floats:
    if new is None:
        X = results.model.exog
    else:
        X = results.record.schema.encoder.encode(_exog(results, new))[0]
        columns.check_magnitude(X, results.record.schema.names)
    return X if isinstance(X, np.ndarray) else X.toarray()


def _predict(results: SIMResults, new: Message, which: str, values: Floats | None = None) -> Floats:
    if values is not None:
        return joint.predict(results, _matrix(results, new), values, which)
    return results.predict(_exog(results, new), which)


def _intervals(results: SIMResults, obs: bool, alpha: float, new: Message | None = None) -> Message:
    if obs and results.record.schema.levels is not None:
        raise ValueError("a two-valued response has no prediction interval; use 'confidence'")
    found = results.get_prediction(None if new is None else _exog(results, new))
    limits = found.conf_int(obs, alpha)
    return {"fit": found.predicted_mean, "se": found.se_mean, "limits": limits, "why": found.reason}


def _link(results: SIMResults, alpha: float, index: Floats | None = None) -> Message:
    return {"table": replies.link(results, alpha, index), "why": results.link_reason}


def _summary(results: SIMResults, alpha: float) -> Message:
    return replies.summary(results, alpha) | {"why": results.link_reason}


def _covariance(results: SIMResults, cov_type: str) -> Floats:
    """The coefficients' covariance, had the fit been asked for another heteroskedasticity type."""
    covariance = read_covariance(results.model.rows(), cov_type, None)
    sample, record = results.sample()._replace(covariance=covariance), results.record
    other = replace(record, inference=assess.assess(sample, record.estimate))
    return SIMResults(results.model, other, None, {}).cov_params().to_numpy()


def _wald_test(results: SIMResults, hypothesis: Any, rhs: Floats | None = None) -> Message:
    test = results.wald_test(hypothesis if rhs is None else (hypothesis, rhs))
    df = [test.df_num, test.df_denom] if results.use_t else [test.df_denom]
    return {"statistic": float(test.statistic), "p": float(test.pvalue), "df": np.array(df)}


def _term_tests(results: SIMResults) -> pd.DataFrame:
    return results.wald_test_terms().table.reset_index(names="term")


def _remove_data(results: SIMResults) -> bytes:
    results.remove_data()
    return replies.state(results, keep_rows=False)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **r_design.CHECKS,
    "options": _fit_options,
    "fit": _fit,
    "directions": _directions,
    "required_nobs": _required_nobs,
    "limits": _limits,
    "matrix": _on_fit(_matrix),
    "predict": _on_fit(_predict),
    "intervals": _on_fit(_intervals),
    "coefficients": _on_fit(replies.coefficients),
    "rsquared": _on_fit(lambda results: results.rsquared),
    "summary": _on_fit(_summary),
    "fit_directions": _on_fit(lambda results: replies.directions(results.directions)),
    "link": _on_fit(_link),
    "effects": _on_fit(replies.effects),
    "tuning": _on_fit(replies.tuning),
    "bin_means": replies.bin_means,
    "wald_test": _on_fit(_wald_test),
    "term_tests": _on_fit(_term_tests),
    "covariance": _on_fit(_covariance),
    "sandwich": _on_fit(joint.sandwich_parts),
    "joint": _on_fit(replies.joint_parameters),
    "remove_data": _on_fit(_remove_data),
}
