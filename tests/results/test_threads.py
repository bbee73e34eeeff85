"""The summary's passes use the fit's threads, and nothing that it reports depends on them."""

import numpy as np
import pandas as pd
import pytest

from simstat import SIM
from simstat.estimation.run import with_covariance
from simstat.sums import rows
from simstat.sums.sandwich import Covariance


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("two_valued", [False, True])
def test_the_summary_is_the_same_on_any_number_of_threads(monkeypatch, two_valued, clustered):
    monkeypatch.setattr(rows, "_TASK_ROWS", 400)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    y = np.tanh(X @ [1, -1, 0.5, 0.2]) + rng.normal(size=2000)
    model = SIM(1.0 * (y > 0) if two_valued else y, X)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(2000) % 90}}
    one, three = (model.fit(n_jobs=k, **(options if clustered else {})) for k in (1, 3))
    assert three.record.fitted().design.rows.threads == 3
    assert with_covariance(three.record, Covariance("HC1")).fitted().design.rows.threads == 3
    assert one.tests == three.tests
    pd.testing.assert_frame_equal(one.lack_of_fit(), three.lack_of_fit(), check_exact=True)
    np.testing.assert_equal(*(vars(fit.record.directions().check) for fit in (one, three)))
    assert str(one.summary()) == str(three.summary())
