"""The keys of format version 2, each beside the attribute that it holds.

The keys, on the left, are the format and never change. The attributes, on the right, follow the
code. A form without a class holds some of the attributes of an object that has several sections.
"""

from simstat.design.column_types import ColumnType
from simstat.design.design import Term
from simstat.design.encoders import ColumnEncoder
from simstat.design.formula import Atom, FormulaEncoder
from simstat.directions.check import Check
from simstat.directions.linear import LinearFit
from simstat.estimation.directions import DirectionFit
from simstat.estimation.record import RowState
from simstat.estimation.roles import ColumnRoles
from simstat.index.estimate import MarginReport
from simstat.inference.assess import Inference
from simstat.inference.residuals import Noise
from simstat.io.forms import AS_IS, ByName, Each, Fields, Named
from simstat.links.basis import Basis
from simstat.links.criterion import Curve
from simstat.links.link import Link
from simstat.links.score_tests import TestResult
from simstat.sums.sandwich import Covariance

_TUPLE = Each()

# The columns

RESPONSE = Fields(name="response", levels=("levels", _TUPLE))
_TERM = Fields(
    Term,
    name="name",
    columns=("columns", _TUPLE),
    variables=("variables", _TUPLE),
    categorical="categorical",
)
PREDICTORS = Fields(formula="formula", names=("names", _TUPLE), terms=("terms", Each(_TERM)))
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

# The estimate

_BASIS = Fields(Basis, breaks="breaks", pieces="table", penalty="penalty", increasing="monotone")
_SPLINE = Fields(
    Curve,
    basis=("basis", _BASIS),
    coefficients="coef",
    smoothing="smoothing",
    direction="direction",
)
_FUNCTION = Fields(
    Link,
    kind="kind",
    family="family",
    breaks="breaks",
    pieces="pieces",
    domain=("domain", _TUPLE),
    index_origin="origin",
    index_unit="unit",
    response_origin="offset",
    response_unit="spread",
    df="df",
    smoothing="smoothing",
    extrapolate="extrapolate",
    onset="onset",
    clip=("bounds", _TUPLE),
    support=("support", _TUPLE),
)
#: The kinds of block that this release can read.
BLOCKS = {
    "index": Fields(coefficients="coef", centre="centre", whitener="whitener", aliased="aliased"),
    "link": Fields(
        spline=("curve", _SPLINE), function=("link", _FUNCTION), chose_smoothing="chose_smoothing"
    ),
    "index_mean": Fields(),
    "index_sd": Fields(),
}
_MARGIN = Fields(
    MarginReport,
    cost="C",
    power="power",
    epsilon="epsilon",
    solver="solver",
    pivots="pivots",
    gap="gap",
    rows="rows",
    remedy="remedy",
    search="search",
    costs="costs",
    smoothings="smoothings",
    errors="errors",
)
ESTIMATION = Fields(
    method="method",
    loss="loss",
    cutoff="cutoff",
    converged="converged",
    iterations="iterations",
    margin=("margin", _MARGIN),
    variance_weights="weighting",
    variance_model=("first_stage", Named(mean=_SPLINE, scale=_SPLINE)),
    other_optima=("rivals", Each(Named(spline=_SPLINE, standing=AS_IS))),
)
_TEST = Fields(TestResult, statistic="statistic", df="df", pvalue="pvalue", reason="reason")
INFERENCE = Fields(
    Inference,
    cov_type="cov_type",
    description="description",
    df="df",
    signal_test=("signal", _TEST),
    covariance="cov",
    unsupported_columns="unsupported",
    reason="reason",
    index_reason="index_reason",
    average_slope=("slope", Named(gradient=AS_IS, variance=AS_IS)),
    cluster_support=("clusters", Named(df=AS_IS, lone=AS_IS)),
)

# The rows

SAMPLE = Fields(
    nobs="nobs",
    missing="n_missing",
    zero_weight="n_zero_weight",
    weighted="weighted",
    counted="n_counted",
)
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
)
_DEPENDENCE = Fields(
    Covariance,
    cov_type="kind",
    groups=("groups", _TUPLE),
    maxlags="maxlags",
    use_correction="use_correction",
    counts_clusters="counts_clusters",
    reps="reps",
    seed="seed",
    n_jobs="n_jobs",
    progress="progress",
)
ROW_STATE = Fields(RowState, dependence=("covariance", _DEPENDENCE), weights="weights")

# What has been worked out from the rows

_ROLES = Fields(
    ColumnRoles,
    response="response",
    level="level",
    gap="gap",
    names="names",
    barred="barred",
    joint=("joint", ByName(columns=AS_IS)),
    inputs="inputs",
    carriers="carriers",
    orientations="orientations",
    named="named",
)
_LINEAR = Fields(
    LinearFit,
    nobs="nobs",
    columns="kept",
    sd="sd",
    slopes="coef",
    covariance="cov",
    unit_covariance="unit_cov",
    pinned="pinned",
    alias="alias",
    constant="constant",
    clusters="clusters",
    dominant_position="dominant",
    df="df",
)
_CHECK = Fields(
    Check,
    slopes="slope",
    errors="bse",
    df="df",
    rise="rise",
    fall="fall",
    tied="tied",
    terms="terms",
    limit="limit",
    trimmed="trimmed",
)
_DIRECTIONS = Fields(
    lambda check, **others: DirectionFit(deferred_check=check, **others),
    columns=("roles", _ROLES),
    linear=("linear", _LINEAR),
    check=("check", _CHECK),
    cov_type="cov_type",
    description="cov_label",
    alpha="alpha",
    dominant_row="dominant",
)
#: Each key, with the method of ``Record`` whose value it holds. Any of them may be absent.
DERIVED = {
    "rsquared": ("rsquared", AS_IS),
    "index_quantiles": ("index_quantiles", ByName(index=AS_IS)),
    "link_tests": ("link_tests", Named(straight=_TEST, specification=_TEST)),
    "dominant_rows": ("dominant_rows", Each(Named(label=AS_IS, column=AS_IS), list)),
    "noise": ("noise", Fields(Noise, log_scale=("log_scale", _SPLINE), quantiles="quantiles")),
    "directions": ("directions", _DIRECTIONS),
}
