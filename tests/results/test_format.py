"""The schema of a saved file: what it holds, what it refuses, and its version 2 samples."""

import dataclasses
import io
import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from simstat import SIMRegressor, SIMResults

FIXTURES = Path(__file__).parent / "fixtures"
SCRIPT = runpy.run_path(Path(__file__).parents[2] / "scripts" / "make_fixtures.py")
figures = SCRIPT["figures"]
SAMPLES = sorted(path.stem for path in (FIXTURES / "version1").glob("*.sim"))


def written(fit):
    fit.save(stream := io.BytesIO())
    return io.BytesIO(stream.getvalue())


def opened(file):
    with np.load(file) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def loaded(header, arrays):
    stream = io.BytesIO()
    np.savez(stream, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return SIMResults.load(io.BytesIO(stream.getvalue()))


def sample(name, version=2):
    return FIXTURES / f"version{version}" / f"{name}.sim"


def assert_same(found, expected, where="record"):
    """Every field at every depth, so a field that the format leaves out is noticed."""
    if dataclasses.is_dataclass(expected):
        assert type(found) is type(expected), where
        for field in dataclasses.fields(expected):
            # The caller's whole table is never saved, nor the number of threads.
            if field.name != "data" and not f"{where}.{field.name}".endswith("row_state.n_jobs"):
                values = (getattr(each, field.name) for each in (found, expected))
                assert_same(*values, f"{where}.{field.name}")
    elif isinstance(expected, dict | list | tuple):
        assert type(found) is type(expected) and len(found) == len(expected), where
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(found[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=where)


def test_every_field_comes_back():
    for name, fit, with_data in SCRIPT["sample_fits"]():
        if not with_data:
            fit.remove_data()
        assert_same(SIMResults.load(written(fit)).record, fit.record, name)


def test_counted_weights_and_other_optima_come_back():
    data = SCRIPT["sample_data"]()
    record = SIMRegressor().fit(data[["a", "b"]], data["y"], data["count"]).results_.record
    assert record.n_counted > record.nobs
    estimate = dataclasses.replace(record.estimate, rivals=((record.estimate.curve, 0.25),))
    fit = SIMResults(dataclasses.replace(record, estimate=estimate))
    assert_same(SIMResults.load(written(fit)).record, fit.record)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_version_2_sample_keeps_its_figures(name):
    expected = json.loads(sample(name).with_suffix(".json").read_text())
    found = figures(SIMResults.load(sample(name)), with_data=not name.endswith("_no_data"))
    # The samples have a few small numbers in scientific notation, in columns of four decimals.
    for shown in expected.pop("summary"):
        assert shown in found["summary"] or (
            "e" in shown and f"{float(shown):.4f}" in found["summary"]
        )
    for table, columns in expected.items():
        # The effects' errors come from numerical derivatives, which keep fewer digits.
        tolerance = 1e-6 if table.startswith("effects") else 1e-8
        for column, values in columns.items():
            if values and isinstance(values[0], float):
                values = pytest.approx(values, rel=tolerance, abs=1e-12, nan_ok=True)
            assert found[table][column] == values, f"{table}[{column}]"


@pytest.mark.parametrize("name", SAMPLES)
def test_a_version_2_sample_is_written_back_as_it_was(name):
    header, arrays = opened(sample(name))
    again, arrays_again = opened(written(SIMResults.load(sample(name))))
    del header["written_by"], again["written_by"]
    np.testing.assert_equal(again, header)
    np.testing.assert_equal(arrays_again, arrays)


@pytest.mark.parametrize("name", ["clustered", "two_way_no_data", "splines", "binary", "isotonic"])
def test_a_version_1_fit_keeps_its_rules_when_saved_again(name):
    old = SIMResults.load(sample(name, version=1))
    assert opened(written(old))[0]["version"] == 2
    new, with_data = SIMResults.load(written(old)), not name.endswith("_no_data")
    assert getattr(new.record.schema.encoder, "types", None) is None
    assert not (with_data and new.record.row_state.covariance.counts_clusters)
    np.testing.assert_equal(figures(new, with_data), figures(old, with_data))


def block(kind):
    return {"name": "s(age)", "kind": kind, "span": None}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda h: h.update(family="tweedie"), "family 'tweedie'"),
        (lambda h: h["blocks"].insert(1, block("curve")), "block of kind 'curve'"),
        (lambda h: h["blocks"].append(block("index")), "second block of kind 'index'"),
        (lambda h: h["offsets"].append({"kind": "exposure"}), "offset of kind 'exposure'"),
        (lambda h: h["blocks"][1].update(shape="convex"), "link of shape 'convex'"),
        (lambda h: h["blocks"][1]["function"].update(kind="kernel"), "link of kind 'kernel'"),
        (lambda h: h["predictors"]["encoder"].update(kind="other"), "encoder of kind 'other'"),
    ],
)
def test_an_unknown_part_of_a_model_is_refused(change, named):
    header, arrays = opened(sample("binary"))
    change(header)
    with pytest.raises(ValueError, match=f"{named}, from a newer simstat"):
        loaded(header, arrays)


def test_an_unknown_key_is_ignored_and_a_missing_block_is_damage():
    header, arrays = opened(sample("binary"))
    header["derived"]["deviance"] = header["estimation"]["start"] = 1.0
    assert_same(loaded(header, arrays).record, SIMResults.load(sample("binary")).record)
    del header["blocks"][2]
    with pytest.raises(ValueError, match="damaged"):
        loaded(header, arrays)


def test_blocks_are_found_by_kind_and_span():
    header, arrays = opened(sample("clustered"))
    header["blocks"].reverse()
    order = []
    for each in header["blocks"]:
        start = len(order)
        order += range(*each["span"])
        each["span"] = [start, len(order)]
    arrays["inference.covariance"] = arrays["inference.covariance"][np.ix_(order, order)]
    arrays["inference.average_slope.gradient"] = arrays["inference.average_slope.gradient"][order]
    assert_same(loaded(header, arrays).record, SIMResults.load(sample("clustered")).record)
