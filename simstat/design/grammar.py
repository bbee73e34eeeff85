"""A formula's text, split into its response and the terms of each kind.

formulaic expands the operators. What it does not know is read here: ``s()``, ``outside()``,
``offset()``, ``cbind()``, ``[endogenous ~ instruments]`` and ``| absorbed``.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import types as syntax

from simstat._checks import check_choice
from simstat.design.atoms import SHAPES, Atom, Product
from simstat.design.expressions import QUOTED, Expression

#: The calls that say where a term acts. They are syntax, whatever else goes by these names.
_MARKERS = ("s", "outside", "offset")
_ORDER = ("index", "outside", "instrument", "offset", "absorbed")
_DOT = re.compile(r"(?<![\w.)\]])\.(?![\w.])")
# A bracket, with the name before it if it opens a call or a subscript.
_OPENING = re.compile(r"([\w.]*)([(\[{])")
_INSTRUMENTED = "y ~ x + [endogenous ~ instruments] | absorbed"


class Parsed(NamedTuple):
    """Atoms whose ``variables`` are yet to be told from the caller's other names."""

    #: The response, or the successes and the failures.
    left: tuple[Product, ...]
    #: In the order of the design's columns, with any instruments before the offsets.
    right: tuple[Product, ...]
    #: Whether ``cbind()`` says that the response is successes and failures.
    counts_trials: bool


def parse(formula: str, names: list[str], reserved: Collection[str] = ()) -> Parsed:
    """Read a formula for data with these column names. A dot leaves out the ``reserved`` ones."""
    if not isinstance(formula, str) or "~" not in formula:
        raise ValueError(f"formula must be text like 'y ~ x1 + x2'; got {formula!r}")
    return _parse(formula, tuple(names), frozenset(reserved))


# One formula is often fitted to many groups, folds or draws, and formulaic takes a millisecond.
@lru_cache(maxsize=128)
def _parse(formula: str, names: tuple[str, ...], reserved: frozenset[str]) -> Parsed:
    if "1" in names and re.search(r"(?<![\w.])\.(?![\w.])|`1`", formula):
        raise ValueError("formula: a column named '1' would be read as the intercept; rename it")
    sides = _split(formula, "~")
    parts = _split(sides[-1], "|")
    if len(sides) != 2 or len(parts) > 2:
        raise ValueError(
            "formula must have one response and one set of predictors; with instruments and "
            f"fixed effects it reads {_INSTRUMENTED!r}"
        )
    reader = _Reader(list(names))
    left, counts_trials = reader.response(sides[0])
    absorbed = reader.absorbed(parts[1]) if len(parts) == 2 else []
    taken = {*reserved, *names_in([*left, *absorbed])}
    right = sorted(reader.predictors(parts[0], taken), key=lambda term: _ORDER.index(term[0].kind))
    return Parsed(tuple(left), (*right, *absorbed), counts_trials)


def names_in(terms: Collection[Product]) -> set[str]:
    """The names that the terms use as values."""
    return {name for term in terms for atom in term for name in _names(atom, called=False)}


def _names(atom: Atom, *, called: bool) -> set[str]:
    if atom.is_column:
        return set() if called else {atom.expr}
    return {name for name, path in Expression(atom.expr).mentions() if is_called(path) == called}


def is_called(path: list[ast.AST]) -> bool:
    """Whether the name at the start of a path from ``Expression.mentions`` is being called."""
    return len(path) > 1 and getattr(path[1], "func", None) is path[0]


def _masked(text: str) -> str:
    """``text`` with each string and quoted name blanked out, letter for letter."""
    return QUOTED.sub(lambda match: "_" * len(match[0]), text)


def _outermost(text: str) -> Iterator[tuple[int, str]]:
    """The characters that no bracket or quote encloses, and the outermost closing brackets."""
    depth = 0
    for position, character in enumerate(_masked(text)):
        depth += (character in "([{") - (character in ")]}")
        if not depth:
            yield position, character


def _split(text: str, separator: str) -> list[str]:
    cuts = [position for position, character in _outermost(text) if character == separator]
    return [text[start + 1 : stop] for start, stop in zip([-1, *cuts], [*cuts, None], strict=True)]


