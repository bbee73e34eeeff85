"""Write sample files of the current format version, each with the figures that it gives.

Run it once for each version, with the release that fixes the version on the path. A sample that
exists is never written again. The tests call :func:`figures` on the same files.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd

from simstat import SIM, SIMResults

FIXTURES = Path(__file__).parents[1] / "tests" / "results" / "fixtures"
# The first and last rows lie beyond the training data, one at each end of the index.
NEW_ROWS = pd.DataFrame(
    {
        "a": [0.4, 1.2, 3.0, 4.5, 9.0],
        "b": [-3.0, -1.5, 0.0, 1.0, 3.0],
        "g": ["u", "u", "v", "w", "v"],
        "union": [0, 0, 1, 0, 1],
        "proxy": [-1.0, 0.0, 1.0, 2.0, 3.0],
        "square": [9.0, 2.25, 0.0, 1.0, 9.0],
        "twice": [0.8, 2.4, 6.0, 9.0, 18.0],
        "year": [0, 1, 2, 3, 7],
        "weight": [0.5, 1.0, 1.5, 2.0, 3.0],
    }
)


def sample_data(n=100):
    rng = np.random.default_rng(0)
    a, b, g = rng.uniform(1, 5, n), rng.normal(size=n), rng.choice(["u", "v", "w"], n)
    union, firm, year = rng.integers(2, size=n), np.arange(n) // 5, np.arange(n) % 8
    index = 0.6 * (a - 3) + 0.5 * b + 0.4 * (g == "v") + 0.3 * union
    mean, noise = 3 + 2 * np.tanh(index), rng.normal(size=(9, n))
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "g": g,
            "union": union,
            "proxy": b**2 + 0.5 * noise[0],
            "square": b**2,
            "twice": 2 * a,
            "firm": firm,
            "year": year,
            "weight": rng.uniform(0.5, 3, n),
            "count": rng.integers(1, 4, n),
            "y": mean + 0.3 * noise[1],
            "choice": np.where(2 * index + rng.logistic(size=n) > 0.5, "yes", "no"),
            "panel": mean + 0.2 * (noise[2] + noise[3][firm] + noise[4][year]),
            "serial": mean + 0.15 * np.convolve(noise[5], np.ones(4), "same"),
            "uneven": np.exp(0.6 * (a - 3) + 0.5 * b) * (1 + 0.3 * noise[6]),
            "heavy": mean + 0.2 * rng.standard_t(2, n),
            "spending": np.maximum(index + 0.5 * noise[7] - 0.3, 0),
            "weak": 0.15 * b + noise[8],
            "u_shape": a + b**2 + 0.3 * noise[1],
        }
    )


def sample_fits():
    """Each sample's name, its fit, and whether its file keeps the data."""
    data = sample_data()

    def fit(formula, *, weights=None, freq_weights=None, family="auto", **options):
        given = {"weights": weights, "freq_weights": freq_weights, "family": family}
        model = SIM.from_formula(formula, data, **given)
        return model.fit(progress=False, **options)

    def robust(kind, **keywords):
        return {"cov_type": kind, "cov_kwds": keywords}

    draws = {"reps": 49, "n_jobs": 1, "progress": False}
    terms, splines = "a + b + g + union", "bs(a, df=4, extrapolation='clip') + poly(b, 2)"
    for suffix, with_data in ("", True), ("_no_data", False):
        fits = {
            "binary": fit(f"choice ~ {terms}"),
            "clustered": fit(f"panel ~ {terms}", **robust("cluster", groups="firm")),
            "two_way": fit("panel ~ a + b", **robust("cluster", groups=["firm", "year"])),
            "sampling_weights": fit(f"y ~ {terms}", weights="weight"),
            "variance_weights": fit("uneven ~ a + b", variance_weighting=True),
            "huber": fit("heavy ~ a + b + union", loss="huber"),
            "splines": fit(f"y ~ {splines} + C(g) * union", method="sls"),
            "never_negative": fit("spending ~ a + b"),
            "weak": fit("weak ~ a + b + union"),
            "curves": fit('u_shape ~ s(a, shape="increasing") + s(b) + outside(union)'),
            "rate_panel": fit("spending ~ a + b + offset(log(weight)) | year", family="poisson"),
            "instrument": fit("y ~ a + [proxy ~ square] + b", family="gamma"),
            "falling": fit("u_shape ~ b + union", monotone=False),
        }
        yield from ((name + suffix, each, with_data) for name, each in fits.items())
    yield "counts", fit(f"y ~ {terms}", freq_weights="count", cov_type="HC1"), True
    yield "hac", fit("serial ~ a + b + union", **robust("HAC", maxlags=3)), True
    yield "bootstrap", fit("y ~ a + b", **robust("bootstrap", **draws)), True
    clusters = robust("bootstrap", groups="firm", **draws)
    yield "cluster_bootstrap_no_data", fit("panel ~ a + b", **clusters), False
    yield "margin", fit(f"y ~ {terms}", method="margin", normalize="norm"), True
    yield "margin_search_no_data", fit("y ~ a + b", C=[0.1, 10], smoothing=[0.01, 1]), False
    yield "smoothing_spline", fit("y ~ a + b", link="smoothing_spline", extrapolate="linear"), True
    yield "linear_spline", fit("y ~ np.log(a) + b", link="linear_spline", clip=True), True
    yield "isotonic", fit("y ~ a + b", link="isotonic", extrapolate="constant"), True
    yield "arrays", SIM(data.y, data[["a", "b", "twice"]]).fit(normalize="a"), True
    yield "confounded", fit("u_shape ~ a + b + proxy"), True
    yield "tied", fit("u_shape ~ a + b + square"), True


def figures(fit, with_data):
    """What a user can read from a fit, as tables of plain values by column."""
    directions = fit.directions
    tables = {
        "coefficients": {"params": fit.params, "bse": fit.bse, "pvalues": fit.pvalues},
        "conf_int": fit.conf_int(),
        "cov_params": fit.cov_params(),
        "prediction": fit.get_prediction(NEW_ROWS).summary_frame(),
        "index": {"index": fit.predict(NEW_ROWS, which="index")},
        "link_band": fit.link_band(np.linspace(*fit.link.domain, 7)),
        "directions": directions.summary_frame(),
        "directions_conf_int": directions.conf_int(),
        "directions_joint_tests": directions.joint_tests(),
        "tests": {name: [t.statistic, t.df, t.pvalue] for name, t in fit.tests.items()},
        "fit": {
            name: [getattr(fit, name)]
            for name in ("nobs", "rsquared", "rsquared_adj", "method", "cov_type", "converged")
        },
    }
    if with_data:
        tables["fitted"] = {"mean": fit.fittedvalues[::10], "resid": fit.resid[::10]}
        for at in "overall", "mean":
            tables[f"effects_{at}"] = fit.get_margeff(at).summary_frame()
    found = {
        name: {str(column): np.asarray(values).tolist() for column, values in table.items()}
        for name, table in tables.items()
    }
    return found | {"summary": re.findall(r"-?\d+\.\d+(?:e[-+]\d+)?", str(fit.summary()))}


def main():
    from simstat.io.storage import VERSION

    folder = FIXTURES / f"version{VERSION}"
    folder.mkdir(exist_ok=True)
    for name, fit, with_data in sample_fits():
        path = folder / f"{name}.sim"
        if not path.exists():
            # Saved before anything is read, so a file with data holds nothing computed on demand.
            fit.save(path, remove_data=not with_data)
            found = figures(SIMResults.load(path), with_data)
            path.with_suffix(".json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main()
