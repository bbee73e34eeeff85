import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit

from simstat import SIM


def ratio_errors(ols):
    """Standard errors of the slopes over the first slope, by the delta method."""
    b, cov = ols.params[1:], ols.cov_params()[1:, 1:]
    jacobian = (np.eye(len(b)) - np.outer(b / b[0], np.eye(len(b))[0])) / b[0]
    return np.sqrt(np.diag(jacobian @ cov @ jacobian.T))[1:]


def holds(limits, truth):
    """The share of the intervals that hold the truth. A missing one does not."""
    low, high = np.asarray(limits).T
    return np.mean((low <= truth) & (truth <= high))


GROUPS = np.arange(400) // 10


@pytest.mark.parametrize(
    ("cov_type", "keywords"),
    [
        *((f"HC{k}", None) for k in range(4)),
        ("HAC", {"maxlags": 3}),
        ("cluster", {"groups": GROUPS, "use_correction": False}),
        ("cluster", {"groups": np.column_stack([GROUPS, np.arange(400) % 50])}),
    ],
)
def test_a_straight_link_gives_statsmodels_errors_for_ratios(simulate, cov_type, keywords):
    X, y, _ = simulate(link=lambda t: t, skewed=True)
    weights = np.random.default_rng(0).uniform(1, 3, 400)
    options = {"cov_type": cov_type, "cov_kwds": keywords}
    fit = SIM(y, X, weights=weights).fit(
        smoothing=1e8, normalize="x1", variance_weighting=False, **options
    )
    root = np.sqrt(weights)
    ols = sm.OLS(y * root, sm.add_constant(X) * root[:, None]).fit(**options)
    two_way = keywords and np.ndim(keywords.get("groups")) == 2
    np.testing.assert_allclose(fit.params, ols.params[1:] / ols.params[1], atol=1e-6)
    np.testing.assert_allclose(fit.bse[1:], ratio_errors(ols), rtol=0.03 if two_way else 1e-4)


def test_default_clustering_is_the_cluster_jackknife(simulate):
    X, y, _ = simulate(link=lambda t: t)
    rng = np.random.default_rng(1)
    X[:, 3], y = rng.normal(size=40)[GROUPS], y + 0.3 * rng.normal(size=40)[GROUPS]
    options = {"smoothing": 1e8, "normalize": "x1", "variance_weighting": False}
    fit = SIM(y, X).fit(cov_type="cluster", cov_kwds={"groups": GROUPS}, **options)
    slopes = [
        sm.OLS(y[g != GROUPS], sm.add_constant(X[g != GROUPS])).fit().params for g in range(40)
    ]
    ratios = np.array([b[2:] / b[1] for b in slopes])
    jackknife = np.sqrt(((ratios - fit.params.to_numpy()[1:]) ** 2).sum(axis=0))
    np.testing.assert_allclose(fit.bse[1:], jackknife, rtol=0.03)
    np.testing.assert_allclose(fit.pvalues, 2 * stats.t.sf(abs(fit.tvalues), fit.dfs))


def test_the_jackknife_is_exact_for_a_cluster_that_holds_half_the_rows(simulate):
    X, y, _ = simulate(link=lambda t: t)
    groups = np.minimum(GROUPS, 20)
    options = {"smoothing": 1e8, "normalize": "x1", "cov_type": "cluster"}
    fit = SIM(y, X).fit(cov_kwds={"groups": groups}, **options)
    slopes = [
        sm.OLS(y[g != groups], sm.add_constant(X[g != groups])).fit().params for g in range(21)
    ]
    ratios = np.array([b[2:] / b[1] for b in slopes])
    jackknife = np.sqrt(((ratios - fit.params.to_numpy()[1:]) ** 2).sum(axis=0))
    np.testing.assert_allclose(fit.bse[1:], jackknife, rtol=0.03)


