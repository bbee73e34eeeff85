"""Absorbed fixed effects: their levels, and the rows that they leave with nothing to say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simstat._types import Bools, Floats, Ints
from simstat.design import columns, text
from simstat.design.containers import MAX_EXACT_INTEGER

if TYPE_CHECKING:
    from simstat.design.operands import Operand


@dataclass(frozen=True)
class Groups:
    """The levels of one absorbed term. Those of ``firm:year`` are pairs."""

    name: str
    #: The level that each code stands for.
    levels: tuple[Any, ...]
    #: The other levels in the caller's data. No row of theirs was kept, so they have no effect.
    dropped: tuple[Any, ...] = ()

    def encode(self, operands: Sequence[Operand]) -> Floats:
        """Each row's code, or NaN if its level is missing or was dropped."""
        example = self.levels[0] if len(operands) > 1 else self.levels[:1]
        for operand, level in zip(operands, example, strict=True):
            values = operand.parts[None]
            long = values.dtype.kind == "f" and (values.abs() >= MAX_EXACT_INTEGER).any()
            if long and isinstance(level, int):
                raise ValueError(
                    f"column {operand.expr!r} held long integers in the fit, but now holds floats"
                )
        codes, found = factorize(operands)
        known: dict[Any, float] = dict.fromkeys(self.dropped, np.nan)
        known.update(zip(self.levels, range(len(self.levels)), strict=True))
        found = [level if level in known else _as_saved(level) for level in found]
        for level in found:
            if level not in known:
                raise ValueError(
                    f"column {self.name!r} has the level {level!r}, unknown to the fit, so its "
                    "fixed effect was not estimated"
                )
        return np.array([*(known[level] for level in found), np.nan])[codes]


def _as_saved(level: Any) -> Any:
    """A level of the user's own class is saved as its text."""
    if isinstance(level, tuple):
        return tuple(map(_as_saved, level))
    return level if pd.api.types.is_scalar(level) else str(level)


def factorize(operands: Sequence[Operand]) -> tuple[Ints, list[Any]]:
    return joint_levels([operand.parts[None] for operand in operands])


def joint_levels(crossed: Sequence[pd.Series]) -> tuple[Ints, list[Any]]:
    """Each row's position among the sorted levels, or -1 if it has none, and those levels."""
    ways = [pd.factorize(column, sort=True) for column in crossed]
    if len(ways) == 1:
        return ways[0][0], ways[0][1].tolist()
    rows = np.flatnonzero(np.all([codes >= 0 for codes, _ in ways], axis=0))
    joint = np.zeros(len(rows), np.int64)
    for codes, levels in ways:
        # Renumbered after each way, the joint code stays below the square of the rows.
        joint = pd.factorize(joint * len(levels) + codes[rows], sort=True)[0]
    examples = np.zeros(joint.max(initial=-1) + 1, np.intp)
    examples[joint] = rows
    combined = np.full(len(ways[0][0]), -1, np.intp)
    combined[rows] = joint
    parts = [levels.take(codes[examples]).tolist() for codes, levels in ways]
    return combined, list(zip(*parts, strict=True))


def check_levels(operand: Operand) -> None:
    """Refuse identifiers that may have been merged, or split by stray spaces."""
    if operand.parts[None].dtype.kind in "biu":
        return
    distinct = operand.parts[None].dropna().unique()
    columns.check_identifiers(np.asarray(distinct), f"column {operand.expr!r}")
    if operand.is_text:
        text.check_spelling(distinct.tolist(), operand.expr, identifiers=True)


def compact(name: str, codes: Ints, levels: list[Any]) -> tuple[Ints, Groups]:
    """The kept rows' ``codes``, renumbered without the levels that none of them has."""
    used = np.bincount(codes, minlength=len(levels)) > 0
    kept, dropped = (tuple(compress(levels, which.tolist())) for which in (used, ~used))
    return (np.cumsum(used) - 1)[codes], Groups(name, kept, dropped)


def idle_rows(
    ways: Sequence[Ints], edges: Sequence[Bools], counts: Floats | None
) -> tuple[Bools, Bools]:
    """The singletons, and the rows of groups whose responses all lie at one of the ``edges``.

    A singleton's effect fits it exactly, and the other groups' effects are infinite. Dropping
    either can leave more in another way, so the search repeats until it finds none.
    """
    singleton, uninformative = np.zeros((2, len(ways[0])), dtype=bool)
    left = np.ones(len(ways[0]), dtype=bool)
    # For each way, each level's observations that are left, and its rows off each edge.
    amounts = [counts, *(~edge for edge in edges)]
    tallies = [[np.bincount(way, amount) for amount in amounts] for way in ways]

    def drop(rows: Ints, marks: Bools) -> None:
        marks[rows], left[rows] = True, False
        for way, tally in zip(ways, tallies, strict=True):
            for total, amount in zip(tally, amounts, strict=True):
                total -= np.bincount(
                    way[rows], amount if amount is None else amount[rows], len(total)
                )

    before = -1
    while before != (before := int(np.count_nonzero(left))):
        for way, (sizes, *_) in zip(ways, tallies, strict=True):
            if (alone := sizes == 1).any():
                drop(np.flatnonzero(alone[way] & left), singleton)
        for way, (sizes, *off_edges) in zip(ways, tallies, strict=True):
            for off_edge in off_edges:
                if (silent := (off_edge == 0) & (sizes > 0)).any():
                    drop(np.flatnonzero(silent[way] & left), uninformative)
    return singleton, uninformative
