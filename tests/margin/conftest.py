import clarabel
import numpy as np
import pytest
from scipy import sparse


def pair_costs(y, power, epsilon):
    return np.maximum(y[None, :] - y[:, None] - 2 * epsilon, 0) ** power / power


@pytest.fixture(scope="session")
def standardise():
    def scale(X, y):
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        return X / np.linalg.norm(X, axis=1).max(), (y - y.mean()) / y.std()

    return scale


@pytest.fixture(scope="session")
def draw(simulate, standardise):
    return lambda n, d, seed=0: standardise(*simulate(n, d, seed=seed)[:2])


@pytest.fixture(scope="session")
def full_qp():
    """w and the objective from Clarabel, given every constraint."""

    def solve(X, y, C, power=1, epsilon=0, weights=None):
        n, d = X.shape
        costs = pair_costs(y, power, epsilon)
        i, j = np.nonzero(costs)
        c, rows = costs[i, j], np.eye(n)
        A = np.block([[c[:, None] * (X[j] - X[i]), rows[i] + rows[j]], [np.zeros((n, d)), rows]])
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
        answer = clarabel.DefaultSolver(
            sparse.diags(np.r_[np.ones(d), np.zeros(n)], format="csc"),
            np.r_[np.zeros(d), C * (np.ones(n) if weights is None else weights)],
            sparse.csc_matrix(-A),
            -np.r_[c, np.zeros(n)],
            [clarabel.NonnegativeConeT(len(A))],
            settings,
        ).solve()
        return np.array(answer.x[:d]), answer.obj_val

    return solve


@pytest.fixture(scope="session")
def true_gap():
    """A solution's duality gap by brute force, once both of its halves are seen to be feasible."""

    def measure(solution, X, y, C, power=1, epsilon=0, weights=None):
        weights = np.ones(len(y)) if weights is None else weights
        w, slack, f = solution.w, solution.slack, (X - X[0]) @ solution.w
        costs = pair_costs(y, power, epsilon) * np.outer(weights > 0, weights > 0)
        supply = slack[None, :] + slack[:, None]
        rounding = 1e-12 * (costs + supply) * (1 + np.abs(f).max())
        assert slack.min() >= 0
        assert (costs * (1 - (f[None, :] - f[:, None])) <= supply + rounding).all()
        primal = w @ w / 2 + C * weights @ slack
        assert solution.objective == pytest.approx(primal, rel=1e-12, abs=0)

        paired = solution.active_set[:, 1] >= 0
        i, j = solution.active_set[paired].T
        alpha = np.maximum(solution.multipliers[paired], 0)
        load = np.bincount(np.r_[i, j], np.r_[alpha, alpha], len(y))
        alpha = alpha / np.max(load[weights > 0] / (C * weights[weights > 0]), initial=1)
        normal = (alpha * costs[i, j]) @ (X[j] - X[i])
        dual = alpha @ costs[i, j] - normal @ normal / 2
        return abs(primal - dual) / primal if primal else 0.0

    return measure