@pytest.mark.parametrize(
    ("steepness", "binary"), [(2, False), (2, True), (10, False)], ids=["gentle", "binary", "sharp"]
)
def test_intervals_cover(steepness, binary):
    """Each rate is held to three of its Monte Carlo errors, which are from 0.003 to 0.013."""
    rng, w = np.random.default_rng(0), np.array([0.99, 0.1, -0.1, 0]) / np.sqrt(1.0001)
    points, samples, hits = np.array([-1.0, 0, 1]), 300, []
    slope = stats.norm.expect(lambda t: steepness * expit(steepness * t) * expit(-steepness * t))
    for _ in range(samples):
        X, new = rng.normal(size=(500, 4)), rng.normal(size=(10, 4))
        mean, truth = expit(steepness * X @ w), expit(steepness * new @ w)
        y = rng.random(500) < mean if binary else mean + 0.1 * rng.normal(size=500)
        fit = SIM(y, X).fit()
        prediction, coefficients = fit.get_prediction(new), fit.conf_int()
        band = fit.link_band(fit.link.origin + points * fit.link.unit).iloc[:, 2:]
        found = {
            "leading coefficient": holds(coefficients[:1], w[:1]),
            "coefficients": holds(coefficients, w),
            "effects": holds(fit.get_margeff().conf_int(), slope * w),
            "band": holds(band, expit(steepness * points)),
            "mean": holds(prediction.conf_int(), truth),
        }
        if not binary:
            observed = truth + 0.1 * rng.normal(size=10)
            found["observation"] = holds(prediction.conf_int(obs=True), observed)
        hits.append(found)
    for name, shares in pd.DataFrame(hits).items():
        tolerance = 3 * np.sqrt(min(shares.var(), 0.95 * 0.05) / samples)
        # Intervals for the curve allow for bends that these links lack, so they cover more.
        highest = 0.99 if name in ("band", "mean") else 0.95 + tolerance
        assert 0.95 - tolerance < shares.mean() < highest, name


def bootstrap(y, X, method="sls", **keywords):
    options = {"reps": 60, "progress": False, **keywords}
    return SIM(y, X).fit(method, C=10, cov_type="bootstrap", cov_kwds=options)


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_the_bootstrap_agrees_with_the_sandwich(simulate, groups):
    X, y, _ = simulate()
    options = {} if groups is None else {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    drawn, plain = bootstrap(y, X, reps=400, groups=groups), SIM(y, X).fit(C=10, **options)
    np.testing.assert_allclose(drawn.bse, plain.bse, rtol=0.2)
    np.testing.assert_allclose(drawn.get_margeff().margeff_se, plain.get_margeff().margeff_se, 0.2)


def test_the_bootstrap_measures_the_margin_estimators_spread(simulate):
    samples = [simulate(120, seed=seed)[:2] for seed in range(80)]
    spread = np.std([SIM(y, X).fit("margin", C=10).params for X, y in samples], axis=0)
    errors = np.mean([bootstrap(y, X, "margin").bse for X, y in samples[:8]], axis=0)
    np.testing.assert_allclose(errors, spread, rtol=0.3)


def test_the_bootstrap_depends_on_its_seed_alone(simulate):
    X, y, _ = simulate()
    first = bootstrap(y, X).bse
    np.testing.assert_allclose(bootstrap(y[::-1], X[::-1]).bse, first, rtol=1e-6)
    assert not np.allclose(bootstrap(y, X, seed=1).bse, first, rtol=1e-3)


@pytest.mark.parametrize("method", ["sls", "margin"])
def test_the_bootstrap_runs_on_a_dask_cluster(simulate, method):
    from distributed import Client

    X, y, _ = simulate(100)
    cluster = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": "127.0.0.1:0"}
    with Client(host="127.0.0.1", **cluster) as client, joblib.parallel_config(backend="dask"):
        remote = bootstrap(y, X, method, n_jobs=2).bse
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] > 0
    np.testing.assert_allclose(remote, bootstrap(y, X, method).bse, rtol=1e-9)


def test_groups_follow_the_rows_that_were_kept(wages):
    data = wages.assign(educ=wages.educ.mask(wages.index % 9 == 0))

    def errors(frame, groups):
        model = SIM.from_formula("wage ~ educ + exper", frame)
        return model.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse

    for groups in ("firm", data.firm, data.dropna().firm, data.firm.astype(str).to_numpy()):
        np.testing.assert_allclose(errors(data, groups), errors(data.dropna(), "firm"))
    for groups, message in [
        (data.firm[::-1], "row labels"),
        (data.firm[:5].to_numpy(), "5 values"),
        (data.firm.mask(data.index == 1), "missing in row 1"),
        ("plant", "not a column"),
    ]:
        with pytest.raises(ValueError, match=message):
            errors(data, groups)
