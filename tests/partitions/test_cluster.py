"""Fits on workers that are separate processes."""

import threading

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from dask.distributed import Client

from simstat import SIM
from simstat.partitions.passes import Passes


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **local) as client:
        yield client


@pytest.fixture
def frame(data, tmp_path):
    dd.from_pandas(data.sort_values("y"), 4, sort=False).to_parquet(tmp_path)
    return dd.read_parquet(tmp_path)


def test_the_whole_job(client, frame, data):
    formula, options = "visits ~ a + b + s(c) + outside(g)", {"family": "poisson", "exposure": "w"}
    ours, theirs = (
        SIM.from_formula(formula, rows, **options).fit(
            cov_type="cluster", cov_kwds={"groups": "firm"}
        )
        for rows in (frame, data)
    )
    for found, expected in ((ours, theirs), (ours.get_margeff(), theirs.get_margeff())):
        assert (np.abs(found.params - expected.params) < 0.05 * expected.bse).all()
    assert ours.summary().keys() == theirs.summary().keys()
    assert ours.directions.verdict.equals(theirs.directions.verdict)
    pd.testing.assert_series_equal(ours.predict(frame).compute().sort_index(), ours.predict(data))
    assert len(ours.resid) == ours.nobs


def test_few_passes_and_a_lost_worker(client, frame, monkeypatch):
    model = SIM.from_formula("y ~ a + b + c", frame)
    fit, run = model.fit(), Passes.run
    assert fit.record.source.passes.count <= 12
    victim = psutil.Process(client.cluster.workers[0].pid)

    def with_a_loss(passes, parts, task):
        if passes.count == 3:
            # Stopped, the worker is still given its share of the pass, and dies holding it.
            victim.suspend()
            threading.Timer(0.5, victim.kill).start()
        return run(passes, parts, task)

    monkeypatch.setattr(Passes, "run", with_a_loss)
    again = model.fit()
    assert not victim.is_running()
    assert again.params.equals(fit.params) and again.cov_params().equals(fit.cov_params())
