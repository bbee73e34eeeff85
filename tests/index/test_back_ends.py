"""The fit and its errors read rows only by passes and one sample, so any back end will do."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from simstat import SIM, families
from simstat.index.fit import fit_index
from simstat.index.options import FitOptions
from simstat.inference.assess import assess, link_tests
from simstat.inference.fitted import Fitted
from simstat.links.data import Data
from simstat.sums import rows
from simstat.sums.sandwich import Covariance


@dataclass
class Partitions:
    """Rows that are never all in one place: only a fifth of them can be looked at together."""

    held = False
    parts: list
    drawn: rows.Chunk

    def total(self, summarize):
        return rows.added(map(summarize, self.parts))

    def map(self, change):
        return Partitions([change(part) for part in self.parts], change(self.drawn))

    def sample(self):
        return self.drawn

    def together(self, *calls):
        return [call() for call in calls]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("clustered", [False, True])
def test_partitions_sorted_by_the_response_give_the_same_fit(simulate, binary, clustered):
    X, y, _ = simulate(20_000, noise=0.5, skewed=True)
    X, y = X[np.argsort(y)], np.sort(y)
    plan = Covariance("cluster", (np.arange(20_000) % 47,)) if clustered else Covariance()
    y = 1.0 * (y > 0) if binary else y
    whole = Data.read(rows.Chunk(y, X), families.for_response(y, "squared"), plan)
    parts = [whole.rows.take(part) for part in np.array_split(np.arange(20_000), 7)]
    split = replace(whole, rows=Partitions(parts, whole.rows.take(np.arange(0, 20_000, 5))))
    found = []
    for data in (whole, split):
        fitted = Fitted(fit_index(data, FitOptions())[0], data, None)
        errors = np.sqrt(assess(fitted).cov.diagonal()[fitted.estimate.layout.index])
        found.append((fitted.estimate.coef, errors, link_tests(fitted)[0].statistic))
    (coef, errors, statistic), (other_coef, other_errors, other_statistic) = found
    assert np.abs((other_coef - coef) / errors).max() < 0.1
    np.testing.assert_allclose(other_errors, errors, rtol=0.02)
    assert other_statistic == pytest.approx(statistic, rel=0.1)


@pytest.mark.parametrize(
    "options",
    [
        {"variance_weighting": True},
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}, "loss": "huber"},
        {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(3000) // 170}},
    ],
    ids=["weighted", "HAC", "cluster"],
)
def test_threads_change_nothing(simulate, monkeypatch, options):
    X, y, _ = simulate(3000)
    plain = SIM(y, X).fit(**options)
    monkeypatch.setattr(rows, "_TASK_ROWS", 400)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    one, three = (SIM(y, X).fit(n_jobs=n_jobs, **options).cov_params() for n_jobs in (1, 3))
    np.testing.assert_array_equal(one, three)
    np.testing.assert_allclose(one, plain.cov_params(), rtol=1e-7)