def _brackets(text: str) -> Iterator[tuple[str, str, slice]]:
    """The calls, and the brackets with a tilde: each one's name or "[", contents and place."""
    masked, position = _masked(text), 0
    while match := _OPENING.search(masked, position):
        opening = match.start(2)
        length = next((at for at, _ in _outermost(text[opening:])), None)
        if length is None:
            return
        inside, position = text[opening + 1 : opening + length], opening + length + 1
        place = slice(match.start(), position)
        if match[1] and match[2] == "(":
            yield match[1], inside, place
        elif match[0] == "[" and len(_split(inside, "~")) > 1:
            yield "[", inside, place
        elif match[0] in ("(", "["):
            # These only group terms, so the search goes on within them.
            position = opening + 1


def _expand(text: str, available: list[str], ordering: Any = "degree") -> list[Product]:
    """The terms that formulaic makes of one side of a formula, without the intercept."""
    scope = {"__formulaic_variables_available__": available}
    try:
        parsed = Formula(text, _context=scope, _ordering=ordering)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"formula: {error}\nPut unusual column names in `backticks`.") from error
    if not isinstance(parsed, SimpleFormula):
        raise ValueError(
            f"formula: cannot read {text.strip()!r}; a formula reads {_INSTRUMENTED!r}"
        )
    method, terms = syntax.Factor.EvalMethod, [term.factors for term in parsed if term != "1"]
    if any(factor.eval_method is method.LITERAL for term in terms for factor in term):
        raise ValueError("formula: write a multiple of a column as I(2 * x)")
    products = [tuple(Atom(f.expr, f.eval_method is method.LOOKUP, ()) for f in t) for t in terms]
    for atom in (atom for term in products for atom in term):
        if nested := _names(atom, called=True).intersection(_MARKERS):
            raise ValueError(
                f"formula: {min(nested)}() must be a term of its own among the predictors, "
                f"but stands in {atom.expr}"
            )
    return products


def _marked(terms: list[Product], **role: Any) -> list[Product]:
    return [tuple(replace(atom, **role) for atom in term) for term in terms]


def _is_plain(terms: list[Product], *, curves: bool) -> bool:
    """Whether the terms are all exogenous ones of the index."""
    return all(
        atom.kind == "index" and not atom.endogenous and (curves or atom.shape is None)
        for atom, *_ in terms
    )


