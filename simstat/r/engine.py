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
from simstat.estimation import retention
from simstat.estimation.directions import fit_directions
from simstat.estimation.record import Record
from simstat.estimation.run import with_covariance
from simstat.io import storage
from simstat.model import SIM
from simstat.r import joint, replies
from simstat.results.index import IndexResults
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
    covariance = read_covariance(design, options.get("cov_type", "HC3"), options.get("cov_kwds"))
    return replies.directions(fit_directions(design, covariance, options["alpha"]))


def _required_nobs(kappa: Floats, eta: float, bound: str) -> float:
    from simstat.directions import planning

    check_probability("eta", eta)
    return planning.required_nobs(kappa, len(kappa), eta, bound=bound) if len(kappa) else np.nan


def _limits(estimate: Floats, se: Floats, alpha: float, df: Floats | None = None) -> Message:
    """Limits for the slopes of a directions table, which R holds without a saved state."""
    low, high = Estimates(estimate, se, df).limits(alpha).T
    return {"conf.low": low, "conf.high": high}


def _on_fit(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda fit, **arguments: operation(restore(fit), **arguments)


def _exog(record: Record, new: Message) -> Any:
    """New rows: R's model matrix, or the variables of a fit that was made in Python."""
    if "x" in new:
        return new["x"][:, 1:]
    frame = wire.read_frame(new["frame"])
    encoder: Any = record.schema.encoder
    for atom in encoder.atoms:
        name = atom.variables[0] if len(atom.variables) == 1 else None
        if atom.expr in encoder.levels and name and frame[name].dtype == "category":
            # R's levels are all text, whatever they were in pandas.
            original = {wire.level_text(level): level for level in encoder.levels[atom.expr]}
            frame[name] = frame[name].cat.rename_categories(original)
    return frame


def _matrix(record: Record, new: Message | None = None) -> Floats:
    if new is None:
        X = record.rows().X
    else:
        X = record.schema.encoder.encode(_exog(record, new))[0]
        columns.check_magnitude(X, record.schema.names)
    return X if isinstance(X, np.ndarray) else X.toarray()


def _predict(record: Record, new: Message, which: str, values: Floats | None = None) -> Floats:
    if values is not None:
        return joint.predict(record, _matrix(record, new), values, which)
    return IndexResults(record).predict(_exog(record, new), which)


def _intervals(record: Record, obs: bool, alpha: float, new: Message | None = None) -> Message:
    if obs and record.schema.levels is not None:
        raise ValueError("a two-valued response has no prediction interval; use 'confidence'")
    found = IndexResults(record).get_prediction(None if new is None else _exog(record, new))
    limits = found.conf_int(obs, alpha)
    return {"fit": found.predicted_mean, "se": found.se_mean, "limits": limits, "why": found.reason}


def _link(record: Record, alpha: float, index: Floats | None = None) -> Message:
    return {"table": replies.link(record, alpha, index), "why": record.link_reason}


def _summary(record: Record, alpha: float) -> Message:
    return replies.summary(record, alpha) | {"why": record.link_reason}


def _covariance(record: Record, cov_type: str) -> Floats:
    """The coefficients' covariance, had the fit been asked for another heteroskedasticity type."""
    covariance = read_covariance(record.rows(), cov_type, None)
    return IndexResults(with_covariance(record, covariance)).cov_params().to_numpy()


def _wald_test(record: Record, hypothesis: Any, rhs: Floats | None = None) -> Message:
    results = IndexResults(record)
    test = results.wald_test(hypothesis if rhs is None else (hypothesis, rhs))
    df = [test.df_num, test.df_denom] if results.use_t else [test.df_denom]
    return {"statistic": float(test.statistic), "p": float(test.pvalue), "df": np.array(df)}


def _term_tests(record: Record) -> pd.DataFrame:
    return IndexResults(record).wald_test_terms().table.reset_index(names="term")


def _remove_data(record: Record) -> bytes:
    return replies.state(retention.without_rows(record), keep_rows=False)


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
    "rsquared": _on_fit(Record.rsquared),
    "summary": _on_fit(_summary),
    "fit_directions": _on_fit(lambda record: replies.directions(record.directions())),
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
