"""Writes the sample files of the current format version. Run it once, when that version is made."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from simstat import SIM
from simstat.results.storage import VERSION

rng, n = np.random.default_rng(0), 120
data = pd.DataFrame({"a": rng.uniform(1, 5, n), "b": rng.normal(size=n)})
data["g"], data["firm"] = rng.choice(["u", "v", "w"], n), np.arange(n) % 30
data["y"] = np.exp(np.log(data.a) + 0.3 * data.b + 0.3 * (data.g == "v")) + rng.normal(0, 0.3, n)
data["choice"] = np.where(data.y + rng.normal(size=n) > 3, "yes", "no")

terms = "np.log(a) + poly(b, 2) + g"
clustered = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
fits = {
    "with_data": SIM.from_formula(f"y ~ {terms}", data, weights="a").fit(**clustered),
    "without_data": SIM.from_formula("y ~ scale(a) + bs(b, df=4) + C(g)", data).fit(),
    "margin": SIM(data.choice, data[["a", "b"]]).fit("margin", link="isotonic"),
}
expected = {"new": {"a": [1.5, 3.0, 9.0], "b": [-1.0, 0.0, 1.0], "g": ["u", "v", "w"]}}
folder = Path(__file__).parents[1] / "tests" / "results" / "fixtures"
for name, fit in fits.items():
    prediction = fit.get_prediction(pd.DataFrame(expected["new"])).summary_frame()
    found = {"prediction": prediction, "params": fit.params, "bse": fit.bse}
    found["directions"] = fit.directions.params
    if name == "with_data":
        found["effects"] = fit.get_margeff().margeff
    expected[name] = {
        key: json.loads(v.to_json(orient="values", double_precision=15)) for key, v in found.items()
    }
    fit.save(folder / f"version{VERSION}_{name}.sim", remove_data=name != "with_data")
(folder / f"version{VERSION}.json").write_text(json.dumps(expected) + "\n")
