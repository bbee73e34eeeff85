"""Both solvers against answers found without them."""

import numpy as np
import pytest
from sklearn.svm import SVC

from simstat import solve_margin

both_solvers = pytest.mark.parametrize("solver", ["simplex", "interior-point"])


@both_solvers
@pytest.mark.parametrize(("C", "w", "objective"), [(0.25, 0.25, 0.21875), (4, 1, 0.5)])
def test_two_rows_by_hand(solver, C, w, objective):
    solution = solve_margin([[0], [1]], [0, 1], C, solver=solver)
    assert solution.w == pytest.approx([w], abs=1e-6)
    assert solution.objective == pytest.approx(objective, rel=1e-8)


@both_solvers
@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("epsilon", [0, 0.2])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "d", "C"), [(45, 4, 3), (30, 1, 0.05), (15, 25, 100)])
def test_full_qp(draw, full_qp, solver, power, epsilon, weighted, n, d, C):
    X, y = draw(n, d)
    weights = np.random.default_rng(1).lognormal(size=n) if weighted else None
    solution = solve_margin(X, y, C, power, epsilon, weights, solver)
    w, objective = full_qp(X, y, C, power, epsilon, weights)
    assert solution.converged
    assert solution.objective == pytest.approx(objective, rel=1e-7)
    assert solution.w == pytest.approx(w, abs=1e-3)


@both_solvers
@pytest.mark.parametrize("C", [0.1, 10])
def test_two_classes_give_half_the_svm(draw, solver, C):
    X, y = draw(120, 5)
    y = (y > 0.3).astype(float)
    svm = SVC(kernel="linear", C=2 * C, tol=1e-9).fit(X, y)
    assert solve_margin(X, y, C, solver=solver).w == pytest.approx(svm.coef_[0] / 2, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "response", "power", "objective"),
    [
        ("yacht", "residuary_resistance", 1, 234.98906),
        ("yacht", "residuary_resistance", 2, 118.34783),
        ("boston", "medv", 1, 1748.4701),
        ("boston", "medv", 2, 1103.1215),
    ],
)
def test_public_data(read_data, standardise, name, response, power, objective):
    frame = read_data(name)
    X, y = standardise(frame.drop(columns=response).to_numpy(), frame[response].to_numpy())
    assert solve_margin(X, y, 10, power).objective == pytest.approx(objective, rel=1e-7)


def test_solvers_agree_past_the_size_that_starts_from_a_subsample(draw):
    X, y = draw(280, 6)
    simplex, interior = (solve_margin(X, y, 3, solver=s) for s in ("simplex", "interior-point"))
    assert interior.converged
    assert simplex.objective == pytest.approx(interior.objective, rel=1e-8)
    assert simplex.w == pytest.approx(interior.w, abs=1e-3)
