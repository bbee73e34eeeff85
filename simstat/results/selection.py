"""Which rows a summary shows: those asked for, and by default not a factor's many levels."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from simstat._types import Ints
from simstat.design.design import Schema, Term
from simstat.results.tables import listed
from simstat.sums.estimates import Estimates

#: A factor with more columns than this is shown by its joint test. Months just fit.
MAX_LEVELS = 12
# A table of more rows than the first number shows only the second number of its clearest. Without
# errors to judge them by it is the summary's only long table, and shows the first number.
_MAX_ROWS, _CLEAREST = 50, 20

#: What ``keep`` and ``drop`` take.
Patterns = str | Sequence[str] | None


@dataclass(frozen=True)
class Selection:
    #: For each label, the other names that choose it: its term's, and that term's variables'.
    aliases: dict[str, frozenset[str]]
    keep: tuple[str, ...] | None
    drop: tuple[str, ...]
    #: The factors whose levels are left out.
    collapsed: tuple[Term, ...]
    #: Their columns' labels.
    levels: frozenset[str]

    @classmethod
    def of(cls, schema: Schema, keep: Patterns, drop: Patterns) -> Selection:
        aliases: dict[str, frozenset[str]] = {}
        for term in schema.terms:
            labels = (term.name, *(schema.names[j] for j in term.columns))
            aliases |= dict.fromkeys(labels, frozenset({term.name, *term.variables}))
        # An effect is labelled by its variable, also where that is no column: x for s(x) or log(x).
        columns = set(aliases)
        for term in schema.terms:
            for name in set(term.variables) - columns:
                aliases[name] = aliases.get(name, frozenset()) | {term.name}
        names = set(aliases).union(*aliases.values())
        kept = None if keep is None else _read("keep", keep, names)
        dropped = () if drop is None else _read("drop", drop, names)
        collapsed = tuple(filter(is_large, schema.terms)) if kept is None else ()
        levels = frozenset(schema.names[j] for term in collapsed for j in term.columns)
        return cls(aliases, kept, dropped, collapsed, levels)

    def asked_for(self, label: str, *variables: str) -> bool:
        """Whether ``keep`` and ``drop`` let through a row with this label."""
        if self.keep is None and not self.drop:
            return True
        names = {label, *variables, *self.aliases.get(label, ())}

        def matches(patterns: Iterable[str]) -> bool:
            return any(re.search(pattern, name) for pattern in patterns for name in names)

        return (self.keep is None or matches(self.keep)) and not matches(self.drop)

    def shown(self, labels: Iterable[str]) -> np.ndarray:
        return np.array([x not in self.levels and self.asked_for(x) for x in labels], dtype=bool)

    def fewer(self, found: Estimates, wanted: np.ndarray, noun: str, notes: list[str]) -> Ints:
        """The positions of the wanted rows or, with a note, of some if there are very many."""
        rows = np.flatnonzero(wanted)
        if self.keep is not None or len(rows) <= _MAX_ROWS:
            return rows
        judged = not np.isnan(found.errors[rows]).all()
        sizes = np.abs(found.statistics if judged else found.values)[rows]
        count, quality = (_CLEAREST, "most significant") if judged else (_MAX_ROWS, "largest")
        notes.append(f"The {count} {quality} of {len(rows)} {noun}; keep='.*' shows all.")
        return np.sort(rows[np.argsort(-sizes, kind="stable")[:count]])


def is_large(term: Term) -> bool:
    return term.categorical and len(term.columns) > MAX_LEVELS


def _read(argument: str, given: Patterns, names: set[str]) -> tuple[str, ...]:
    """Regular expressions. A name stands for itself, so that x1 does not bring x10 with it."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    patterns = []
    for text in given if several else [given]:  # type: ignore[union-attr]
        if not isinstance(text, str):
            raise TypeError(f"{argument} takes names or regular expressions; got {text!r}")
        try:
            pattern = re.compile(rf"\A{re.escape(text)}\Z" if text in names else text)
        except re.error as error:
            problem = f"{argument}={text!r} is neither a name nor a regular expression ({error})"
            raise ValueError(problem) from error
        if not any(map(pattern.search, names)):
            raise ValueError(f"{argument}={text!r} matches none of {listed(sorted(names))}")
        patterns.append(pattern.pattern)
    return tuple(patterns)
