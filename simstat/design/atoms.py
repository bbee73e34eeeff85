"""The smallest parts of a formula, each with the place that it takes in the model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

SHAPES = ("free", "increasing", "decreasing", "verdict")
#: The kinds of term that have coefficients or curves.
PREDICTORS = ("index", "outside")


@dataclass(frozen=True)
class Atom:
    """A column of the data or a Python expression, which evaluates to one operand of a term."""

    expr: str
    is_column: bool
    variables: tuple[str, ...]
    #: These three are its term's, as in ``Term``. While a design is built, there is also the
    #: kind "instrument".
    kind: str = "index"
    shape: str | None = None
    endogenous: bool = False
    #: "offset" or "exposure" if that argument gave it, and not the formula.
    argument: str = ""

    @property
    def name(self) -> str:
        if self.kind == "offset":
            return f"{self.argument or 'offset'}({self.expr})"
        return self.expr if self.shape is None else f"s({self.expr})"


#: The atoms that one term multiplies.
Product = tuple[Atom, ...]


def name_of(term: Sequence[Atom]) -> str:
    return ":".join(atom.name for atom in term)


def variables_of(atoms: Iterable[Atom]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for atom in atoms for name in atom.variables))
