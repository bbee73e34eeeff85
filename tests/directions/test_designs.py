"""Directions with curves, terms outside the link, offsets, absorbed effects and instruments."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from simstat import DirectionResults, monotonicity_directions
from simstat.design import build
from simstat.estimation.directions import fit_directions
from simstat.io.direction_keys import DIRECTIONS
from simstat.sums.sandwich import Covariance

RNG = np.random.default_rng(0)
N = 800
DATA = pd.DataFrame(RNG.normal(size=(N, 3)), columns=["a", "b", "z"])
DATA["treat"], DATA["firm"] = RNG.integers(2, size=N), np.arange(N) % 20
DATA["y"] = DATA.eval("exp(a / 2) - b + treat") + RNG.normal(size=N)
# The exposure rises with a faster than the rate falls.
DATA["time"] = np.exp(DATA["a"] + RNG.normal(0, 0.3, N))
DATA["count"] = RNG.poisson(DATA.eval("time * exp(1 - 0.4 * a + 0.3 * b)"))
DATA["size"] = RNG.normal(size=20)[DATA["firm"]]
DATA["x"] = DATA["size"] + RNG.normal(0, 0.5, N)
DATA["panel"] = DATA.eval("4 * size - x + b") + RNG.normal(size=N)


def fitted(formula, data=DATA, **options):
    return fit_directions(build.from_formula(formula, data, **options), Covariance())


def test_curves_and_outside_terms_are_their_variables():
    found = monotonicity_directions("y ~ s(a) + outside(treat) + outside(s(b))", DATA)
    plain = monotonicity_directions("y ~ a + treat + b", DATA)
    pd.testing.assert_frame_equal(found.summary_frame(), plain.summary_frame())
    assert found.monotone_constraints() == {"a": 1, "treat": 1, "b": -1}


def test_the_sign_of_each_column_of_the_design():
    fit = fitted("y ~ s(a) + s(I(-b)) + s(z) + offset(treat) | firm")
    assert [fit.sign_of(j) for j in range(5)] == [1, 1, 0, 0, 0]


def test_an_exposure_makes_them_about_the_rate():
    found = DirectionResults(fitted("count ~ a + b", family="poisson", exposure="time"))
    assert found.verdict.to_dict() == found.monotone_constraints() == {"a": -1, "b": 1}
    assert monotonicity_directions("count ~ a + b", DATA).verdict["a"] == 1
    oracle = smf.wls("I(count / time) ~ a + b", DATA, weights=DATA["time"]).fit(cov_type="HC3")
    assert_allclose(found.params, oracle.params[1:])
    assert_allclose(found.bse, oracle.bse[1:])
    assert "count / exposure" in str(found.summary())


def test_a_gaussian_offset_is_subtracted():
    found = monotonicity_directions("y ~ a + b + offset(3 * a)", DATA)
    plain = monotonicity_directions("I(y - 3 * a) ~ a + b", DATA)
    pd.testing.assert_frame_equal(found.summary_frame(), plain.summary_frame())


def test_they_are_within_absorbed_effects():
    found = monotonicity_directions("panel ~ x + b + size | firm", DATA, cov_type="HC1")
    assert found.verdict.tolist() == [-1, 1, 0]
    assert monotonicity_directions("panel ~ x + b", DATA).verdict["x"] == 1
    oracle = smf.ols("panel ~ x + b + C(firm)", DATA).fit(cov_type="HC1")
    assert_allclose(found.params, [*oracle.params[["x", "b"]], np.nan])
    assert_allclose(found.bse[:2], oracle.bse[["x", "b"]])
    assert found.reason["size"] == "collinear with the absorbed effects"
    assert "within the absorbed effects of firm" in str(found.summary())


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("y ~ b + [a ~ z]", "a is endogenous"),
        ("treat ~ a + b + offset(z)", "offset to the log-odds"),
        ("y ~ a + b | pair", "399 absorbed effects are too many"),
    ],
)
def test_designs_without_directions_say_why(formula, reason):
    fit = fitted(formula, DATA.assign(pair=np.arange(N) // 2))
    found = DirectionResults(DIRECTIONS.read(DIRECTIONS.write(fit)))
    assert found.params.isna().all() and not found.verdict.any() and fit.sign_of(0) == 0
    assert found.reason.str.contains(reason).all()
    assert reason in found.table().notes[0]


@pytest.mark.parametrize("terms", ["s(a) + outside(treat) + b", "a + offset(-b)"])
def test_partitions_give_the_same(terms):
    found = monotonicity_directions(f"y ~ {terms}", dd.from_pandas(DATA, npartitions=3))
    expected = monotonicity_directions(f"y ~ {terms}", DATA)
    pd.testing.assert_frame_equal(found.summary_frame(), expected.summary_frame())


def test_what_was_not_tested_is_not_printed_as_no_evidence():
    data = DATA.assign(g=np.array(list("uvw"))[np.arange(N) % 3], twice=2 * DATA["b"])
    cells = monotonicity_directions("y ~ a + z + g + b + twice", data).table().cells
    assert [row[-1] for row in cells] == ["increasing", "none", "n/a", "n/a", "n/a", "n/a"]


def test_the_table_stays_short_with_many_dummies():
    data = DATA.assign(level=np.arange(N) % 100)
    table = monotonicity_directions("y ~ a + b + C(level)", data).table()
    assert [row[0] for row in table.cells] == ["a", "b", "C(level) (99 columns)"]
    dummies = pd.get_dummies(data[["level", "a", "b"]], columns=["level"], drop_first=True)
    table = monotonicity_directions(data["y"], dummies).table()
    assert len(table.cells) == 20 and [row[0] for row in table.cells[:2]] == ["a", "b"]
    assert "Not shown: 81 more predictors" in table.notes[-1]


def test_the_table_takes_names_and_has_one_precision_a_column():
    found = monotonicity_directions("y ~ a + I(1000 * b) + z", DATA)
    for column in list(zip(*found.table().cells, strict=True))[1:-1]:
        assert len({len(cell.partition(".")[2]) for cell in column}) == 1
    table = found.table(["a"])
    assert [row[0] for row in table.cells] == ["a"]
    assert not any("No verdict" in note for note in table.notes)
    assert found.table([]).cells == [["no predictor selected", ""]]
    with pytest.raises(ValueError, match="names has 'c'"):
        found.table(["c"])
