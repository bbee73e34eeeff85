"""``start`` takes a curve under its own name or its variable's."""

import pytest

from simstat import SIM, datasets
from simstat.estimation.run import with_start
from simstat.index.options import FitOptions


@pytest.fixture(scope="module")
def schema():
    return SIM.from_formula("y ~ s(x1) + x2", datasets.unit_square(50, noise=0.1)).schema


@pytest.mark.parametrize("name", ["x1", "s(x1)"])
def test_either_name(schema, name):
    assert with_start(FitOptions(), {name: -1, "x2": 2}, schema).start == (-1, 2)


def test_not_both(schema):
    with pytest.raises(ValueError, match="start names 'x1'"):
        with_start(FitOptions(), {"x1": -1, "s(x1)": 2}, schema)
