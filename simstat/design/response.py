"""The response and its family: which family is meant, and whether the values suit it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simstat import families
from simstat._checks import check_choice
from simstat._types import Bools, Floats
from simstat.design import columns, text
from simstat.design.rows import CallerRows
from simstat.families.base import LogLinked


def read_family(family: Any) -> str:
    """The name of a family that is given by name, or as one of statsmodels' objects."""
    if not isinstance(family, str):
        family = _from_statsmodels(family)
    name = family.lower() if family.lower() in families.links() else family
    check_choice("family", name, ("auto", *families.links()))
    return name


def _from_statsmodels(family: Any) -> str:
    from statsmodels.genmod.families import Family

    if isinstance(family, type) and issubclass(family, Family) and family is not Family:
        return family.__name__
    if not isinstance(family, Family):
        raise TypeError(f"family must be a name or one of statsmodels' families; got {family!r}")
    name, link = type(family).__name__, type(family.link).__name__
    own = families.links().get(name.lower())
    if own is not None and link.lower() != own:
        raise ValueError(
            f"family {name} has the link {link}, but the learned link works on the {own} scale; "
            f"pass family={name.lower()!r}"
        )
    return name


class Coded(NamedTuple):
    """The response in the kept rows."""

    y: Floats
    levels: tuple[Any, Any] | None
    family: str

    def edges(self) -> list[Bools]:
        """The rows at each end of the family's range that a mean can only approach."""
        if self.family == "binomial":
            ends = (0, 1) if self.levels is None else (self.y.min(), self.y.max())
            return [self.y == end for end in ends]
        return [self.y == 0] if families.named(self.family).separable else []


@dataclass(frozen=True)
class Response:
    """The response in all the caller's rows."""

    name: str
    values: pd.Series
    family: str
    #: For successes and failures, the two columns. ``values`` then holds the share of successes.
    outcomes: Floats | None = None

    @classmethod
    def read(
        cls, parts: list[pd.Series], names: list[str], family: str, rows: CallerRows
    ) -> Response:
        """Read one column, or the successes and failures, and tell ``rows`` which have none."""
        if len(parts) == 1:
            values = _clean(parts[0], names[0])
            rows.require(~values.array.isna(), f"the response {names[0]!r}")
            return cls(names[0], values, family)
        if family != "binomial":
            raise ValueError(
                "there must be exactly one response, or with family='binomial' the successes "
                f"and the failures; got {names[0]!r} and {names[1]!r} with family={family!r}"
            )
        outcomes = np.column_stack(list(map(columns.numbers, parts, names)))
        columns.check_magnitude(outcomes, tuple(names))
        name, trials = f"cbind({', '.join(names)})", np.abs(outcomes).sum(axis=1)
        rows.count_trials(trials)
        rows.require(~np.isnan(trials), f"the response {name!r}")
        return cls(name, pd.Series(outcomes[:, 0] / np.where(trials, trials, 1)), family, outcomes)

    def code(self, rows: CallerRows) -> Coded:
        """The kept rows' values as numbers, with the family that "auto" stands for."""
        values, family = rows.take(self.values), self.family
        if self.outcomes is not None:
            least = rows.take(self.outcomes).min(axis=1)
            self._check(least, least >= 0, "counts that are not negative", rows)
        if family != "auto" and isinstance(own := families.named(family), LogLinked):
            y = self._numbers(values)
            self._check(y, *own.in_range(y), rows)
            if not y.any():
                raise ValueError(f"the response {self.name!r} is zero in all the rows used")
            return Coded(columns.code_response(pd.Series(y), self.name)[0], None, family)
        y, levels = columns.code_response(values, self.name)
        if family == "auto":
            return Coded(y, levels, "gaussian" if levels is None else "binomial")
        if family == "gaussian":
            # As labels these two would be fitted as 0 and 1.
            return Coded(y, None if levels == (-1, 1) else levels, family)
        within = (y >= 0) & (y <= 1)
        if levels is None:
            self._check(y, within, "two labels, or values from 0 to 1", rows)
        is_fraction = within.all() and (y % 1).any()
        return Coded(y, None if is_fraction else levels, family)

    def _numbers(self, values: pd.Series) -> Floats:
        is_factor = isinstance(values.dtype, pd.CategoricalDtype)
        if is_factor and values.cat.categories.inferred_type not in columns.NUMERIC_KINDS:
            raise ValueError(
                f"family={self.family!r} needs a numeric response, but {self.name!r} holds labels"
            )
        return values.to_numpy(np.float64)

    def _check(self, y: Floats, allowed: Bools, needs: str, rows: CallerRows) -> None:
        if not allowed.all():
            first = allowed.argmin()
            raise ValueError(
                f"family={self.family!r} needs {needs}, but the response {self.name!r} has "
                f"{y[first]:g} in row {rows.take(rows.labels)[first]}"
            )


def _clean(response: pd.Series, name: str) -> pd.Series:
    if pd.api.types.is_bool_dtype(response.dtype):
        return response.astype("category")
    two_labels = not columns.is_plain_number(response.dtype) and response.nunique() <= 2
    if two_labels and pd.api.types.infer_dtype(response) == "string":
        text.check_spelling(response.dropna().unique().tolist(), name)
    return columns.clean(response, name, declared_factor=two_labels)


def split_endog(endog: Any) -> tuple[list[pd.Series], list[str]]:
    """The one column of ``endog``, or its two, and their names."""
    frame = columns.as_frame(endog)
    if frame is None and (array := columns.unmasked(endog)).shape[1:] == (2,):
        frame = pd.DataFrame(array, columns=["successes", "failures"])
    if frame is not None and frame.shape[1] == 2:
        return [part for _, part in frame.items()], list(map(str, frame.columns))
    response = columns.as_series(endog, "endog")
    return [response], ["y" if response.name in (None, "") else str(response.name)]
