"""The limits and shortcuts that bound the check's work, counted rather than timed."""

import numpy as np
import pytest

from simstat import monotonicity_directions
from simstat.directions import adjustment, check


@pytest.fixture
def watch(monkeypatch):
    """Run the check, and return what the function ``name`` of ``module`` gave it."""

    def run(module, name, y, X):
        function, found = getattr(module, name), []

        def watched(*args):
            found.append(function(*args))
            return found[-1]

        monkeypatch.setattr(module, name, watched)
        monotonicity_directions(y, X).summary_frame()
        return found

    return run


def linear(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X.sum(axis=1) + rng.normal(size=n), X


def test_the_candidates_do_not_grow_with_the_columns(watch):
    [candidates] = watch(adjustment, "propose", *linear(400, 150))
    # 24 splines of 7 knots, 100 products and 200 indexes of 3 knots, with squares and cubes;
    # and the knots of a few predictors that look curved by chance.
    assert len(candidates.expansion) <= 24 * 9 + 100 + 200 * 5 + 5 * 7


def test_the_chosen_terms_are_bounded(watch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 40))
    y = np.abs(X).sum(axis=1) + (X[:, 1:] * X[:, :-1]).sum(axis=1)
    [plan] = watch(check, "plan_adjustment", y, X)
    assert max(map(len, plan.terms.values())) == 40


def test_so_are_those_of_all_predictors_together(watch):
    rng = np.random.default_rng(0)
    X = np.exp(rng.normal(size=(3000, 10)).repeat(6, axis=1) / 2 + rng.normal(size=(3000, 60)) / 8)
    [plan] = watch(check, "plan_adjustment", rng.normal(size=3000), X ** np.resize([1, -1, 2], 60))
    assert len(np.unique(np.concatenate(list(plan.terms.values())))) == 300


@pytest.mark.parametrize(("n", "d"), [(60, 6), (20_000, 6)])
def test_chance_and_slight_curvature_start_no_second_round(watch, n, d):
    y, X = linear(n, d)
    X[:, 0] += 0.05 * X[:, 1] ** 2
    assert watch(adjustment, "enrich", y, X) == [None]


def test_the_second_round_leaves_out_variables_that_hardly_matter(watch):
    y, X = linear(5000, 6)
    X[:, 0] += X[:, 1] ** 2 + 0.06 * X[:, 2] ** 2
    [further] = watch(adjustment, "enrich", y, X)
    assert np.flatnonzero(further.involves().any(axis=0)).tolist() == [1]


def test_clear_slopes_are_not_searched_for_turns(watch):
    [plan] = watch(check, "plan_adjustment", *linear(2000, 5))
    assert not plan.splines


def test_a_slight_move_against_the_slope_gets_no_robust_test(watch):
    y, X = linear(100, 5)
    y += np.random.default_rng(1).normal(0, 2, 100)
    assert sum(len(contrasts) > 1 for contrasts in watch(check, "estimate", y, X)) <= 2
