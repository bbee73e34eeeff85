"""Forward selection, against regressions on the rows."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from simstat.directions.selection import Partialled, select


def left_by(columns, values):
    return values - columns @ np.linalg.lstsq(columns, values)[0]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(0, 12), st.integers(0, 8))
def test_each_step_takes_the_term_that_explains_most(seed, count, limit):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(200, 16)) @ (np.eye(16) + rng.normal(size=(16, 16)) / 6)
    terms, screened, offered = table[:, 3:-1], rng.uniform(1, 3, 12), np.arange(12 - count, 12)
    cov = table.T @ table / 200
    partialled = Partialled.of(cov, np.linalg.inv(np.linalg.cholesky(cov[:3, :3])))
    [found] = select(partialled, np.array([1]), [offered], screened, 196, limit)

    chosen, others, explained = [], table[:, [0, 2]], []
    while len(chosen) < limit and (rest := [k for k in offered if k not in chosen]):
        columns = np.column_stack([others, terms[:, chosen]])
        new, both = left_by(columns, terms[:, rest]), left_by(columns, table[:, [1, -1]])
        squares = (both.T @ new) ** 2 / (new**2).sum(axis=0)
        shares = (squares / (both**2).sum(axis=0)[:, None]).max(axis=0)
        gains = shares * (196 - len(chosen)) / (6.6 + 2 * np.log(screened[rest]))
        if gains.max() <= 1:
            break
        chosen.append(rest[gains.argmax()])
        explained.append(squares[0, gains.argmax()] / (left_by(others, table[:, 1]) ** 2).sum())
    assert found.terms.tolist() == chosen
    np.testing.assert_allclose(found.explained, explained, atol=1e-12)
