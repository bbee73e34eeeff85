"""Constraints, summaries, plots and saved state."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingRegressor

from simstat import SIM, monotonicity_directions
from simstat.directions import variables

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.uniform(1, 3, (600, 4)), columns=list("abcd"))
DATA["g"] = pd.Categorical(RNG.choice(list("uvw"), 600))
DATA["y"] = DATA.eval("a - 4 / b - c + (d - 2) ** 2") + (DATA["g"] == "v") + RNG.normal(0, 0.3, 600)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("log(a) + I(1 / b) + c + g", {"a": 1, "b": 1, "c": -1, "g": 0}),
        ("a + I(a**2) + c", {"a": 1, "c": -1}),
        ("a * b + c", {"a": 1, "b": 1, "c": -1}),
        ("I(a / c) + I((d - 2)**2)", {"a": 0, "c": 0, "d": 0}),
        ("bs(a, df=4) + C(c > 2)", {"a": 1, "c": -1}),
    ],
)
def test_constraints_are_in_the_datas_own_columns(terms, expected):
    assert monotonicity_directions(f"y ~ {terms}", DATA).monotone_constraints() == expected


def test_a_transformed_term_has_its_own_verdict():
    def inverse(x):
        return 1 / x

    result = monotonicity_directions(formula="y ~ inverse(b) + g", data=DATA)
    assert result.verdict.tolist() == [-1, 0, 0]
    assert "baseline" in result.reason.iloc[1]


@pytest.mark.parametrize(
    "X",
    [
        DATA.drop(columns="y"),
        DATA[list("abcd")].assign(const=1.0).to_numpy(),
        pd.DataFrame(DATA[list("abcd")].to_numpy()),
    ],
    ids=["frame", "array", "unnamed frame"],
)
def test_constraints_go_straight_into_scikit_learn(X):
    constraints = monotonicity_directions(DATA["y"], X).monotone_constraints()
    signs = list(constraints.values()) if isinstance(constraints, dict) else constraints
    assert signs == [1, 1, -1, 0, 0][: X.shape[1]]
    model = HistGradientBoostingRegressor(monotonic_cst=constraints, max_iter=20).fit(X, DATA["y"])
    raised = X.copy()
    getattr(raised, "iloc", raised)[:, 2] += 0.1
    change = model.predict(raised) - model.predict(X)
    assert change.min() < 0 >= change.max()


def test_the_check_runs_once_and_only_when_read(monkeypatch):
    calls, run = [], variables.run_check
    monkeypatch.setattr(variables, "run_check", lambda *args: calls.append(1) or run(*args))
    result = monotonicity_directions("y ~ a + b", DATA)
    assert result.pvalues.max() < 1 - result.sign_stability + 1e-9
    assert not calls
    assert result.verdict.tolist() == list(result.monotone_constraints().values())
    assert len(calls) == 1


def test_an_index_fit_has_the_same_directions():
    options = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(600) % 40}}
    weights = np.arange(600) % 3
    fit = SIM.from_formula("y ~ a + b + g", DATA, weights=weights).fit(**options)
    alone = monotonicity_directions("y ~ a + b + g", DATA, weights=weights, **options)
    pd.testing.assert_frame_equal(fit.directions.summary_frame(), alone.summary_frame())


def test_a_pickle_holds_no_rows():
    result = monotonicity_directions("y ~ a + I(1 / b) + d + g", DATA)
    pickled = pickle.dumps(result)
    assert len(pickled) < DATA["a"].nbytes
    copy = pickle.loads(pickled)
    assert str(copy.summary()) == str(result.summary())
    assert copy.monotone_constraints() == result.monotone_constraints()
    assert copy.required_nobs(0.1) == result.required_nobs(0.1)


def test_names_stay_text_and_the_plot_shows_the_verdicts():
    names = ["a_b%<i>", "größe", r"$\x$"]
    result = monotonicity_directions(DATA["y"], DATA[["a", "c", "d"]].set_axis(names, axis=1))
    summary = result.summary()
    assert max(map(len, str(summary).splitlines())) <= 80
    assert "a_b%&lt;i&gt;" in summary.as_html()
    assert r"a\_b\%" in summary.as_latex()
    ax = Figure().subplots()
    result.plot(ax).figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()] == names
    assert [text.get_text() for text in ax.texts] == ["increasing", "decreasing", "none"]
    drawn = ax.containers[0].lines[0].get_xdata().astype(float)
    np.testing.assert_allclose(drawn, result.params * DATA[["a", "c", "d"]].std(ddof=0).to_numpy())
