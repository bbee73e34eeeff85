"""The keys of a saved design, as in :mod:`simstat.io.sections`."""

from typing import Any

from simstat.design.absorbed import Groups
from simstat.design.atoms import Atom
from simstat.design.column_types import ColumnType
from simstat.design.design import Term
from simstat.design.encoders import ColumnEncoder
from simstat.design.formula import FormulaEncoder
from simstat.io import codec
from simstat.io.forms import AS_IS, ByName, Each, Fields


class _Levels(Each):
    """The levels of an absorbed term, with text for any value that the format cannot hold."""

    def _write(self, value: Any) -> Any:
        if value and isinstance(value[0], tuple):
            return list(zip(*map(codec.labels, zip(*value, strict=True)), strict=True))
        return codec.labels(value)


_TUPLE, _LEVELS = Each(), _Levels()

RESPONSE = Fields(name="response", levels=("levels", _TUPLE))
_TERM = Fields(
    Term,
    name="name",
    columns=("columns", _TUPLE),
    variables=("variables", _TUPLE),
    categorical="categorical",
).optional(kind="kind", shape="shape", endogenous="endogenous", levels=("levels", _LEVELS))
PREDICTORS = Fields(
    formula="formula", names=("names", _TUPLE), terms=("terms", Each(_TERM))
).optional(instruments=("instruments", _TUPLE))
_ATOM = Fields(
    Atom, source="expr", is_column="is_column", variables=("variables", _TUPLE)
).optional(kind="kind", shape="shape", endogenous="endogenous", argument="argument")
_GROUPS = Fields(Groups, name="name", levels=("levels", _LEVELS), dropped=("dropped", _LEVELS))
ENCODERS = {
    "columns": Fields(
        ColumnEncoder, inputs=("inputs", _TUPLE), intercept="intercept", named="named"
    ).optional(offsets=("offsets", Each(_ATOM))),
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
    ).optional(absorbed=("groups", Each(_GROUPS))),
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
