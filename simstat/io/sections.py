"""The keys of format version 2, each beside the attribute that it holds.

The keys, on the left, are the format and never change. The attributes, on the right, follow the
code. A form without a class holds some of the attributes of an object that has several sections.
"""

from simstat.estimation.departures import Departure
from simstat.estimation.record import RowState
from simstat.index.estimate import MarginReport
from simstat.inference.assess import Inference
from simstat.inference.curves import CurveTests
from simstat.inference.instruments import FirstStage
from simstat.inference.likelihood import Likelihood
from simstat.inference.residuals import Noise
from simstat.io.direction_keys import DIRECTIONS
from simstat.io.forms import AS_IS, ByName, Each, Fields, Named, OneOf
from simstat.links.basis import Basis
from simstat.links.criterion import Curve, Penalty
from simstat.links.data import Whitening
from simstat.links.link import Link
from simstat.links.score_tests import TestResult
from simstat.sums.sandwich import Covariance
from simstat.terms.base import Side
from simstat.terms.control import Control
from simstat.terms.model import Terms
from simstat.terms.spline import Spline
from simstat.terms.straight import Straight

_TUPLE = Each()

# The estimate

_BASIS = Fields(Basis, breaks="breaks", pieces="table", penalty="penalty", increasing="monotone")
_PENALTY = Fields(
    Penalty, to_term="to_term", roughness="roughness", constraints="constraints", weights="weights"
)
_SPLINE = Fields(
    Curve,
    basis=("basis", _BASIS),
    coefficients="coef",
    smoothing="smoothing",
    direction="direction",
).optional(outside="outside", absorbed_effects="effects", penalties=("penalties", Each(_PENALTY)))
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
).optional(increasing="monotone")
_WHITENING = Fields(Whitening, centre="centre", whitener="whitener")
TERM = OneOf(
    straight=Fields(Straight, columns="columns"),
    spline=Fields(
        Spline,
        columns="columns",
        shape="shape",
        breaks="breaks",
        pieces="table",
        polygon="polygon",
        roughness="bend_roughness",
    ),
)
_SIDE = Fields(Side, terms=("terms", Each(TERM)))
_TERMS = Fields(
    Terms,
    index=("index", _SIDE),
    outside=("outside", _SIDE),
    offsets="offsets",
    absorbed="absorbed",
    absorbed_levels=("sizes", _TUPLE),
    endogenous="endogenous",
    exogenous="exogenous",
)
_CONTROL = Fields(Control, residuals="residuals", shares="shares", size="size")
#: The kinds of block that this release can read.
BLOCKS = {
    "index": Fields(coefficients="coef", centre="centre", whitener="whitener", aliased="aliased"),
    "link": Fields(
        spline=("curve", _SPLINE), function=("link", _FUNCTION), chose_smoothing="chose_smoothing"
    ),
    "index_mean": Fields(),
    "index_sd": Fields(),
}
#: Those that a straight index of all the columns does without.
FURTHER_BLOCKS = {
    "terms": Fields(terms=("given_terms", _TERMS)),
    "outside": Fields(columns=("outside_whitening", _WHITENING)),
    "first_stage": Fields(control=("control", _CONTROL)),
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
).optional(softened="softened")
_TEST = Fields(TestResult, statistic="statistic", df="df", pvalue="pvalue", reason="reason")
_CURVE_TESTS = Fields(
    CurveTests, df="df", flat=("flat", _TEST), straight=("straight", _TEST), reason="reason"
)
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
).optional(
    cluster_columns=("cluster_whitening", _WHITENING),
    curves=("curves", Each(_CURVE_TESTS)),
    first_stages=("first_stages", Each(Fields(FirstStage, name="name", F="F", df="df"))),
    coefficients_covariance="other_cov",
    exogeneity_test=("exogeneity", _TEST),
)

# The rows

SAMPLE = Fields(
    nobs="nobs",
    missing="n_missing",
    zero_weight="n_zero_weight",
    weighted="weighted",
    counted="n_counted",
).optional(singletons="n_singletons", uninformative="n_uninformative")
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
ROW_STATE = Fields(RowState, dependence=("covariance", _DEPENDENCE), weights="weights").optional(
    directions_by_variable="by_variable"
)

# What has been worked out from the rows

_LIKELIHOOD = Fields(
    Likelihood,
    family="family",
    nobs="nobs",
    parameters="parameters",
    llf="llf",
    llnull="llnull",
    glm_llf="glm_llf",
    glm_llnull="glm_llnull",
    deviance="deviance",
    null_deviance="null_deviance",
    pearson_chi2="pearson_chi2",
    rmse="rmse",
)
_DEPARTURE = Fields(
    Departure,
    name="name",
    term="term",
    statistic="statistic",
    df="df",
    pvalue="pvalue",
    share="share",
    reason="reason",
)
_EFFECTS = Named(
    absent=AS_IS,
    names=_TUPLE,
    variables=_TUPLE,
    baselines=_TUPLE,
    reasons=_TUPLE,
    values=AS_IS,
    errors=AS_IS,
    df=AS_IS,
)
#: Each key, with the method of ``Record`` whose value it holds. Any of them may be absent.
DERIVED = {
    "rsquared": ("rsquared", AS_IS),
    "likelihood": ("likelihood", _LIKELIHOOD),
    "index_quantiles": ("index_quantiles", ByName(index=AS_IS)),
    "link_tests": ("link_tests", Named(straight=_TEST, specification=_TEST)),
    "lack_of_fit": ("lack_of_fit", Each(_DEPARTURE, list)),
    "dominant_rows": ("dominant_rows", Each(Named(label=AS_IS, column=AS_IS), list)),
    "noise": (
        "noise",
        Fields(Noise, log_scale=("log_scale", _SPLINE), quantiles="quantiles").optional(
            variance=("variance", _TUPLE)
        ),
    ),
    "directions": ("directions", DIRECTIONS),
    # The summary's own, which ``results`` puts there.
    "average_effects": ("effects", _EFFECTS),
}
