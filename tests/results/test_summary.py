"""What the summary shows, for many columns and for each kind of term."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from simstat import SIM
from simstat.results.tables import figures

PARTS = ["index", "directions", "effects"]


def words(fit, **options):
    return " ".join(str(fit.summary(**options)).split())


def labels(table):
    return [row[0] for row in table.cells]


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 2000
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=["x1", "x10", "z", "luck"])
    frame = frame.assign(g=rng.choice(list("abc"), n), town=np.arange(n) % 200)
    frame = frame.assign(treat=rng.integers(2, size=n), hours=rng.uniform(1, 2, n))
    frame["price"] = frame.z + 0.5 * frame.luck + rng.normal(size=n)
    frame["y"] = np.exp(frame.eval("0.4 * x1 - 0.2 * x10")) + frame.eval("0.3 * (treat + luck)")
    return frame.assign(visits=rng.poisson(frame.hours * np.exp(0.5 * frame.x1)))


@pytest.fixture(scope="module")
def fit(data):
    return SIM.from_formula("y ~ x1 + x10 + g", data).fit()


def test_it_has_the_average_effects_after_the_three_parts(fit):
    summary, effects = fit.summary(alpha=0.1), fit.get_margeff()
    assert summary.keys() == ["fit", "index", "directions", "link", "effects"]
    assert labels(summary["effects"]) == labels(summary["index"]) == list(effects.params.index)
    shown = np.array([row[1:] for row in summary["effects"].cells], dtype=float)
    np.testing.assert_allclose(shown, effects.summary_frame(0.1), atol=0.0051)
    assert "Discrete changes: g from a." in summary["effects"].notes


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"keep": "x1"}, ["x1"]),
        ({"keep": "^x"}, ["x1", "x10"]),
        ({"keep": ["g", "x10"]}, ["x10", "g[T.b]", "g[T.c]"]),
        ({"keep": "g", "drop": "g[T.b]"}, ["g[T.c]"]),
        ({"drop": ["g", "x1"]}, ["x10"]),
    ],
    ids=str,
)
def test_keep_and_drop_reach_every_part(fit, options, expected):
    summary = fit.summary(**options)
    assert [labels(summary[part]) for part in PARTS] == [expected] * 3


def test_sections_come_in_the_order_asked_for(fit):
    assert fit.summary(sections=["effects", "curves", "fit"]).keys() == ["effects", "fit"]
    assert fit.summary(sections="link").as_text() == fit.summary()["link"].as_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "age"}, "keep='age' matches none of"),
        ({"drop": "g["}, "neither a name nor a regular expression"),
        ({"sections": "coefs"}, "sections must be one of"),
        ({"sections": "curves"}, "nothing to show"),
        ({"sections": "fit", "alpha": 5}, "alpha"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(fit, options, message):
    with pytest.raises(ValueError, match=message):
        fit.summary(**options)


def test_a_factor_with_hundreds_of_levels_takes_a_line(data, fit):
    wide = SIM.from_formula("y ~ x1 + x10 + g + C(town)", data).fit()
    summary = wide.summary()
    assert len(str(summary).splitlines()) < len(str(fit.summary()).splitlines()) + 10
    pvalue = wide.wald_test_terms().table.loc["C(town)", "pvalue"]
    assert f"Joint test of C(town) (199 columns): p = {pvalue:.3f}." in summary["index"].notes
    asked = wide.summary(keep="town", sections=["index", "effects"])
    assert [len(table.cells) for table in asked.tables] == [199, 199]


def test_of_many_plain_columns_the_clearest_are_shown(data):
    dummies = pd.get_dummies(data.town % 100, prefix="town", drop_first=True, dtype=float)
    summary = SIM(data.y, dummies.join(data.x1)).fit().summary()
    assert all(len(summary[part].cells) == 20 and "x1" in labels(summary[part]) for part in PARTS)
    assert "The 20 most significant of 100 coefficients" in " ".join(summary["index"].notes)


def test_each_column_has_one_precision(data):
    summary = SIM.from_formula("I(1000 * y) ~ I(2000 * x1) + x10", data).fit().summary()
    for table in summary.tables[1:]:
        for column in list(zip(*table.cells, strict=True))[1:]:
            assert len({len(cell.partition(".")[2]) for cell in column if cell}) == 1, column
    assert figures([1234.5678, -0.5, np.nan]) == ["1234.57", "-0.50", ""]
    assert figures([1e-9, 20]) == ["1.000e-09", "2.000e+01"]
    assert figures([-1e-9, 2], errors=[0.1]) == ["0.0000", "2.0000"]


def test_effects_that_cannot_be_had_are_left_out_with_the_reason(data):
    X = sparse.random_array((200, 1200), density=0.02, rng=0)
    fit = SIM(data.y[:200], X.tocsr()).fit(C=1)
    assert "over 1000 variables" in words(fit, sections="effects")
    assert "need dense predictors" in words(fit, keep="x3", sections="effects")
    assert np.isnan([fit.aic, fit.bic]).all() and "AIC" not in words(fit)


def test_it_names_the_family_its_glm_and_the_offset(data):
    fit = SIM.from_formula("visits ~ x1 + x10", data, family="poisson", exposure="hours").fit()
    text = words(fit)
    assert fit.family == "poisson" and "Family: poisson" in text and "hours" in text
    assert "Test that the link is log (Poisson regression): p = " in text
    assert f"Log-likelihood: {fit.llf:.1f}" in text and f"df): {fit.aic:.1f}" in text


def test_it_shows_curves_and_terms_outside_the_link(data):
    fit = SIM.from_formula("y ~ s(x1) + x10 + outside(treat) + outside(s(z))", data).fit()
    summary = fit.summary()
    assert [labels(summary[key]) for key in ("index", "outside", "curves", "effects")] == [
        ["x10"],
        ["treat"],
        ["s(x1)", "s(z)"],
        ["x1", "x10", "treat", "z"],
    ]
    assert fit.curves["outside"].tolist() == [False, True]
    assert [row[3] for row in summary["curves"].cells] == [f"{df:.1f}" for df in fit.curves["df"]]
    assert labels(fit.summary(keep="s(x1)")["effects"]) == ["x1"]
    assert labels(fit.summary(drop="z")["curves"]) == ["s(x1)"]
    assert "see the curves" in words(SIM.from_formula("y ~ s(x1) + s(x10)", data).fit())


def test_it_counts_what_fixed_effects_cost(data):
    panel = data.assign(town=data.town.mask(data.index < 3, 500 + data.index), size=data.town % 7)
    panel.loc[panel.town == 9, "visits"] = 0
    fit = SIM.from_formula("visits ~ x1 + x10 + size | town", panel, family="poisson").fit()
    fit.remove_data()
    text = words(fit)
    assert fit.summary()["absorbed"].cells[0][:2] == ["town", "199"]
    assert "Rows dropped: 13" in text and "3 singletons, and 10 in groups" in text
    assert fit.aliased == ["size"] and "Predictors absorbed or aliased: size." in text
    assert sorted(fit.fixed_effects["town"].index) == [k for k in range(200) if k != 9]


def test_it_shows_the_first_stage(data, fit):
    staged = SIM.from_formula("y ~ x1 + [price ~ z]", data).fit()
    table = staged.summary()["first_stage"]
    assert table.cells == [["price", f"{staged.first_stage.loc['price', 'F']:.2f}", "1"]]
    assert staged.tests["exogeneity"].pvalue < 0.001
    assert any(note.startswith("Test of exogeneity: p < 0.001") for note in table.notes)
    assert fit.first_stage.empty and fit.curves.empty and not fit.fixed_effects
    assert "exogeneity" not in fit.tests


def test_the_specification_line_names_the_leading_departure(data):
    fit = SIM.from_formula("I(y + 0.2 * x10**2) ~ x1 + x10", data).fit()
    assert fit.lack_of_fit()["term"].iloc[0] == "s(x10)"
    [line] = [note for note in fit.summary()["link"].notes if note.startswith("Specification")]
    assert fit.tests["specification"].reason in line and "x10" in line


def test_the_summary_does_not_depend_on_the_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 3))
    record = SIM(np.tanh(X @ [1, -1, 0.5]) + rng.normal(size=len(X)), X).fit().record
    one, three = (
        replace(record, row_state=replace(record.row_state, n_jobs=n_jobs), derived={})
        for n_jobs in (1, 3)
    )
    assert three.fitted().design.rows.threads == 3
    assert (one.tests(), one.lack_of_fit()) == (three.tests(), three.lack_of_fit())
    np.testing.assert_array_equal(one.directions().check.bse, three.directions().check.bse)
