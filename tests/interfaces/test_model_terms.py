"""Curves, terms outside the link and instruments, from the formula's text to the design."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from simstat import SIM
from simstat.design import build


def described(model):
    return [(term.name, term.kind, term.shape) for term in model.schema.terms]


def test_columns_stand_in_the_order_of_their_kinds(people):
    formula = (
        "y ~ offset(b / 2) + outside(C(g) + s(educ)) + s(log(age), shape='increasing') + a | firm"
    )
    model = SIM.from_formula(formula, people)
    assert described(model) == [
        ("s(log(age))", "index", "increasing"),
        ("a", "index", None),
        ("C(g)", "outside", None),
        ("s(educ)", "outside", "free"),
        ("offset(b / 2)", "offset", None),
        ("firm", "absorbed", None),
    ]
    assert model.exog_names == ["s(log(age))", "a", "C(g)[T.q]", "C(g)[T.r]", "s(educ)"]
    kept = people.iloc[model.design.rows]
    expected = np.column_stack([np.log(kept.age), kept.a, kept.g == "q", kept.g == "r", kept.educ])
    np.testing.assert_array_equal(model.exog, expected)
    np.testing.assert_array_equal(model.design.X[:, 5], kept.b / 2)
    np.testing.assert_array_equal(model.schema.encode(kept)[0], model.design.X)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("a + outside(b * u)", ["a", "b", "u", "b:u"]),
        ("a + outside(b) + outside(b + g)", ["a", "b", "g[T.q]", "g[T.r]"]),
        ("(s(a) + b)", ["s(a)", "b"]),
        ("s(a+b) + s( u ) + s(u)", ["s(a + b)", "s(u)"]),
        ("s(a) + s(b) - s(a)", ["s(b)"]),
        ("s(age) + I(age >= 65) + age:u", ["s(age)", "I(age >= 65)", "age:u"]),
        ('s(np.clip(a, -1, 1), shape = "verdict")', ["s(np.clip(a, -1, 1))"]),
        ("I(u | v) + I(~u) + I(g == 's(x)|~')", ["I(u | v)", "I(~u)", "I(g == 's(x)|~')"]),
    ],
)
def test_marked_terms_mix_with_the_other_syntax(people, terms, names):
    assert SIM.from_formula(f"y ~ {terms}", people).exog_names == names


def test_names_that_look_like_the_syntax_are_only_names(people):
    names = {"a": "s", "b": "outside", "age": "s(x) | ~[", "educ": "Solar.R"}
    data = people[[*names, "y"]].rename(columns=names)
    formula = "y ~ s(s) + s(`s(x) | ~[`) + s(Solar.R) + outside(outside)"
    for s in (3, np.sin, np.zeros(400)):
        model = SIM.from_formula(formula, data, context={"s": s, "outside": s})
        np.testing.assert_array_equal(model.exog, people[["a", "age", "educ", "b"]])


def test_a_dot_stands_for_the_columns_with_no_other_place(people):
    data = people[["y", "a", "b", "age", "educ", "income", "firm"]]
    model = SIM.from_formula("y ~ . + s(age) + outside(educ) | firm", data, offset="income")
    assert model.exog_names == ["a", "b", "s(age)", "educ"]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(g)", r"s\(g\) needs one numeric column, but g is a factor"),
        ("s(C(educ))", "is a factor"),
        ("s(bs(a, df=4))", "has 4 columns"),
        ("s(a):b", r"s\(a\) cannot be part of an interaction"),
        ("a + outside(b) * u", "cannot be part of an interaction"),
        ("log(s(a))", r"s\(\) must be a term of its own"),
        ("s(s(a))", "cannot stand inside"),
        ("b + s(outside(a))", "cannot stand inside"),
        ("s(a, k=5)", "has 'k=5'"),
        ("s(a, b)", "one variable and shape="),
        ("s()", "needs a variable"),
        ("s(a, shape='convex')", "must be one of 'free'.*got 'convex'"),
        ("s(a, shape=increasing)", "in quotes"),
        ("a + s(a)", "'a' twice"),
        ("s(a) + s(a, shape='increasing')", "'a' twice"),
        ("a + b + outside(a)", "'a' is both inside and outside the link. The link can absorb"),
        ("s(a) + outside(I(a > 0))", "both inside and outside"),
        ("outside(a)", "no term left in the index"),
        ("1 | firm", "no term left in the index"),
        ("a + outside(b, u)", "one argument"),
        ("a + outside(outside(b))", "ordinary terms or curves"),
        ("a + offset(g)", "is a factor"),
        ("a + outside(y)", "the response among its predictors"),
        ("s(nowhere)", "no column 'nowhere'"),
        ("a + s(b - b.mean())", "reads other rows"),
        ("a + outside(b", "formula"),
        ("a | firm | b ~ age", r"\[endogenous ~ instruments\]"),
        ("a |", "name the fixed effects"),
        ("a | s(age)", "term of its own"),
        ("a | firm[b]", "varying slopes"),
        ("a + [b + educ ~ age]", "too few instruments: 1 for 2"),
        ("a + [b ~ 1]", "too few instruments: 0 for 1"),
        ("a + [b ~ a + age]", "instrument a is also a regressor"),
        ("a + [b ~ b]", "also a regressor"),
        ("a + [b ~ y]", "the response among"),
        ("a + b + [b ~ age]", "not exogenous"),
        ("a + I(b**2) + [b ~ age]", "not exogenous"),
        ("a + outside([b ~ age])", "cannot be outside the link"),
        ("a + [outside(b) ~ age]", "cannot be outside the link"),
        ("a + [g ~ age + b]", "a factor with 2 columns"),
        ("a + [b ~ s(age)]", "first stage is linear"),
        ("[a ~ educ] + [b ~ age]", "in one"),
    ],
)
def test_a_formula_that_cannot_be_fitted_says_why(people, terms, message):
    with pytest.raises(ValueError, match=message):
        SIM.from_formula(f"y ~ {terms}", people)


def test_instruments_stay_out_of_the_columns(people):
    data = people.assign(age=people.age.where(people.index != 7))
    model = SIM.from_formula("y ~ a + [s(b) + educ ~ log(age) + g] | firm", data)
    design, kept = model.design, people.iloc[model.design.rows]
    assert [term.endogenous for term in model.schema.terms] == [False, True, True, False]
    assert model.schema.instruments == ("log(age)", "g[T.q]", "g[T.r]")
    assert design.n_missing == 1
    assert 7 not in design.rows
    np.testing.assert_array_equal(
        design.instruments, np.column_stack([np.log(kept.age), kept.g == "q", kept.g == "r"])
    )
    new = kept[["a", "b", "educ", "firm"]]
    np.testing.assert_array_equal(model.schema.encode(new)[0], design.X)


def test_instruments_do_not_repeat_the_regressors_dummies(people):
    design = SIM.from_formula("y ~ g + [b ~ g:edu]", people).design
    both = np.column_stack([np.ones(400), design.X, design.instruments])
    assert np.linalg.matrix_rank(both) == both.shape[1] == 10


def test_every_container_gives_the_same_design(people):
    data = people[["y", "a", "b", "age", "educ", "firm", "g"]]
    formula = "y ~ s(a) + [b ~ age] + outside(g) | firm"
    expected = SIM.from_formula(formula, data, offset="educ").design
    lists = data.to_dict("list")
    for other in (lists, pl.DataFrame(lists)):
        design = SIM.from_formula(formula, other, offset="educ").design
        np.testing.assert_array_equal(design.X, expected.X)
        np.testing.assert_array_equal(design.instruments, expected.instruments)
        np.testing.assert_array_equal(design.schema.encode(other)[0][design.rows], design.X)


@pytest.mark.parametrize("columns", [["a", "b", "age"], ["a", "b", "age", "g"]])
def test_curves_of_a_table_are_those_of_a_formula(people, columns):
    design = build.from_arrays(people.y, people[columns], curves={0: "increasing", "age": "free"})
    terms = " + ".join(["s(a, shape='increasing')", "b", "s(age)", *columns[3:]])
    expected = SIM.from_formula(f"y ~ {terms}", people).design
    assert design.schema.terms == expected.schema.terms
    assert design.schema.names == expected.schema.names
    np.testing.assert_array_equal(design.schema.encode(people)[0], expected.X)


def test_a_curves_position_counts_the_intercept(people):
    X = np.column_stack([np.ones(400), people.a, people.b])
    assert build.from_arrays(people.y, X, curves=[2]).schema.names == ("x2", "s(x3)")


@pytest.mark.parametrize(
    ("curves", "message"),
    [
        (["c"], "curves has 'c'"),
        ([2], "curves has 2"),
        ([True, False], "curves has True"),
        ({"a": "up"}, "shape of 'a'"),
        ({"a": "free", 0: "increasing"}, "two shapes"),
        (["g"], "is a factor"),
    ],
)
def test_bad_curves_are_refused(people, curves, message):
    with pytest.raises(ValueError, match=message):
        build.from_arrays(people.y, people[["a", "g"]], curves=curves)


def test_curves_need_dense_predictors(people):
    with pytest.raises(ValueError, match="exog is sparse"):
        build.from_arrays(people.y, sparse.csr_array(pd.DataFrame(people.a)), curves=[0])
