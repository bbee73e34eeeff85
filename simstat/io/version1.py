"""Format version 1, which release 0.1 wrote, as the sections of version 2.

It saved that release's classes field by field. What it lacks gets the value under which the fit
gives the numbers that it gave then. Nothing here refers to our classes, so it need never change.
"""

from collections.abc import Mapping
from math import inf
from typing import Any

import numpy as np

from simstat.io import codec

Old = dict[str, Any]


def migrate(header: Old, arrays: Mapping[str, np.ndarray]) -> Old:
    record, design, rows, derived = (
        codec.decode(_retagged(header[name]), arrays)
        for name in ("record", "design", "rows", "derived")
    )
    schema, estimate = record["schema"], record["estimate"]
    return {
        "family": "gaussian" if schema["levels"] is None else "binomial",
        "response": _renamed(schema, name="response"),
        "predictors": schema | {"encoder": _encoder(schema["encoder"])},
        "blocks": _blocks(estimate, record["normalize"]),
        "offsets": [],
        "estimation": _renamed(estimate, variance_weights="weighting")
        | {
            "margin": _renamed(estimate["margin"], cost="C"),
            "variance_model": None,
            "other_optima": [],
        },
        "inference": _renamed(
            record["inference"],
            signal_test="signal",
            covariance="cov",
            unsupported_columns="unsupported",
        )
        | {"index_reason": "", "average_slope": None, "cluster_support": None},
        "sample": _renamed(record, missing="n_missing", zero_weight="n_zero_weight")
        | {"counted": None},
        "data": design and _data(design),
        "rows": rows and _rows(rows),
        "derived": _derived(derived),
    }


def _retagged(value: Any) -> Any:
    """Classes and types alike were objects with one key: a class held fields, and a type parts."""
    if isinstance(value, list):
        return list(map(_retagged, value))
    if not isinstance(value, dict):
        return value
    [(tag, parts)] = value.items()
    if isinstance(parts, dict):
        return {field: _retagged(part) for field, part in parts.items()}
    return {codec.TAG + tag: _retagged(parts)}


def _renamed(old: Old | None, /, **fields: str) -> Any:
    """The same fields, some under new keys. A reader ignores keys that it does not know."""
    return old and old | {key: old[field] for key, field in fields.items()}


def _entries(values: Old, key: str) -> list[Old]:
    return [{"name": name, key: value} for name, value in values.items()]


def _encoder(old: Old) -> Old:
    if "terms" not in old:
        return old | {"kind": "columns"}
    # None stood for each name whose value could not be saved.
    constants = {name: value for name, value in old["context"].items() if value is not None}
    return old | {
        "kind": "formula",
        "products": [[_renamed(atom, source="expr") for atom in term] for term in old["terms"]],
        "constants": _entries(constants, "value"),
        "levels": _entries(old["levels"], "levels"),
        "transforms": _entries(old["transform_state"], "state"),
        "types": None,
        "borrowed": _entries(dict.fromkeys(old["context"], ""), "module"),
        "unproven": [],
        "width": None,
    }


def _spline(old: Old) -> Old:
    basis = _renamed(old["basis"], pieces="table", increasing="monotone")
    return _renamed(old, coefficients="coef") | {"basis": basis}


def _blocks(estimate: Old, normalize: str) -> list[Old]:
    old, d = estimate["link"], len(estimate["coef"])
    end = d + len(estimate["curve"]["coef"])
    function = _renamed(
        old,
        index_origin="origin",
        index_unit="unit",
        response_origin="offset",
        response_unit="spread",
        clip="bounds",
    )
    function |= {"family": "binomial" if old["logistic"] else "gaussian", "support": [-inf, inf]}
    function |= {"onset": 0.0}
    link = {"spline": _spline(estimate["curve"]), "function": function, "chose_smoothing": True}
    blocks = {
        "index": _renamed(estimate, coefficients="coef") | {"span": [0, d], "normalize": normalize},
        "link": link | {"span": [d, end], "shape": "increasing"},
        "index_mean": {"span": [end, end + 1]},
        "index_sd": {"span": [end + 1, end + 2]},
    }
    return [block | {"name": kind, "kind": kind} for kind, block in blocks.items()]


def _data(old: Old) -> Old:
    return {"labelled": False} | _renamed(
        old, response="y", predictors="X", labels="input_labels", kept="rows", missing="n_missing"
    )


def _rows(old: Old) -> Old:
    dependence = _renamed(old["covariance"], cov_type="kind") | {"counts_clusters": False}
    return old | {"dependence": dependence}


def _derived(old: Old) -> Old:
    new = dict(old)
    if "index_quantiles" in old:
        new["index_quantiles"] = _entries(old["index_quantiles"], "index")
    if "tests" in old:
        new["link_tests"] = dict(zip(("straight", "specification"), old["tests"], strict=True))
    if "dominant_rows" in old:
        rows = old["dominant_rows"]
        new["dominant_rows"] = [{"label": label, "column": column} for label, column in rows]
    if "noise" in old:
        new["noise"] = old["noise"] | {"log_scale": _spline(old["noise"]["log_scale"])}
    if "directions" in old:
        new["directions"] = _directions(old["directions"])
    return new


def _directions(old: Old) -> Old:
    layout = old["layout"]
    linear = _renamed(
        old["linear"],
        columns="kept",
        slopes="coef",
        covariance="cov",
        unit_covariance="unit_cov",
        dominant_position="dominant",
    )
    return _renamed(old, description="cov_label") | {
        "columns": layout | {"joint": _entries(layout["joint"], "columns")},
        "linear": linear | {"df": None},
        "check": _renamed(old["check"], slopes="slope", errors="bse"),
        "dominant_row": layout["dominant"],
    }
