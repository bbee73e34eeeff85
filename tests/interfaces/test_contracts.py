"""What other packages, and their users, expect of the results."""

import lightgbm
import numpy as np
import pandas as pd
import patsy
import pytest
import xgboost
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from simstat import SIM, monotonicity_directions
from simstat.results.restrictions import read_restrictions


@pytest.mark.parametrize(
    "text",
    [
        "a = b = 0",
        "a = b = c = 0.5",
        "a = 1e-1",
        "a + -b = 0",
        "-a = -2 * b",
        "2 * (a - b) / 4 = c + 1, c",
        "a, b = .5E+1",
    ],
)
def test_restrictions_are_read_as_patsy_reads_them(text):
    expected = patsy.DesignInfo(["a", "b", "c"]).linear_constraint(text)
    found = np.column_stack(read_restrictions(text, ("a", "b", "c")))
    assert sorted(found.tolist()) == sorted(
        np.hstack([expected.coefs, expected.constants]).tolist()
    )


@pytest.mark.parametrize(
    "spec", ["a * b = 0", "a > 0", "a >= 0", "a != 0", "a / 0", "a =", "z", [1]]
)
def test_what_is_no_linear_restriction(spec):
    with pytest.raises(ValueError, match="not a linear restriction"):
        read_restrictions(spec, ("a", "b"))


def test_restrictions_by_name():
    names = ("a", "I(a == 1)", "bs(x, df=4)[1]", "0")
    for spec in (
        "I(a == 1) = 0, 2 * `0` + bs(x, df=4)[1] = 0",
        {"I(a == 1)": 0, "2 * `0` + `bs(x, df=4)[1]`": 0},
        pd.DataFrame({"0": [0, 2], "bs(x, df=4)[1]": [0, 1], "I(a == 1)": [1, 0]}),
    ):
        matrix, values = read_restrictions(spec, names)
        assert matrix.tolist() == [[0, 1, 0, 0], [0, 0, 1, 2]] and values.tolist() == [0, 0]


def test_a_chain_is_tested_jointly(people):
    fit = SIM.from_formula("y ~ a + b + g", people).fit()
    chained = fit.wald_test("g[T.q] = g[T.r] = 0")
    assert chained.statistic == pytest.approx(fit.wald_test(np.eye(4)[2:]).statistic)


def test_extra_text_is_shown_in_every_format(people):
    summary = SIM.from_formula("y ~ a + b", people).fit().summary()
    summary.add_extra_txt(["Wave 3", "5% <trimmed>"])
    assert str(summary).endswith("Wave 3\n5% <trimmed>")
    assert "<p>5% &lt;trimmed&gt;</p>" in summary._repr_html_()
    assert r"5\% \textless{}trimmed" in summary.as_latex()
    assert summary.as_csv().endswith("Wave 3\n5% <trimmed>\n")


BOOSTERS = {
    "scikit-learn": lambda c: HistGradientBoostingRegressor(monotonic_cst=c, max_iter=20),
    "XGBoost": lambda c: xgboost.XGBRegressor(monotone_constraints=c, n_estimators=20, n_jobs=1),
    "LightGBM": lambda c: lightgbm.LGBMRegressor(
        monotone_constraints=c, n_estimators=20, n_jobs=1, verbose=-1
    ),
}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("library", BOOSTERS)
def test_boosting_libraries_obey_the_constraints(people, library, named):
    hold = pd.DataFrame.copy if named else pd.DataFrame.to_numpy
    X = people[["age", "b", "a"]].assign(a=-people.a)
    constraints = monotonicity_directions(people.y, hold(X)).monotone_constraints()
    assert constraints == ({"age": 0, "b": 1, "a": -1} if named else [0, 1, -1])
    if named:
        X = X[["a", "age", "b"]]
        constraints = constraints.for_columns(X.columns) if library == "LightGBM" else constraints
    grid = X.iloc[[0] * 200].assign(a=np.linspace(-3, 3, 200))
    with threadpool_limits(1):
        free, bound = (
            np.diff(clone(BOOSTERS[library](c)).fit(hold(X), people.y).predict(hold(grid)))
            for c in (None, constraints)
        )
    assert free.max() > 0 >= bound.max() and bound.min() < 0
