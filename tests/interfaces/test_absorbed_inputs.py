"""Absorbed fixed effects, from the formula to the design and its default clusters."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from simstat import SIM
from simstat.design.dependence import read_covariance

LONG = 10**17


@pytest.fixture(scope="module")
def panel():
    rng, n = np.random.default_rng(2), 300
    columns = {"firm": rng.integers(110, size=n), "year": rng.integers(2000, 2060, n)}
    frame = pd.DataFrame({**columns, "x": rng.normal(size=n), "y": rng.normal(size=n)})
    return frame.assign(count=rng.poisson(0.8, n), event=rng.random(n) < 0.5)


def pruned(data, response, edges):
    """The rows left by dropping one idle group at a time."""
    for way in ("firm", "year"):
        for _, group in data.groupby(way):
            if len(group) == 1 or any((group[response] == edge).all() for edge in edges):
                return pruned(data.drop(group.index), response, edges)
    return data


@pytest.mark.parametrize(
    ("response", "family", "edges"),
    [("y", "auto", []), ("count", "poisson", [0]), ("event", "auto", [0, 1])],
)
def test_idle_rows_are_dropped_until_none_is_left(panel, response, family, edges):
    design = SIM.from_formula(f"{response} ~ x | firm + year", panel, family=family).design
    kept = pruned(panel, response, edges)
    assert design.labels.equals(kept.index)
    assert design.n_singletons + design.n_uninformative == len(panel) - len(kept)
    assert (design.n_uninformative > 0) == bool(edges)
    for term in design.schema.terms[1:]:
        assert list(term.levels) == sorted(set(kept[term.name]))
        codes = design.X[:, term.columns[0]].astype(int)
        np.testing.assert_array_equal(np.array(term.levels)[codes], kept[term.name])


def test_a_repeated_row_is_no_singleton(panel):
    counts = 1 + panel.index % 2
    counted = SIM.from_formula("y ~ x | firm + year", panel, freq_weights=counts).design
    repeated = SIM.from_formula("y ~ x | firm + year", panel.loc[panel.index.repeat(counts)]).design
    assert counted.nobs == repeated.nobs
    assert counted.schema.terms == repeated.schema.terms


@pytest.mark.parametrize(
    "convert",
    [
        lambda ids: ids + LONG,
        lambda ids: ids.map(lambda i: 10**25 + i),
        lambda ids: ids / 4,
        lambda ids: ids.map("{:03d}".format),
        lambda ids: ids.map("1.{:03d}".format),
        lambda ids: ids.astype("category"),
        lambda ids: pd.Timestamp("2020", tz="Asia/Tokyo") + pd.to_timedelta(ids, "D"),
        lambda ids: (pd.Timestamp("2020") + pd.to_timedelta(ids, "D")).dt.date,
        lambda ids: ids.map(lambda i: pd.Period("2000Q1") + i),
    ],
)
def test_identifiers_may_have_any_type(panel, convert):
    expected = SIM.from_formula("y ~ x | firm", panel).design
    data = panel.assign(firm=convert(panel.firm))
    design = SIM.from_formula("y ~ x | firm", data).design
    np.testing.assert_array_equal(design.X, expected.X)
    np.testing.assert_array_equal(design.schema.encode(data)[0][design.rows], design.X)


def test_long_identifiers_never_pass_through_floats(panel):
    ids = [None, *(panel.firm[1:] + LONG)]
    data = pl.DataFrame({"y": panel.y.tolist(), "x": panel.x.tolist(), "firm": ids})
    design = SIM.from_formula("y ~ x | firm", data).design
    np.testing.assert_array_equal(design.X, SIM.from_formula("y ~ x | firm", panel[1:]).design.X)
    np.testing.assert_array_equal(design.schema.encode(data)[0][design.rows], design.X)
    rounded = panel.assign(firm=(panel.firm + LONG).astype(float))
    with pytest.raises(ValueError, match="now holds floats"):
        design.schema.encode(rounded)
    with pytest.raises(ValueError, match="may have been merged"):
        SIM.from_formula("y ~ x | firm", rounded)


def test_stray_spaces_in_identifiers_are_refused(panel):
    data = panel.assign(firm=np.resize(["a", "a ", "b"], 300))
    with pytest.raises(ValueError, match="both 'a' and 'a '"):
        SIM.from_formula("y ~ x | firm", data)
    assert len(SIM.from_formula("y ~ x | C(firm)", data).schema.terms[1].levels) == 3


@pytest.mark.parametrize("term", ["era:event", "era^event", "era ^ event"])
def test_combined_levels_are_pairs(panel, term):
    data = panel.assign(era=panel.year // 5)
    design = SIM.from_formula(f"y ~ x | {term} + I(firm % 3)", data).design
    combined = design.schema.terms[1]
    assert combined.name == "era:event"
    found = [combined.levels[int(code)] for code in design.X[:, 1]]
    assert found == list(zip(data.era, data.event, strict=True))
    [clusters] = read_covariance(design, "cluster", {"groups": term}).groups
    np.testing.assert_array_equal(clusters, design.X[:, 1])


def test_the_training_frame_can_be_encoded_and_a_stranger_cannot():
    data = pd.DataFrame(
        {
            "firm": [*"aaabbb", "single", "no response", None],
            "g": [*"pqppqq", "rare", "p", "p"],
            "y": [1, 2, 3, 5, 4, 7, 1, np.nan, 2],
        }
    )
    schema = SIM.from_formula("y ~ g | firm", data).schema
    assert schema.names == ("g[T.q]", "firm")
    np.testing.assert_array_equal(schema.encode(data)[0][:, 1], [0, 0, 0, 1, 1, 1, *[np.nan] * 3])
    assert np.isnan(schema.encode({"firm": "single", "g": "p"})[0]).all()
    with pytest.raises(ValueError, match="column 'firm' has the level 'c'"):
        schema.encode({"firm": "c", "g": "p"})


def test_effects_that_leave_no_rows_say_so(panel):
    with pytest.raises(ValueError, match="leave 0 rows to fit: 300 are alone"):
        SIM.from_formula("y ~ x | row", panel.assign(row=panel.index))


def test_the_default_clusters_by_the_first_effect_if_it_has_20_levels(panel):
    def default(formula):
        design = SIM.from_formula(formula, panel).design
        return design, read_covariance(design, None, None)

    assert default("y ~ x")[1].kind == "HC3"
    assert default("y ~ x | I(firm % 19) + year")[1].kind == "HC1"
    design, covariance = default("y ~ x | I(firm % 20) + year")
    assert covariance.kind == "cluster"
    np.testing.assert_array_equal(covariance.groups, [panel.firm.iloc[design.rows] % 20])
