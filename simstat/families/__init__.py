"""The families: how a response is prepared, its loss, and the scale on which its mean is fitted."""

from simstat._types import Floats
from simstat.families.base import Family
from simstat.families.binomial import Binomial
from simstat.families.gaussian import Gaussian
from simstat.families.huber import Huber
from simstat.sums import moments


def named(name: str) -> Family:
    """The family that a saved fit or a link names."""
    return Family.registry[name]()


def for_response(y: Floats, loss: str) -> Family:
    """The likelihood if ``y`` is two-valued, and otherwise the ``loss`` asked for."""
    if moments.two_values(y):
        return Binomial()
    return Huber() if loss == "huber" else Gaussian()
