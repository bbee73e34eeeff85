"""Wide and sparse X."""

import numpy as np
import pytest
from scipy import sparse

from simstat import solve_margin
from simstat.margin.reduction import row_space


def sparse_rows(n, d, per_row, seed=0):
    rng = np.random.default_rng(seed)
    places = np.arange(n).repeat(per_row), rng.integers(d, size=n * per_row)
    return sparse.csr_array((rng.normal(size=n * per_row), places), shape=(n, d))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize(("n", "d", "rank"), [(12, 200, 12), (30, 200, 4), (30, 8, 3)])
def test_row_space_keeps_inner_products_in_rank_columns(form, n, d, rank):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d))
    space, v = row_space(form(X)), rng.normal(size=rank)
    assert space.coordinates.shape == (n, rank)
    assert space.coordinates @ space.coordinates.T == pytest.approx(X @ X.T, abs=1e-9)
    assert X @ space.lift(v) == pytest.approx(space.coordinates @ v)
    assert np.linalg.norm(space.lift(v)) == pytest.approx(np.linalg.norm(v))


def test_row_space_of_zeros():
    space = row_space(sparse.csr_array((4, 9)))
    assert not space.coordinates.any()
    assert space.lift(np.ones(1)).tolist() == [0] * 9


def test_row_space_refuses_what_would_not_fit():
    with pytest.raises(ValueError, match="use a subsample or fewer columns"):
        row_space(sparse.csr_array((6000, 50_000)))


@pytest.mark.parametrize("solver", ["simplex", "interior-point"])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.lil_array])
@pytest.mark.parametrize("d", [6, 150])
def test_sparse_equals_the_full_qp(full_qp, solver, form, d):
    X, y = sparse_rows(25, d, 3), np.random.default_rng(1).normal(size=25)
    solution, (w, objective) = (
        solve_margin(form(X), y, 1, solver=solver),
        full_qp(X.toarray(), y, 1),
    )
    assert solution.objective == pytest.approx(objective, rel=1e-7)
    assert solution.w == pytest.approx(w, abs=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_small_columns_survive_beside_a_huge_one(true_gap, form):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 60)), rng.normal(size=20)
    X[:, 0] *= 1e8
    assert true_gap(solve_margin(form(X), y, 1), X, y, 1) <= 1e-7


def test_fifty_thousand_sparse_columns_are_never_made_dense(monkeypatch):
    X, rng = sparse_rows(500, 50_000, 50), np.random.default_rng(1)
    y = np.tanh(X @ rng.normal(size=50_000) / 7)
    for kind in (sparse.csr_array, sparse.csc_array):

        def toarray(self, *args, original=kind.toarray, **kwargs):
            assert max(self.shape) <= 500
            return original(self, *args, **kwargs)

        monkeypatch.setattr(kind, "toarray", toarray)
    solution = solve_margin(X, y, 0.05)
    f, slack = X @ solution.w, solution.slack
    losses = np.maximum(y - y[:, None], 0) * (1 - (f - f[:, None]))
    assert solution.converged
    assert (losses - slack - slack[:, None]).max() < 1e-9
