import numpy as np
import pytest

from simstat import SIM

FORMULAS = {
    "boston": "medv ~ .",
    "concrete": "compressive_strength ~ .",
    "bodyfat": "density ~ .",
    "auto_mpg": "mpg ~ . - origin + C(origin)",
    "cpu_small": "usr ~ .",
    "yacht": "residuary_resistance ~ .",
    "mroz": "inlf ~ nwifeinc + educ + exper + expersq + age + kidslt6 + kidsge6",
    "ames": "SalePrice ~ . - Order - PID",
}


@pytest.mark.parametrize("method", ["margin", "sls"])
@pytest.mark.parametrize("name", FORMULAS)
def test_every_file_fits_about_as_well_as_ols_or_better(read_data, name, method):
    data = read_data(name)
    if method == "margin":
        data = data.sample(min(len(data), 400), random_state=0)
    model = SIM.from_formula(FORMULAS[name], data)
    fit = model.fit(method, progress=False)
    X = np.column_stack([np.ones(fit.nobs), model.exog])
    ols = 1 - np.var(model.endog - X @ np.linalg.lstsq(X, model.endog)[0]) / model.endog.var()
    assert fit.converged
    assert fit.rsquared > ols - (0.1 if method == "margin" else 0.002)
    assert [table.title.split()[0] for table in fit.summary().tables[1:]] == [
        "Index",
        "Monotonicity",
        "Link",
        "Average",
    ]


def test_raw_ames_needs_no_cleaning(read_data):
    ames = read_data("ames")
    fit = SIM.from_formula(FORMULAS["ames"], ames).fit("sls")
    assert fit.nobs == len(ames.dropna())
    assert {"Gr Liv Area", "Total Bsmt SF"} <= set(fit.aliased)
    assert fit.pvalues["1st Flr SF"] < 0.01
    np.testing.assert_array_equal(fit.predict(ames).isna(), ames.isna().any(axis=1))


def test_the_headline_example(read_data):
    model = SIM.from_formula("medv ~ rm + lstat + crim", read_data("boston"))
    fit = model.fit(method="margin")
    assert np.sign(fit.params).tolist() == fit.directions.signs.tolist() == [1, -1, -1]


def test_the_sandwich_matches_refitting_where_the_model_is_wrong(read_data):
    data, rng = read_data("concrete"), np.random.default_rng(0)
    y, X = data.pop("compressive_strength").to_numpy(), data.to_numpy()
    fit = SIM(y, X).fit()
    refits = [SIM(y[rows], X[rows]).fit().params for rows in rng.integers(1030, size=(150, 1030))]
    assert fit.tests["specification"].pvalue < 0.001
    np.testing.assert_allclose(np.std(refits, axis=0), fit.bse, rtol=0.35)


@pytest.mark.parametrize("children", ["C(kidsge6) + kidslt6", "kidsge6 + C(kidslt6)"])
def test_tiny_separated_levels_leave_the_other_errors_alone(read_data, children):
    fits = [
        SIM.from_formula(f"inlf ~ educ + exper + age + {terms}", read_data("mroz")).fit()
        for terms in (children, "kidsge6 + kidslt6")
    ]
    assert fits[0].bse.isna().any()
    np.testing.assert_allclose(fits[0].tvalues[:3], fits[1].tvalues[:3], rtol=0.2)
    np.testing.assert_allclose(*(fit.get_margeff().margeff_se[:3] for fit in fits), rtol=0.1)
