"""Files of format version 1 give the figures that the release which wrote them gave."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from simstat import SIMResults

FIXTURES = Path(__file__).parent / "fixtures"
SAMPLES = sorted(path.stem for path in (FIXTURES / "version1").glob("*.json"))
figures = runpy.run_path(Path(__file__).parents[2] / "scripts" / "make_fixtures.py")["figures"]
# The effects' errors come from numerical derivatives, which keep fewer digits.
TOLERANCES = {"effects_overall": 1e-6, "effects_mean": 1e-6}
# The release lost digits of these two specification tests to rounding in a Gram matrix, and gave
# others with another BLAS. These figures come from the singular values of the Jacobian itself.
EXACT_SPECIFICATION = {
    "binary": [9.591832296833, 8.0, 0.589699746322],
    "tied": [11.260084757963, 9.0, 0.516603861348],
}


def about(values, tolerance):
    if values and isinstance(values[0], float):
        return pytest.approx(values, rel=tolerance, abs=1e-12, nan_ok=True)
    return values


def test_every_file_has_its_figures():
    assert sorted(path.stem for path in (FIXTURES / "version1").glob("*.sim")) == SAMPLES
    assert len(SAMPLES) == 30


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_keeps_its_figures(name):
    path = FIXTURES / "version1" / f"{name}.sim"
    expected = json.loads(path.with_suffix(".json").read_text())
    found = figures(SIMResults.load(path), with_data=not name.endswith("_no_data"))
    summary = expected.pop("summary")
    if name in EXACT_SPECIFICATION:
        expected["tests"]["specification"] = EXACT_SPECIFICATION[name]
    changed = {
        f"{table}[{column}]": (found[table].get(column), values)
        for table, columns in expected.items()
        for column, values in columns.items()
        if found[table].get(column) != about(values, TOLERANCES.get(table, 1e-8))
    }
    assert not changed
    assert set(summary) <= set(found["summary"])


@pytest.mark.parametrize("name", ["with_data", "without_data", "margin"])
def test_the_first_samples_open_whole(name):
    expected = json.loads((FIXTURES / "version1.json").read_text())
    fit, found = SIMResults.load(FIXTURES / f"version1_{name}.sim"), expected[name]
    prediction = fit.get_prediction(pd.DataFrame(expected["new"])).summary_frame()
    np.testing.assert_allclose(prediction, np.array(found["prediction"], float), rtol=1e-9)
    np.testing.assert_allclose(fit.params, found["params"], rtol=1e-12)
    np.testing.assert_allclose(fit.bse, np.array(found["bse"], float), rtol=1e-9)
    np.testing.assert_allclose(fit.directions.params, found["directions"], rtol=1e-9)
    assert "Monotonicity directions" in str(fit.summary())
    if "effects" in found:
        np.testing.assert_allclose(fit.get_margeff().margeff, found["effects"], rtol=1e-6)
