"""Columns that enter as they are."""

from simstat._types import Floats
from simstat.terms.base import Term


class Straight(Term):
    def matrix(self, values: Floats) -> Floats:
        return values

    def rates(self, values: Floats, rates: Floats) -> Floats:
        return rates
