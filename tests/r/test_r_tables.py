"""From an R fit to a table and a figure, with the engine and without it."""

import re
import venv
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from simstat import SIM

ROOT = Path(__file__).parents[2]

_REPORT = """
library(simstat)
report <- function(x) {
  list(
    capture.output(print(x)), confint(x), confint(x, level = 0.9), vcov(x), nobs(x), glance(x),
    tidy(x, conf.int = TRUE, conf.level = 0.999), texreg::screenreg(x),
    modelsummary::modelsummary(x, statistic = "conf.int", output = "data.frame")
  )
}
"""

_SAVE = """
fit <- simfit(Ozone ~ s(Wind) + Temp + Solar.R + outside(factor(Month)), airquality, cluster = ~Day)
saved <- list(fit, remove_data(fit), marginal_effects(fit, by = ~ Temp > 80))
stopifnot(all.equal(c(confint(fit, level = 0.9 + 1e-8)), c(confint(fit, level = 0.9)), 1e-6))
set.seed(1)
x <- matrix(rnorm(12000), ncol = 4)
large <- simfit(y ~ ., data.frame(x, y = drop(x %*% 1:4) + rnorm(nrow(x))))
saveRDS(list(saved, lapply(saved, report), large, glance(large)), "saved.rds")
"""

_READ = """
held <- readRDS("saved.rds")
stopifnot(!has_engine(), all.equal(lapply(held[[1]], report), held[[2]]))
row <- withCallingHandlers(glance(held[[3]]), simstat_warning = function(found) {
  cat(conditionMessage(found), "\\n")
  invokeRestart("muffleWarning")
})
waiting <- c("p.value.linear", "p.value.specification")
kept <- setdiff(names(row), waiting)
stopifnot(is.na(row[waiting]), !anyNA(held[[4]]), identical(row[kept], held[[4]][kept]))
stopifnot(!"reticulate" %in% loadedNamespaces())
cat(held[[2]][[1]][[8]])
"""


def test_a_saved_fit_makes_the_same_table_without_python(run_r, tmp_path):
    run_r(_REPORT + _SAVE)
    venv.create(tmp_path / "empty", symlinks=True)
    python = tmp_path / "empty" / "bin" / "python"
    output = run_r(_REPORT + _READ, RETICULATE_PYTHON=python, PYTHONPATH=None)
    assert "without Python, the link's tests" in output
    assert re.search(r"Num\. obs\.\s+111", output)


def test_the_insurance_example_compiles_its_table_and_figure(run_r, tmp_path):
    output = run_r((ROOT / "examples" / "insurance.R").read_text())
    assert "Wald test" in output
    table = (tmp_path / "insurance-table.tex").read_text()
    assert re.search(r"selfempyes( & \\num\{-\d\.\d+\}){3}", table)
    assert table.count(r"\num{8802}") == 3
    assert (tmp_path / "insurance.pdf").read_bytes().startswith(b"%PDF")


def test_a_fit_from_python_has_the_same_effects_and_statistics_in_r(r):
    from rpy2 import robjects

    import simstat.r

    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(size=300), "b": rng.normal(size=300)})
    data["k"] = pd.Categorical(rng.integers(1, 4, 300))
    data["y"] = np.tanh(data.a + data.b**2 / 2 + (data.k == 2)) + 0.2 * rng.normal(size=300)
    fit = SIM.from_formula("y ~ a + s(b) + k", data).fit()
    robjects.globalenv["converted"] = simstat.r.to_r(fit)
    new = data.head(40).assign(a=0.5)
    calls = {
        "by = 'k'": {"by": "k"},
        "atexog = list(k = '2', b = 1)": {"atexog": {"k": 2, "b": 1}},
        "newdata = transform(head(converted$variables, 40), a = 0.5)": {"exog": new},
    }
    for call, arguments in calls.items():
        found = r(f"vcov(marginal_effects(converted, {call}))")
        assert_allclose(found, fit.get_margeff(**arguments).cov_params(), rtol=1e-7)
    curve = r("effect_curve(converted, 'k', by = ~ a > 0)$conf.low")
    assert_allclose(curve, fit.effect_curve("k", data.a > 0)["mean_ci_lower"])
    # R counts the Gaussian's variance as a parameter.
    assert_allclose(r("AIC(converted)"), fit.aic + 2)
