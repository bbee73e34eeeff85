"""The R package, in processes of its own, over reticulate and over rpy2."""

import json
import re
import shutil
import venv
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simstat import SIM

ROOT = Path(__file__).parents[2]
both_transports = pytest.mark.parametrize("transport", ["reticulate", "rpy2"])

CASES = {
    "mroz": (
        "inlf ~ nwifeinc + educ + exper + log(age) + kidslt6 + place",
        {"cov_type": "cluster", "cov_kwds": {"groups": "husage"}},
    ),
    "boston": (
        "medv ~ log(crim) + rm + lstat + dis + ptratio + access + rm:lstat",
        {"loss": "huber", "normalize": "rm"},
    ),
    "ames": (
        "log(SalePrice) ~ `Lot Frontage` + `1st Flr SF` + `2nd Flr SF` + `Low Qual Fin SF` + "
        "`Gr Liv Area` + `Year Remod/Add` + `Overall Qual` + Neighborhood + Alley + `Bsmt Qual`",
        {},
    ),
}


@both_transports
def test_testthat_suite(run_r, tmp_path, transport):
    shutil.copytree(ROOT / "r-package" / "tests" / "testthat", tmp_path / "testthat")
    code = """
    found <- testthat::test_dir("testthat", "", package = "simstat", load_package = "installed",
                                reporter = "check")
    stopifnot(!any(as.data.frame(found)$skipped), length(found) > 50)
    cat("the suite passed")
    """
    assert "the suite passed" in run_r(code, transport)


def messy(read_data, name):
    data = read_data(name)
    if name == "mroz":
        data["place"] = data["city"].map({0: "rural", 1: "urban"}).mask(data.index % 50 == 3)
        data["educ"] = data["educ"].mask(data.index % 40 == 1)
    if name == "boston":
        data["access"] = np.select([data["rad"] < 5, data["rad"] < 9], ["low", "mid"], "high")
        data["lstat"] = data["lstat"].mask(data.index % 30 == 2)
    return data


def assert_close(found, expected):
    expected = np.asarray(expected, dtype=float)
    found = np.array(found, dtype=float).reshape(expected.shape)
    assert_allclose(found, expected, rtol=1e-8, atol=1e-10 * np.nanmax(np.abs(expected)))


@both_transports
def test_r_equals_python_on_real_data(run_r, read_data, tmp_path, transport):
    cases = {}
    for name, (formula, options) in CASES.items():
        messy(read_data, name).to_csv(tmp_path / f"{name}.csv", index=False)
        cases[name] = {"file": f"{name}.csv", "formula": formula, "options": options}
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    run_r(Path(__file__).with_name("parity.R").read_text(), transport)
    for name, found in json.loads((tmp_path / "found.json").read_text()).items():
        data, (formula, options) = messy(read_data, name), CASES[name]
        res = SIM.from_formula(formula, data).fit(**options)
        assert res.nobs < len(data)
        names = [re.sub(r"\[T\.(.*)\]", r"\1", column) for column in res.params.index]
        assert [column.replace("`", "") for column in found["names"]] == names
        assert_close(found["params"], res.params.mask(res.params.index.isin(res.aliased)))
        assert_close(found["cov"], res.cov_params())
        assert_close(found["limits"], res.conf_int())
        assert_close(found["fitted"], res.fittedvalues)
        table = res.get_prediction(data).summary_frame()
        assert_close(found["predictions"], table[["mean", "mean_ci_lower", "mean_ci_upper"]])
        assert_close(found["rsquared"], res.rsquared)
        assert_close(found["tests"], [test.pvalue for test in res.tests.values()])
        effects, directions = res.get_margeff(), res.directions.summary_frame()
        assert_close(found["effects"]["estimate"], effects.margeff)
        assert_close(found["effects"]["std.error"], effects.margeff_se)
        for column in ("coef", "std_err", "check_coef", "verdict"):
            assert_close(found["directions"][column], directions[column])


def test_documented_examples_run_beside_uncompiled_sources(run_r, tmp_path):
    # R often starts in the repository's root, where `simstat` is a folder of unbuilt sources.
    (tmp_path / "simstat").mkdir()
    (tmp_path / "simstat" / "__init__.py").write_text("raise ImportError('not compiled')")
    pages = [(ROOT / page).read_text(encoding="utf-8") for page in ("README.md", "docs/r.md")]
    scripts = ["".join(re.findall(r"```r\n(.*?)```", page, re.DOTALL)) for page in pages]
    scripts.append((ROOT / "examples" / "participation.R").read_text())
    for number, script in enumerate(scripts):
        (tmp_path / f"example{number}.R").write_text(script, encoding="utf-8")
    output = run_r("""
    options(warn = 2)
    for (file in Sys.glob("example*.R")) source(file, new.env(), print.eval = TRUE)
    """)
    assert output.count("Modelled level: lfp = yes") >= 2
    assert (tmp_path / "participation.pdf").stat().st_size > 0


_ENGINE_ERROR = """
tryCatch(simstat::simfit(Ozone ~ Wind, airquality),
         simstat_engine_error = function(error) cat(conditionMessage(error)))
"""


def test_without_an_engine_the_error_gives_the_install_step(run_r, tmp_path):
    venv.create(tmp_path / "empty", symlinks=True)
    python = tmp_path / "empty" / "bin" / "python"
    output = run_r(_ENGINE_ERROR, RETICULATE_PYTHON=python, PYTHONPATH=None)
    assert "simstat::install_engine(" in output


def test_inside_rpy2_reticulate_is_never_started(run_r):
    assert "simstat.r.register()" in run_r(_ENGINE_ERROR, "rpy2", setup="pass")
