"""The keys of saved directions, as in :mod:`simstat.io.sections`."""

from simstat.directions.check import Check
from simstat.directions.linear import LinearFit
from simstat.estimation.directions import DirectionFit
from simstat.estimation.roles import ColumnRoles
from simstat.io.forms import AS_IS, ByName, Fields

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
).optional(rows="rows", withheld="withheld", within="within")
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
DIRECTIONS = Fields(
    lambda check, **others: DirectionFit(deferred_check=check, **others),
    columns=("roles", _ROLES),
    linear=("linear", _LINEAR),
    check=("check", _CHECK),
    cov_type="cov_type",
    description="cov_label",
    alpha="alpha",
    dominant_row="dominant",
)
