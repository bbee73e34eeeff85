import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from simstat import assignment_risk


def by_assignment(y, scores, power):
    rise, lead = y - y[:, None], scores - scores[:, None]
    losses = np.abs(rise) ** power / power * (np.sign(rise) * np.sign(lead) < 0)
    return losses[linear_sum_assignment(losses, maximize=True)].sum() / (2 * len(y))


@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(-5, 5)), min_size=1, max_size=60),
    st.sampled_from([1, 2]),
)
def test_tied_values_against_the_assignment_problem(rows, power):
    y, scores = np.array(rows, dtype=float).T
    assert assignment_risk(y, scores, power) == pytest.approx(by_assignment(y, scores, power))


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("noise", [0.01, 1, 100])
@pytest.mark.parametrize("n", [50, 700])
def test_real_values_against_the_assignment_problem(n, noise, power):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=n)
    y = scores + noise * rng.standard_t(2, size=n)
    expected = by_assignment(y, scores, power)
    assert assignment_risk(y, scores, power) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("n", [40, 3000])
def test_first_power_is_the_error_of_the_best_isotonic_fit(n):
    rng = np.random.default_rng(0)
    y = np.arange(n) / n + rng.normal(scale=0.3, size=n)
    # errors[k]: the least error so far of a nondecreasing fit that ends at the k-th smallest y.
    levels, errors = np.sort(y), np.zeros(n)
    for value in y:
        errors = np.minimum.accumulate(errors) + np.abs(levels - value)
    assert assignment_risk(y, np.arange(n)) == pytest.approx(errors.min() / n, rel=1e-9)


@pytest.mark.parametrize("n", [30, 600])
def test_only_the_order_of_scores_matters_and_y_sets_the_unit(n):
    rng = np.random.default_rng(0)
    y, scores = rng.normal(size=(2, n))
    risk = assignment_risk(y, scores, 2)
    assert assignment_risk(y * 1e100, scores * 1e307, 2) == pytest.approx(risk * 1e200)
    assert assignment_risk(y * 1e-100, scores * 1e-300, 2) * 1e200 == pytest.approx(risk)
    assert assignment_risk(y + 1e9, scores, 2) == pytest.approx(risk, rel=1e-5)


@pytest.mark.parametrize("n", [1, 5, 1000])
def test_no_inversion_no_risk(n):
    y = np.random.default_rng(0).normal(size=n)
    assert assignment_risk(y, np.exp(y)) == assignment_risk(y, np.zeros(n)) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "y needs at least one"),
        (([1, 2], [1]), "scores must have one value"),
        (([1, 2], [1, np.nan]), "scores contains NaN"),
        (([1, 2], [1, 2], 0), "power must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        assignment_risk(*arguments)
