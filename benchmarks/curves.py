"""Curves inside the index on real data, beside mgcv's additive model and boosting.

Run as ``python -m benchmarks.curves [shuffles [samples]]``; it needs R, mgcv and rpy2.
"""

import sys
import warnings

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import simstat
from benchmarks import populations
from benchmarks.common import print_table, r_function

DEVELOPMENT = {
    name: populations.POPULATIONS[name]
    for name in ("assets", "churn", "computers", "gifts", "credit", "food", "grades", "outpatient")
} | {
    "wages": "AER CPS1988 wage ~ education + experience + ethnicity + smsa + region + parttime",
    "mortgages": "AER HMDA deny ~ pirat + hirat + lvrat + chist + phist + unemp + selfemp"
    " + insurance + afam + single",
    "houses": "AER HousePrices price ~ lotsize + bedrooms + bathrooms + stories + driveway"
    " + aircon + garage + prefer",
    "crime": "wooldridge crime1 narr86 ~ pcnv + avgsen + tottime + ptime86 + qemp86 + inc86 + black"
    " + hispan",
    "boston": "MASS Boston medv ~ crim + nox + rm + age + dis + tax + ptratio + lstat + chas",
    "cars": "ISLR Auto mpg ~ displacement + horsepower + weight + acceleration + year",
    "mothers": "wooldridge mroz inlf ~ nwifeinc + educ + exper + age + kidslt6 + kidsge6",
    "hitters": "ISLR Hitters Salary ~ AtBat + Hits + Walks + Years + CHits + PutOuts + Division",
    "colleges": "ISLR College Outstate ~ Private + Accept + Top10perc + PhD + Terminal + Expend"
    " + Books",
    "schools": "AER CASchools read ~ students + calworks + lunch + expenditure + income + english",
    "concrete": "modeldata concrete compressive_strength ~ cement + blast_furnace_slag + fly_ash"
    " + water + superplasticizer + age",
    "swiss": "AER SwissLabor participation ~ income + age + education + youngkids + oldkids"
    " + foreign",
    "homes": "modeldata Sacramento price ~ beds + baths + sqft + latitude + longitude",
    "prestige": "carData Prestige prestige ~ education + income + women",
}
#: These had no part in the design of the curves.
KEPT_ASIDE = {
    name: populations.POPULATIONS[name]
    for name in ("earnings", "children", "diamonds", "schooling", "spending", "maths")
} | {
    "pupils": "AER MASchools score4 ~ expreg + stratio + lunch + income + english + salary",
    "cards": "ISLR Credit Balance ~ Income + Limit + Age + Education + Student",
    "diabetes": "MASS Pima.te type ~ npreg + glu + bp + bmi + ped + age",
    "ozone": "datasets airquality Ozone ~ Wind + Temp + Day",
    "seats": "ISLR Carseats Sales ~ CompPrice + Income + Advertising + Price + Age + ShelveLoc",
    "sales": "wooldridge hprice3 price ~ age + area + land + rooms + baths + dist",
    "pay": "wooldridge wage2 wage ~ hours + IQ + educ + exper + tenure + married + urban",
    "salaries": "ISLR Wage wage ~ year + age + education + jobclass + health_ins",
    "births": "wooldridge bwght bwght ~ faminc + cigprice + motheduc + parity + male + white"
    " + cigs",
}
DATA_SETS = DEVELOPMENT | KEPT_ASIDE
# mgcv's default basis needs this many distinct values, so they are what makes a column continuous.
CONTINUOUS = 10
# Larger data sets are sampled down, which keeps mgcv's time within reason.
MAX_ROWS = 5000
GAM = """function(x, y, new, curved, binary) {
  colnames(x) <- colnames(new) <- paste0("x", seq_len(ncol(x)))
  terms <- ifelse(curved > 0, sprintf("s(%s)", colnames(x)), colnames(x))
  fit <- mgcv::gam(reformulate(terms, "y"), if (binary) binomial() else gaussian(),
                   data.frame(x, y = c(y)), method = "REML")
  c(predict(fit, data.frame(new), type = "response"))
}"""


def load(name):
    """The predictors with factors coded, and the response."""
    data, formula = populations.read(DATA_SETS[name])
    data = data.sample(min(len(data), MAX_ROWS), random_state=0)
    model = simstat.SIM.from_formula(formula, data)
    return model.exog, model.endog


def continuous(X):
    return [j for j, column in enumerate(X.T) if len(np.unique(column)) >= CONTINUOUS]


def fitted(X, y, shape=None):
    terms = {j: f's(x{j}, shape="{shape}")' for j in continuous(X)} if shape else {}
    formula = "y ~ " + " + ".join(terms.get(j, f"x{j}") for j in range(X.shape[1]))
    return simstat.SIM.from_formula(formula, columns(X) | {"y": y}).fit(progress=False)


def fit_index(X, y, shape=None):
    fit = fitted(X, y, shape)
    return lambda new: np.asarray(fit.predict(columns(new)))


