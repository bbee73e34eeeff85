"""One verdict for each variable, however many columns it enters."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from simstat import monotonicity_directions
from simstat.design import build
from simstat.estimation.directions import fit_directions
from simstat.sums.sandwich import Covariance

RNG = np.random.default_rng(0)
N = 1500
DATA = pd.DataFrame(RNG.normal(size=(N, 4)), columns=["x", "z", "u", "noise"])
DATA["g"], DATA["d"] = RNG.choice(list("pqr"), N), RNG.integers(2, size=N)
DATA["y"] = DATA.eval("exp(x / 2) - z + u**2 + noise")


@pytest.mark.parametrize(
    "terms",
    [
        "x + I(x**2) + z + u",
        "poly(x, 2) + z + poly(u, 3)",
        "bs(x, df=5) + z + u + I(u**2)",
        "x * z + u",
        "(x + z + u)**2",
        "poly(x, 2) * z + s(u)",
    ],
)
def test_a_variable_has_one_row(terms):
    found = monotonicity_directions(f"y ~ {terms}", DATA)
    assert found.verdict.to_dict() == found.monotone_constraints() == {"x": 1, "z": -1, "u": 0}
    assert found.reason["u"].startswith("not monotone")
    plain = monotonicity_directions("y ~ x + z + u", DATA)
    pd.testing.assert_frame_equal(found.cov_params(), plain.cov_params())


@pytest.mark.parametrize(
    ("partner", "slope"),
    [
        ("z", "0.5 + z"),
        ("d", "1.5 - 2 * d"),
        ("g", "1 - 1.5 * (g == 'p')"),
        ("rare", "1 - 2 * rare"),
    ],
)
def test_a_slope_that_changes_sign_with_its_partner_has_no_direction(partner, slope):
    data = DATA.assign(rare=DATA["u"].clip(lower=1.2).gt(1.2) * (1 + DATA["z"].abs()))
    data["y"] = data.eval(f"x * ({slope}) + noise")
    found = monotonicity_directions(f"y ~ x * {partner}", data)
    assert found.summary_frame().loc["x", "check_pvalue"] < 1e-6
    assert found.reason["x"].startswith("not monotone")
    data["y"] = data.eval(f"x * abs({slope}) + noise")
    assert monotonicity_directions(f"y ~ x * {partner}", data).verdict["x"] == 1


def test_a_factor_in_an_interaction_keeps_its_levels():
    found = monotonicity_directions("y ~ x * g + z", DATA)
    assert found.verdict.to_dict() == {"x": 1, "g[T.q]": 0, "g[T.r]": 0, "z": -1}
    assert found.joint_tests().index.tolist() == ["g"]


def test_the_formulas_own_columns_still_adjust_the_other_predictors():
    season = np.sin(np.arange(N))
    data = DATA.assign(t=np.arange(N), x=season + DATA["x"] / 2)
    data["y"] = data.eval("noise - x / 2") + 3 * season
    assert monotonicity_directions("y ~ x + t", data).verdict["x"] == 1
    found = monotonicity_directions("y ~ x + np.sin(t) + np.cos(t)", data)
    assert found.verdict.to_dict() == {"x": -1, "t": 0}


def test_a_variable_with_gaps_keeps_its_columns():
    data = DATA.assign(x=DATA["x"].where(DATA["u"] < 1))
    found = monotonicity_directions("y ~ I(x.fillna(0)) + I(x.isna()) + z", data)
    assert found.reason.tolist() == ["x enters more than one term"] * 2 + [""]


def test_a_curve_in_an_interaction_takes_its_variables_sign():
    design = build.from_formula("y ~ s(z) + z:d + d + s(x)", DATA)
    fit = fit_directions(design, Covariance())
    signs = {name: fit.sign_of(j) for j, name in enumerate(design.schema.names)}
    assert signs == {"s(z)": -1, "d": 0, "s(x)": 1, "z:d": 0}


def test_a_partner_that_is_one_cluster():
    data = DATA.assign(firm=np.arange(N) % 30, first=np.arange(N) % 30 == 0)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    assert monotonicity_directions("y ~ z * first", data, **options).verdict["z"] == -1


def test_partitions_give_the_same():
    data = DATA.assign(y=DATA.eval("y + 2 * z * d")).sort_values("d", ignore_index=True)
    formula = "y ~ x + I(x**2) + z * d + u * g"
    found = monotonicity_directions(formula, dd.from_pandas(data, npartitions=3))
    assert found.reason["z"].startswith("not monotone")
    expected = monotonicity_directions(formula, data)
    pd.testing.assert_frame_equal(found.summary_frame(), expected.summary_frame())
