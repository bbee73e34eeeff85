import io
import json
import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from simstat import SIM, SIMResults

FORMULA = "wage ~ np.log(educ) + bs(exper, df=4) + region + C(union)"


@pytest.fixture(scope="module")
def fit(wages):
    return SIM.from_formula(FORMULA, wages).fit(cov_type="cluster", cov_kwds={"groups": "firm"})


def reloaded(fit, remove_data=False, **options):
    stream = io.BytesIO()
    fit.save(stream, remove_data)
    return SIMResults.load(io.BytesIO(stream.getvalue()), **options)


def unpickled(fit):
    return pickle.loads(pickle.dumps(fit))


@pytest.mark.parametrize("copy", [reloaded, unpickled])
def test_a_copy_is_whole(fit, copy):
    other = copy(fit)
    assert str(other.summary()) == str(fit.summary())
    pd.testing.assert_series_equal(other.resid, fit.resid)
    pd.testing.assert_frame_equal(*(f.get_margeff().summary_frame() for f in (other, fit)))


@pytest.mark.parametrize("kind", ["spline", "smoothing_spline", "linear_spline", "isotonic"])
@pytest.mark.parametrize("method", ["sls", "margin"])
def test_it_predicts_and_summarises_without_its_data(wages, kind, method):
    fit = SIM.from_formula(FORMULA, wages[:200]).fit(method, link=kind)
    bare, new = unpickled(reloaded(fit, remove_data=True)), wages[:20]
    assert str(bare.summary()) == str(fit.summary())
    pd.testing.assert_frame_equal(*(f.get_prediction(new).summary_frame() for f in (bare, fit)))
    with pytest.raises(ValueError, match="training data"):
        bare.get_margeff()


def test_unused_columns_and_removed_rows_are_not_written(wages):
    fit = SIM.from_formula("wage ~ educ + region", wages.assign(note="confidential")).fit()
    stream = io.BytesIO()
    fit.save(stream)
    assert b"confidential" not in stream.getvalue() + pickle.dumps(fit)
    fit.save(stream := io.BytesIO(), remove_data=True)
    fit.remove_data()
    for written in (stream.getvalue(), pickle.dumps(fit)):
        assert wages.educ.to_numpy()[3].tobytes() not in written


@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2020", periods=60, tz="Europe/Oslo", name="day"),
        pd.period_range("2020-01", periods=60, freq="M"),
        pd.MultiIndex.from_product([["a", "b"], range(30)], names=["firm", "year"]),
        pd.Index([f"r{i}" for i in range(60)]),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_row_labels_and_interval_levels_survive(wages, labels):
    data = wages[:60].set_axis(labels).assign(band=lambda d: pd.cut(d.exper, 3))
    fit = SIM.from_formula("wage ~ educ + band", data).fit()
    pd.testing.assert_series_equal(reloaded(fit).resid, fit.resid, check_freq=False)
    pd.testing.assert_series_equal(reloaded(fit).predict(data), fit.predict(data))


def test_a_sparse_fit_survives():
    X = sparse.random_array((30, 80), density=0.2, rng=0, format="csr")
    fit = SIM(X.sum(axis=1), X).fit()
    np.testing.assert_array_equal(reloaded(fit).fittedvalues, fit.fittedvalues)


def root(values):
    return values**0.5


def test_the_users_functions_and_constants(wages):
    shift = 3  # noqa: F841
    fit = SIM.from_formula("wage ~ root(educ + shift) + I(exper / math.pi)", wages).fit()
    for other in (
        reloaded(fit),
        unpickled(fit),
        reloaded(fit, context={"root": root, "math": math}),
    ):
        np.testing.assert_allclose(other.predict(wages), fit.fittedvalues)
    with pytest.raises(ValueError, match="'root': pass it to load"):
        reloaded(fit, context={"math": math}).predict(wages)


def test_a_new_process_predicts_the_same(fit, wages, tmp_path):
    fit.save(tmp_path / "fit.sim", remove_data=True)
    row = {"educ": 11.0, "exper": 20.0, "region": "south", "union": True}
    code = f"import simstat, sys; print(simstat.SIMResults.load(sys.argv[1]).predict({row})[0])"
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "fit.sim"])
    assert float(output) == fit.predict(row)[0]


def test_a_failed_save_leaves_the_old_file(fit, tmp_path, monkeypatch):
    path = tmp_path / "fit.sim"
    path.write_bytes(b"old")

    def full_disk(stream, *_, **__):
        stream.write(b"half")
        raise OSError("no space left")

    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="no space"):
        fit.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_damaged_foreign_and_newer_files(fit, tmp_path):
    path = tmp_path / "fit.sim"
    fit.save(path)
    whole = path.read_bytes()
    with np.load(path) as archive:
        header = json.loads(archive["header"].tobytes()) | {"version": 3}
    for content in (b"", whole[:-30], whole[:2000], pickle.dumps(fit)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or damaged"):
            SIMResults.load(path)
    np.savez(tmp_path / "newer.npz", header=np.frombuffer(json.dumps(header).encode(), np.uint8))
    with pytest.raises(ValueError, match="version 3, from a newer simstat"):
        SIMResults.load(tmp_path / "newer.npz")
