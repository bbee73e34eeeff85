"""Near solutions by splitting, against the simplex's exact ones."""

from concurrent.futures import CancelledError
from threading import Event

import numpy as np
import pytest

from simstat import SIM
from simstat.index import scaling
from simstat.margin import splitting
from simstat.margin.solve import solve_path, standardised_path

COSTS = [0.1, 1, 10]


def standardised(n=160, d=100, respond=np.tanh):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) + rng.normal(size=(n, 1))
    y = respond(X[:, :9] @ np.resize([0.5, -0.5], 9) + 0.3 * rng.normal(size=n))
    return scaling.standardise(X, None, None).Z, (y - y.mean()) / y.std()


CASES = {
    "plain": (*standardised(), 1, 0, None),
    "squared": (*standardised(), 2, 0, None),
    "dead zone": (*standardised(), 1, 0.2, None),
    "weights": (*standardised(), 1, 0, np.resize([0, 0.2, 1, 5], 160)),
    "ties": (*standardised(respond=np.sign), 1, 0, None),
    "wide": (*standardised(120, 400), 1, 0, None),
}


@pytest.mark.parametrize("case", CASES)
def test_near_solutions_keep_their_bound_and_finished_ones_are_exact(case):
    X, y, *settings = CASES[case]
    near, finished = (
        standardised_path(X, y, COSTS, *settings, "simplex", exact=exact) for exact in (False, True)
    )
    exact = solve_path(X, y, COSTS, *settings)
    gaps = []
    for rough, final, truth in zip(near, finished, exact, strict=True):
        gaps.append(rough.gap)
        assert np.linalg.norm(rough.w - truth.w) < np.sqrt(splitting.GAP) * np.linalg.norm(rough.w)
        assert rough.objective * (1 - rough.gap) <= truth.objective * (1 + 1e-9)
        assert truth.objective <= rough.objective * (1 + 1e-9)
        assert final.converged
        np.testing.assert_allclose(final.w, truth.w, atol=1e-5)
    assert max(gaps) > 1e-7


def test_a_near_solution_is_feasible():
    X, y = standardised()
    [near] = standardised_path(X, y, [3], 1, 0, None, "simplex", exact=False)
    rise, lead = y - y[:, None], X @ near.w - (X @ near.w)[:, None]
    needed = np.maximum(rise, 0) * (1 - lead)
    assert (near.slack + near.slack[:, None] >= needed - 1e-12).all()


def test_an_optimum_of_zero_is_found_exactly():
    X, _ = standardised()
    X, y = np.vstack([X, X]), np.repeat([-1.0, 1.0], len(X))
    for solution in standardised_path(X, y, COSTS, 1, 0, None, "simplex", exact=False):
        assert solution.converged and scaling.collapsed(solution.w, solution.C)


def test_it_can_be_cancelled():
    cancel = Event()
    cancel.set()
    with pytest.raises(CancelledError):
        next(
            standardised_path(
                *standardised(), [1], 1, 0, None, "simplex", exact=False, cancel=cancel
            )
        )


@pytest.mark.parametrize("costs", [None, [3, 1000]])
def test_the_search_chooses_as_exact_solves_do_and_certifies_its_choice(monkeypatch, costs):
    X, y = standardised()
    fit = SIM(y, X).fit("margin", C=costs)
    monkeypatch.setattr(splitting, "suits", lambda problem: False)
    exact = SIM(y, X).fit("margin", C=costs)
    assert fit.margin.C == exact.margin.C and fit.margin.gap < 1e-7
    np.testing.assert_allclose(fit.validation_curve, exact.validation_curve, atol=2e-3)
    np.testing.assert_allclose(fit.params, exact.params, atol=1e-5)