class _Reader:
    def __init__(self, columns: list[str]) -> None:
        self.columns = columns
        self.has_instruments = False

    def response(self, text: str) -> tuple[list[Product], bool]:
        text = text.strip()
        for name, inside, place in _brackets(text):
            if name == "cbind" and text[place] == text:
                if len(arguments := _split(inside, ",")) != 2:
                    raise ValueError("formula: cbind() takes the successes and the failures")
                return [(self._value(argument, text),) for argument in arguments], True
        terms = _expand(text, self.columns, "none")
        if len(terms) not in (1, 2) or any(len(term) > 1 for term in terms):
            raise ValueError("formula must have exactly one response")
        return terms, False

    def absorbed(self, text: str) -> list[Product]:
        if not text.strip() or _DOT.search(_masked(text)):
            raise ValueError("formula: name the fixed effects after the bar, as in '| firm + year'")
        terms = _expand(":".join(_split(text, "^")), self.columns, "none")
        for atom in (atom for term in terms for atom in term if not atom.is_column):
            slope = re.fullmatch(r"\w+\[+(\w+)[\w, ]*\]+", atom.expr)
            if slope and slope[1] in self.columns:
                raise ValueError(f"formula: varying slopes such as {atom.expr} cannot be absorbed")
        return _marked(terms, kind="absorbed")

    def predictors(self, text: str, taken: set[str]) -> list[Product]:
        """The terms in ``text``. A dot stands for the columns that have no other place."""
        # formulaic sees a plain name in the place of each marked part.
        marked: dict[str, list[Product]] = {}
        sources: dict[str, str] = {}
        for name, inside, place in reversed(list(_brackets(text))):
            if name in (*_MARKERS, "["):
                terms = self._part(name, inside, text[place], taken)
                key = next((k for k in marked if marked[k] == terms), f"__marked{len(marked)}__")
                marked[key], sources[key] = terms, text[place]
                text = f"{text[: place.start]} {key} {text[place.stop :]}"
        taken = taken | names_in([term for terms in marked.values() for term in terms])
        found = []
        for term in _expand(text, [name for name in self.columns if name not in taken]):
            keys = [atom.expr for atom in term if atom.expr in marked]
            if keys and len(term) > 1:
                raise ValueError(
                    f"formula: {sources[keys[0]]} cannot be part of an interaction; it must be a "
                    "term of its own"
                )
            found += marked[keys[0]] if keys else [term]
        return list(dict.fromkeys(found))

    def _part(self, name: str, inside: str, source: str, taken: set[str]) -> list[Product]:
        if name == "s":
            return [(self._curve(inside, source),)]
        if name == "[":
            return self._instrumented(inside, taken)
        if len(_split(inside, ",")) > 1 or not inside.strip():
            raise ValueError(f"formula: {source} must have one argument, as in {name}(a + b)")
        if name == "offset":
            return [(replace(self._value(inside, source), kind="offset"),)]
        terms = self.predictors(inside, taken)
        if any(term[0].endogenous for term in terms):
            raise _endogenous_outside()
        if not terms or not _is_plain(terms, curves=True):
            raise ValueError(f"formula: {source} must hold ordinary terms or curves")
        return _marked(terms, kind="outside")

    def _instrumented(self, inside: str, taken: set[str]) -> list[Product]:
        sides = _split(inside, "~")
        if self.has_instruments or len(sides) != 2:
            raise ValueError("formula: put all the endogenous terms in one [a + b ~ z1 + z2]")
        self.has_instruments = True
        if _DOT.search(_masked(inside)):
            raise ValueError("formula: name the endogenous terms and instruments, without a dot")
        endogenous, instruments = (self.predictors(side, taken) for side in sides)
        if any(term[0].kind == "outside" for term in endogenous):
            raise _endogenous_outside()
        if not endogenous or not _is_plain(endogenous, curves=True):
            raise ValueError(f"formula: [{inside}] needs endogenous terms before its tilde")
        if not _is_plain(instruments, curves=False):
            raise ValueError(
                "formula: a first stage is linear, so instruments cannot be in s(), outside() or "
                "offset(); bs(z, df=4) gives several instruments from one"
            )
        return _marked(endogenous, endogenous=True) + _marked(instruments, kind="instrument")

    def _curve(self, inside: str, source: str) -> Atom:
        value, *options = _split(inside, ",")
        if options and not options[-1].strip():
            options.pop()
        shape = "free"
        for position, option in enumerate(options):
            keyword, _, given = (part.strip() for part in option.partition("="))
            if keyword != "shape" or position:
                raise ValueError(
                    f"formula: s() takes one variable and shape=, but {source} has "
                    f"{option.strip()!r}; the smoothing is chosen from the data"
                )
            if not re.fullmatch(r"""(["']).*\1""", given):
                raise ValueError(f"formula: write the shape in {source} in quotes")
            shape = given[1:-1]
        check_choice(f"the shape in {source}", shape, SHAPES)
        return replace(self._value(value, source), shape=shape)

    def _value(self, text: str, source: str) -> Atom:
        """An argument, which is a column's name or a Python expression."""
        text = text.strip()
        if not text or re.match(r"\w+\s*=(?!=)", text):
            raise ValueError(f"formula: {source} needs a variable as its argument")
        if text.isidentifier() or re.fullmatch("`[^`]*`", text):
            return Atom(text.strip("`"), True, ())
        if text in self.columns and re.fullmatch(r"[^\W\d][\w.]*", text):
            return Atom(text, True, ())
        if nested := [name for name, *_ in _brackets(text) if name in _MARKERS]:
            raise ValueError(f"formula: {nested[0]}() cannot stand inside {source}")
        [(atom,)] = _expand(f"I({text})", self.columns)
        return replace(atom, expr=atom.expr.removeprefix("I(").removesuffix(")"))


def _endogenous_outside() -> ValueError:
    return ValueError(
        "formula: an endogenous term cannot be outside the link, since its first stage's residual "
        "joins the index; take it out of outside()"
    )
