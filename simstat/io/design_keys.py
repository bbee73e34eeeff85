"""The keys of a saved design, as in :mod:`simstat.io.sections`."""

from simstat.design.column_types import ColumnType
from simstat.design.design import Term
from simstat.design.encoders import ColumnEncoder
from simstat.design.formula import Atom, FormulaEncoder
from simstat.io.forms import AS_IS, ByName, Each, Fields

_TUPLE = Each()

RESPONSE = Fields(name="response", levels=("levels", _TUPLE))
_TERM = Fields(
    Term,
    name="name",
    columns=("columns", _TUPLE),
    variables=("variables", _TUPLE),
    categorical="categorical",
).optional(kind="kind", shape="shape", endogenous="endogenous", levels=("levels", _TUPLE))
PREDICTORS = Fields(
    formula="formula", names=("names", _TUPLE), terms=("terms", Each(_TERM))
).optional(instruments=("instruments", _TUPLE))
_ATOM = Fields(Atom, source="expr", is_column="is_column", variables=("variables", _TUPLE))
ENCODERS = {
    "columns": Fields(
        ColumnEncoder, inputs=("inputs", _TUPLE), intercept="intercept", named="named"
    ),
    "formula": Fields(
        FormulaEncoder,
        products=("products", Each(Each(_ATOM))),
        inputs=("inputs", _TUPLE),
        constants=("context", ByName(value=AS_IS)),
        levels=("levels", ByName(levels=AS_IS)),
        transforms=("transform_state", ByName(state=AS_IS)),
        categorical=("categorical", _TUPLE),
        types=("types", ByName(type=Fields(ColumnType, kind="kind", template="template"))),
        borrowed=("borrowed", ByName(module=AS_IS)),
        unproven=("unproven", _TUPLE),
        width="width",
    ),
}
DATA = Fields(
    response="y",
    predictors="X",
    weights="weights",
    counts="counts",
    labels="input_labels",
    labelled="labelled",
    kept="rows",
    missing="n_missing",
    variables="variables",
).optional(
    instruments="instruments",
    trials="trials",
    singletons="n_singletons",
    uninformative="n_uninformative",
)