def columns(X):
    return {f"x{j}": column for j, column in enumerate(X.T)}


def additive(X, y):
    curved = np.isin(np.arange(X.shape[1]), continuous(X)).astype(float)
    return lambda new: r_function(GAM)(X, y, new, curved, bool(len(np.unique(y)) == 2))


def boosting(X, y):
    if len(np.unique(y)) > 2:
        return HistGradientBoostingRegressor(early_stopping=True, random_state=0).fit(X, y).predict
    model = HistGradientBoostingClassifier(early_stopping=True, random_state=0).fit(X, y)
    return lambda new: model.predict_proba(new)[:, 1]


METHODS = {
    "curved index": lambda X, y: fit_index(X, y, "free"),
    "straight index": fit_index,
    "mgcv": additive,
    "boosting": boosting,
}


def five_fold_error(name, method, shuffles):
    """The root mean squared error over the response's deviation, averaged over shuffles."""
    (X, y), errors = load(name), []
    for seed in range(shuffles):
        predicted = np.empty(len(y))
        for train, test in KFold(5, shuffle=True, random_state=seed).split(X):
            predicted[test] = METHODS[method](X[train], y[train])(X[test])
        errors.append(np.sqrt(np.mean((y - predicted) ** 2)) / y.std())
    return np.mean(errors)


def accuracy(names, shuffles):
    ratios = []
    for name in names:
        errors = [five_fold_error(name, method, shuffles) for method in METHODS]
        ratios.append(errors[0] / min(errors[1:3]))
        yield name, len(load(name)[1]), *(f"{value:.3f}" for value in (*errors, ratios[-1]))
    yield "mean", *[""] * (len(METHODS) + 1), f"{np.mean(ratios):.3f}"


def few_rows(name, rows, samples=40):
    """Errors on the other rows, with free curves and with shapes from the verdicts."""
    (X, y), rng, errors = load(name), np.random.default_rng(0), []
    for _ in range(samples):
        train, test = np.split(rng.permutation(len(y)), [rows])
        means = [fit_index(X[train], y[train], s)(X[test]) for s in (None, "free", "verdict")]
        errors.append([np.sqrt(np.mean((y[test] - mean) ** 2)) / y.std() for mean in means])
    return name, rows, *(f"{value:.3f}" for value in np.mean(errors, axis=0))


def bands_hold(fit, truth, X):
    """Whether each band holds the population's curve, at nine deciles of its variable."""
    for curve in fit.record.curves():
        if not curve.reason:
            at = np.quantile(X[:, int(curve.name[3:-1])], np.arange(1, 10) / 10)
            values, gradients = fit.record.curve(curve.name, at)
            errors = np.sqrt(((gradients @ fit.record.inference.cov) * gradients).sum(axis=1))
            yield np.abs(values - truth.record.curve(curve.name, at)[0]) <= 1.96 * errors


def on_population(name, samples):
    """Coverage of OLS, of the effects and of the curves, as in ``benchmarks.populations``."""
    whole = simstat.SIM.from_formula(*populations.read(DATA_SETS[name])[::-1])
    X, y, rng = whole.exog, whole.endog, np.random.default_rng(0)
    truth, linear = fitted(X, y, "free"), populations.least_squares(simstat.SIM(y, X))
    effects, held = truth.get_margeff().margeff, ([], [], [])
    for rows in rng.integers(len(y), size=(samples, populations.SAMPLE_ROWS)):
        fit, ols = (
            fitted(X[rows], y[rows], "free"),
            populations.least_squares(simstat.SIM(y[rows], X[rows])),
        )
        held[0].extend(populations.covered(ols.effects, linear.effects["value"]))
        held[1].extend(populations.covered(fit.get_margeff().conf_int(), effects))
        held[2].extend(bands_hold(fit, truth, X))
    return [np.nanmean(part) for part in held]


def coverage(names, samples):
    table = {name: on_population(name, samples) for name in names}
    table["mean"] = np.mean(list(table.values()), axis=0)
    return ([name, *(f"{value:.3f}" for value in row)] for name, row in table.items())


def main(shuffles=2, samples=100):
    headers = ["data", "rows", *METHODS, "curved over the better of straight and mgcv"]
    print_table("Used in development", headers, accuracy(DEVELOPMENT, shuffles))
    print_table("Kept aside", headers, accuracy(KEPT_ASIDE, shuffles))
    for title, names in (("development", DEVELOPMENT), ("kept aside", KEPT_ASIDE)):
        large = [name for name in names if len(populations.read(names[name])[0]) > 4000]
        headers = ["population", "OLS", "effects", "curves"]
        print_table(f"Coverage on populations: {title}", headers, coverage(large, samples))
    names = ("cars", "boston", "concrete", "computers", "diamonds", "homes")
    found = (few_rows(name, rows) for name in names for rows in (100, 200))
    print_table("Few rows", ["data", "rows", "straight", "free curves", "verdicts"], found)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main(*map(int, sys.argv[1:]))
