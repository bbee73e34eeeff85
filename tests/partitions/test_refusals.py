"""What cannot be done by partition is refused by name, before a row is read."""

import dask.dataframe as dd
import numpy as np
import pytest

from simstat import SIM

pytestmark = pytest.mark.usefixtures("serial")


@pytest.fixture
def unreadable(data):
    def fail(part):
        raise AssertionError("a partition was read")

    return dd.from_pandas(data, 2).map_partitions(fail, meta=data[:0])


@pytest.mark.parametrize(
    ("formula", "model", "options", "message"),
    [
        ("y ~ a | firm", {}, {}, "fixed effects needs the data in memory"),
        ("y ~ a + [b ~ c]", {}, {}, "instruments needs the data in memory"),
        ("y ~ a + absent", {}, {}, "no column 'absent'"),
        ("y ~ a", {"offset": np.ones(3)}, {}, "offset must be a column's name"),
        ("y ~ a", {"weights": np.ones(3)}, {}, "weights must be a column's name"),
        ("y ~ a", {}, {"cov_type": "bootstrap"}, "bootstrap"),
        ("y ~ a", {}, {"cov_type": "cluster"}, "needs cov_kwds"),
        ("y ~ a", {}, {"cov_type": "cluster", "cov_kwds": {"groups": "absent"}}, "no column"),
        ("y ~ a", {}, {"method": "margin"}, "margin method"),
        ("y ~ a", {}, {"C": [1, 2]}, "search"),
        ("y ~ a", {}, {"validation": "k"}, "search"),
        ("y ~ a", {}, {"cv": 3}, "cv"),
        ("y ~ a", {}, {"link": "isotonic"}, "isotonic"),
        ("y ~ a", {}, {"variance_weighting": True}, "variance_weighting"),
    ],
)
def test_before_any_work(unreadable, formula, model, options, message):
    with pytest.raises(ValueError, match=message):
        SIM.from_formula(formula, unreadable, **model).fit(**options)


def test_what_needs_every_row_at_once(data):
    fit = SIM.from_formula("y ~ a + b", dd.from_pandas(data[:500], 2)).fit()
    for ask in (
        lambda: fit.model.exog,
        fit.get_influence,
        fit.get_prediction,
        lambda: fit.get_margeff(at="all"),
        lambda: fit.get_margeff(atexog={"a": np.ones(500)}),
    ):
        with pytest.raises(ValueError, match="needs the data in memory"):
            ask()


def test_a_bad_value_is_found_outside_the_sample(data):
    frame = dd.from_pandas(data.assign(cost=data.cost.mask(data.index == 7001, -1)), 2)
    with pytest.raises(ValueError, match="has -1 in row 7001"):
        SIM.from_formula("cost ~ a", frame, family="gamma").fit()


def test_rows_that_change_between_passes(data):
    rng = np.random.default_rng(0)
    frame = dd.from_pandas(data, 2).map_partitions(
        lambda part: part[rng.random(len(part)) < 0.9], meta=data[:0]
    )
    with pytest.raises(RuntimeError, match="persist"):
        SIM.from_formula("y ~ a + b", frame).fit()


def test_a_failure_in_a_shared_pass_reaches_the_caller(data):
    broken = []

    def read(part):
        if broken:
            raise OSError("the disk is gone")
        return part

    frame = dd.from_pandas(data, 2).map_partitions(read, meta=data[:0])
    fit = SIM.from_formula("y ~ a + b", frame).fit()
    broken.append(True)
    with pytest.raises(OSError, match="disk is gone"):
        fit.summary()
