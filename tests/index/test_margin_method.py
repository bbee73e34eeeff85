import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from simstat import SIM, fit_link, solve_margin
from simstat.margin.solve import MAX_ROWS


def paper_scaling(X, y):
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    return Z / np.linalg.norm(Z, axis=1).max(), (y - y.mean()) / y.std()


@pytest.mark.parametrize("options", [{}, {"power": 2}, {"epsilon": 0.2}], ids=str)
@pytest.mark.parametrize("shape", [(60, 4), (20, 50)])
def test_it_solves_the_papers_problem_and_reports_in_the_users_units(
    simulate, angle, options, shape
):
    X, y, _ = simulate(*shape, skewed=True)
    X = X * np.arange(1, shape[1] + 1)
    expected = solve_margin(*paper_scaling(X, y), 3, **options).w / X.std(axis=0)
    fit = SIM(y, X).fit("margin", C=3, **options)
    assert angle(fit.params, expected) < 1e-3
    assert fit.validation_curve is None


def test_the_interior_point_solver_agrees(simulate):
    X, y, _ = simulate(50)
    fits = [SIM(y, X).fit("margin", C=3, solver=name) for name in ("simplex", "interior-point")]
    np.testing.assert_allclose(fits[0].params, fits[1].params, atol=1e-4)


@pytest.mark.parametrize("refit", ["none", "link", "all"])
def test_algorithm_1_against_a_plain_loop(simulate, refit):
    X, y, _ = simulate(90, d=8, noise=0.3)
    held, smoothings = np.arange(90) >= 45, [0.01, 100]
    options = {"C": "cherkassky", "smoothing": smoothings, "validation": held, "refit": refit}
    fit = SIM(y, X).fit(**options)
    Z, z = paper_scaling(X, y)
    errors = {}
    for C in (0.75, 1.5, 3, 6, 12):
        index = Z @ solve_margin(Z[~held], z[~held], C).w
        for smoothing in smoothings:
            link = fit_link(index[~held], y[~held], smoothing=smoothing)
            errors[C, smoothing] = np.sqrt(np.mean((y - link(index))[held] ** 2)) / y.std()
    np.testing.assert_allclose(fit.validation_curve.stack(), list(errors.values()), rtol=1e-4)
    C, smoothing = min(errors, key=errors.get)
    assert (fit.method, fit.margin.C, fit.link.smoothing) == ("margin", C, smoothing)
    solved, linked = ~held | (refit == "all"), ~held | (refit != "none")
    index = Z @ solve_margin(Z[solved], z[solved], C).w
    expected = fit_link(index[linked], y[linked], smoothing=smoothing)(index)
    np.testing.assert_allclose(fit.fittedvalues, expected, atol=1e-4)


def test_threads_do_not_change_the_search(simulate):
    X, y, _ = simulate(500, d=10)
    one, two = (SIM(y, X).fit("margin", n_jobs=jobs).validation_curve for jobs in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_collapse_on_a_rare_event_is_recovered(simulate, angle):
    X, p, w = simulate(800, link=lambda t: expit(t - 3.5), noise=0)
    y = np.random.default_rng(1).random(800) < p
    assert np.linalg.norm(solve_margin(*paper_scaling(X, y), 3).w) < 1e-6
    fit = SIM(y, X).fit("margin", C=3)
    assert fit.margin.remedy == "balance"
    assert angle(fit.params, w) < 30
    assert "balance" in str(fit.summary())


def test_collapse_on_a_weak_signal_is_recovered(angle):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    y = 0.2 * X[:, 0] + rng.standard_exponential(1000) ** 2 * 0.3 + rng.normal(size=1000) * 0.9
    assert np.linalg.norm(solve_margin(*paper_scaling(X, y), 3).w) < 1e-6
    fit = SIM(y, X).fit("margin", C=3)
    assert fit.margin.power == 2
    assert angle(fit.params, [1, 0, 0]) < 30


def test_collapse_beyond_recovery_is_an_error():
    with pytest.raises(ValueError, match="w = 0"):
        SIM([0, 1, 1, 0], [[0, 0], [0, 1], [1, 0], [1, 1]]).fit()


def test_sparse_predictors_equal_dense_ones():
    X = sparse.random_array((40, 300), density=0.1, rng=0, format="csr")
    y = X @ np.resize([1.0, -1], 300)
    thin, dense = SIM(y, X).fit(), SIM(y, X.toarray()).fit()
    np.testing.assert_allclose(thin.params, dense.params, atol=1e-6)
    np.testing.assert_allclose(thin.predict(X[:5]), dense.fittedvalues[:5], atol=1e-6)


def narrow_only(toarray):
    def checked(matrix, *arguments, **options):
        assert max(matrix.shape) <= 500
        return toarray(matrix, *arguments, **options)

    return checked


def test_wide_sparse_predictors_are_never_made_dense(monkeypatch):
    X = sparse.random_array((500, 50_000), density=0.002, rng=0, format="csr")
    y = X @ np.resize([1.0, -1], 50_000)
    monkeypatch.setattr(sparse.csr_array, "toarray", narrow_only(sparse.csr_array.toarray))
    monkeypatch.setattr(sparse.csc_array, "toarray", narrow_only(sparse.csc_array.toarray))
    fit = SIM(y, X).fit(C=3)
    assert fit.converged and fit.rsquared > 0.5
    assert "50 largest of 50000" in str(fit.summary())


def test_too_many_rows_are_refused_with_the_alternative():
    x = np.arange(MAX_ROWS + 1.0)
    with pytest.raises(ValueError, match="use method='sls'"):
        SIM(x, x).fit("margin")


@pytest.mark.parametrize("progress", [False, True])
def test_a_long_solve_shows_progress(simulate, monkeypatch, capsys, progress):
    monkeypatch.setattr("simstat.index.tuning.QUIET_SECONDS", 0)
    X, y, _ = simulate(100)
    SIM(y, X).fit("margin", C=3, progress=progress)
    assert ("solving the margin problem" in capsys.readouterr().err) == progress
