"""Text columns: which are numbers, which are factors, and which are too ambiguous to guess."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats, Ints

# Digits with the separators, signs and units that spreadsheets leave in them.
_LOOKS_NUMERIC = re.compile(
    r"\s*[-+−(]?\s*[$€£¥]?\s*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%$€£)]?\s*"
)
#: Text with more levels than this, most of them seen once, is an identifier.
MANY_LEVELS = 50
# The R engine puts factor() in place of the words "wrap it in C()".
_AS_LEVELS = "make it a categorical (factor), or wrap it in C(), if its values are levels"


def as_text(column: pd.Series, name: str) -> pd.Series:
    """A column of mixed scalars as text."""
    for value in column.dropna():
        if not pd.api.types.is_scalar(value):
            raise TypeError(
                f"column {name!r} holds a {type(value).__name__}, but each value in the "
                "argument must be a string or a number"
            )
    return column.map(str, na_action="ignore")


def parse_numbers(column: pd.Series) -> Floats | None:
    """The numbers that a text column spells, or None if any value is not one."""
    return _spelled(*pd.factorize(column))


def _spelled(codes: Ints, levels: pd.Index) -> Floats | None:
    numbers = pd.to_numeric(levels, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return None if np.isnan(numbers).any() else np.append(numbers, np.nan)[codes]


def read_decimals(column: pd.Series, name: str) -> pd.Series:
    """Decimal numbers held as text become numbers. Other text stays, unless it looks numeric."""
    codes, levels = pd.factorize(column)
    numbers = _spelled(codes, levels)
    if numbers is None or not (np.nan_to_num(numbers, posinf=0, neginf=0) % 1).any():
        _refuse_numeric(levels.tolist(), name)
        return column
    first = ~column.duplicated().to_numpy() & ~np.isnan(numbers)
    spellings = dict(zip(column[first], numbers[first], strict=True))
    if pair := _alike(spellings, spellings.get):
        raise ValueError(
            f"column {name!r} is text in which {pair[0]!r} and {pair[1]!r} would become one "
            f"number: convert it to numbers, or {_AS_LEVELS}"
        )
    return pd.Series(numbers, column.index)


def check_text_levels(levels: list[str], rows: int, name: str) -> None:
    """Refuse text that would silently turn numbers, identifiers or slips into dummies."""
    _refuse_numeric(levels, name)
    if len(levels) > max(MANY_LEVELS, rows / 2):
        raise ValueError(
            f"column {name!r} is text with {len(levels)} distinct values in {rows} rows: "
            f"leave it out, convert it to numbers, or {_AS_LEVELS}"
        )
    check_spelling(levels, name)


def check_spelling(levels: list[str], name: str, *, identifiers: bool = False) -> None:
    """Refuse a blank level, and levels that differ only in spaces, Unicode form or case.

    ``identifiers`` may differ in case alone.
    """

    def plain(level: str) -> str:
        spaced = " ".join(unicodedata.normalize("NFC", level).split())
        return spaced if identifiers else spaced.casefold()

    otherwise = "make it a categorical (factor) to keep them" if identifiers else _AS_LEVELS
    for level in levels:
        if not level.strip():
            raise ValueError(
                f"column {name!r} has the blank value {level!r}: make it missing, or {otherwise}"
            )
    if pair := _alike(levels, plain):
        raise ValueError(
            f"column {name!r} has both {pair[0]!r} and {pair[1]!r}: spell them alike, or "
            f"{otherwise}"
        )


def _alike(levels: Iterable[str], key: Callable[[str], Any]) -> tuple[str, str] | None:
    seen: dict[Any, str] = {}
    for level in levels:
        if (other := seen.setdefault(key(level), level)) != level:
            return other, level
    return None


def _refuse_numeric(levels: list[str], name: str) -> None:
    numeric = [level for level in levels if _LOOKS_NUMERIC.fullmatch(level)]
    if 2 * len(numeric) > len(levels):
        others = sorted(set(levels).difference(numeric))
        beside = f", beside {others[0]!r}" if others else ""
        raise ValueError(
            f"column {name!r} is text that looks numeric ({numeric[0]!r}{beside}): convert it to "
            f"numbers, or {_AS_LEVELS}"
        )
