"""Refusing sets of terms whose parts could not be told apart."""

from collections.abc import Sequence

from simstat.design.atoms import PREDICTORS, Product, name_of, variables_of


def check_terms(terms: Sequence[Product]) -> None:
    index, outside = ([t for t in terms if t[0].kind == kind] for kind in PREDICTORS)
    if terms and not index:
        raise ValueError(
            "formula has no term left in the index; at least one predictor must be inside the link"
        )
    inside = variables_of(atom for term in index for atom in term)
    for name in variables_of(atom for term in outside for atom in term):
        if name in inside:
            raise ValueError(
                f"formula: {name!r} is both inside and outside the link. The link can absorb a "
                "term outside it that the index also holds, so the two could not be told apart; "
                "keep it in one place"
            )
    _check_instruments(terms)
    seen: dict[frozenset[str], Product] = {}
    for term in index + outside:
        if (other := seen.setdefault(_operands(term), term)) is not term:
            raise ValueError(
                f"formula has {term[0].expr!r} twice, as {name_of(other)} and {name_of(term)}; a "
                "curve includes the straight line, so keep one s() alone"
            )
    offsets = [name_of(term) for term in terms if term[0].kind == "offset"]
    if len(set(offsets)) < len(offsets):
        raise ValueError("the same offset is given both in the formula and by offset=")


def _operands(term: Product) -> frozenset[str]:
    return frozenset(atom.expr for atom in term)


def _check_instruments(terms: Sequence[Product]) -> None:
    regressors = {_operands(term) for term in terms if term[0].kind in PREDICTORS}
    instruments = [term for term in terms if term[0].kind == "instrument"]
    for term in instruments:
        if _operands(term) in regressors:
            raise ValueError(
                f"formula: the instrument {name_of(term)} is also a regressor. Exogenous "
                "regressors join the first stage anyway; list only the excluded instruments"
            )
    exogenous = [t for t in terms if t[0].kind in PREDICTORS and not t[0].endogenous]
    for endogenous in (term for term in terms if term[0].endogenous):
        for term in exogenous + instruments:
            if set(variables_of(endogenous)) <= set(variables_of(term)):
                raise ValueError(
                    f"formula: {name_of(term)} is made from the endogenous {name_of(endogenous)}, "
                    "so it is not exogenous; put it before the tilde in the brackets, or leave "
                    "it out"
                )
